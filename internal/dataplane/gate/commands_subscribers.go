package gate

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/drover-iot/drover/internal/dataplane/gate/exchange"
	"github.com/drover-iot/drover/internal/dataplane/gate/subscription"
	"github.com/drover-iot/drover/internal/mqtt/topic"
	"github.com/drover-iot/drover/internal/pause"
)

// A command waits in the store until one session has taken it. That session's gate then leaves
// a copy for each other session that subscribes to it, and removes it. It knows the persistent
// ones from the store, and the connected ones from their announcements, which cost no write.
const (
	// forgetTimeout is how long a connection that has ended still tries to bring the store up to date.
	forgetTimeout = 5 * time.Second
	// maxAnnouncedBytes of filters are told to other gates. A session with more asks for a copy of every command.
	maxAnnouncedBytes = 2 << 10
)

func (s *session) sessionKey() string { return exchange.SessionKey(s.state.ClientID) }

// commandFilters returns filters that cover every command that the session subscribes to.
func (s *session) commandFilters() []string {
	p := s.current()
	if !p.topics.HasCommands() {
		return nil
	}
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	filters := s.state.Subscriptions.Where(func(s subscription.Subscription) bool { return p.commands.Touches(topic.Unshare(s.Filter)) }).Filters()
	size := 0
	for _, filter := range filters {
		size += len(filter)
	}
	if s.state.Incomplete || size > maxAnnouncedBytes {
		return p.commands
	}
	return filters
}

// subscriptionsChanged tells the device's other connections now, and the store with the next round.
func (s *session) subscriptionsChanged() {
	filters, c := s.commandFilters(), &s.commands
	c.mu.Lock()
	c.wanted = c.wanted || c.dirty || len(filters) > 0
	c.dirty, c.told = c.wanted, filters
	wanted := c.wanted
	c.mu.Unlock()
	if wanted {
		s.announce(filters, true)
	}
}

func (c *commandSender) hasTold(filters []string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Equal(c.told, filters)
}

func (s *session) announce(filters []string, asks bool) {
	if e := s.gate.exchange.Load(); e != nil {
		encoded, _ := json.Marshal(exchange.Announcement{ // it has no type that can fail
			Subscriber: exchange.Subscriber{Session: s.sessionKey(), Filters: filters}, Device: s.id, Connection: s.serial, Asks: asks,
		})
		e.Broadcast(exchange.Announcements, encoded)
	}
}

// heedAnnouncement takes one from any gate, this one included.
func (d *devices) heedAnnouncement(encoded []byte) {
	var a exchange.Announcement
	if json.Unmarshal(encoded, &a) != nil {
		return
	}
	for _, s := range d.of(a.Device) {
		if s.serial == a.Connection || !s.commands.isWanted() || s.sessionKey() == a.Session {
			continue
		}
		s.commands.noteOther(a)
		if a.Asks && s.reading.Err() == nil {
			s.announce(s.commandFilters(), false)
		}
	}
}

func (c *commandSender) noteOther(a exchange.Announcement) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A connection's last word may come after the first of the one that replaces it.
	c.others = slices.DeleteFunc(c.others, func(other exchange.Announcement) bool {
		return other.Connection == a.Connection || other.Session == a.Session && len(a.Filters) > 0
	})
	if len(a.Filters) > 0 {
		c.others = append(c.others[max(0, len(c.others)-exchange.MaxSubscribers+1):], a)
	}
}

// register brings the store's record of the session up to date.
func (s *session) register(e *exchangeClient) error {
	s.state.mu.Lock()
	lifetime := s.state.lifetime()
	s.state.mu.Unlock()
	if lifetime > 0 {
		s.after(&s.commands.renew, exchange.RenewInterval, func() {
			s.subscriptionsChanged()
			s.wakeCommands()
		})
	}
	ctx, cancel := pause.Outlive(s.reading, forgetTimeout)
	defer cancel()
	return e.ask(ctx, func(ctx context.Context) error {
		err := e.Register(ctx, s.id, exchange.Subscriber{Session: s.sessionKey(), Filters: s.commandFilters()}, lifetime)
		if errors.Is(err, exchange.ErrNoRoom) {
			slog.Warn("while it is away, a session will miss commands that another takes", "device", s.id, "error", err)
			return nil
		}
		return err
	})
}

// finish removes a command that the session has, or that its shared subscriptions have had.
func (s *session) finish(e *exchangeClient, command *exchange.Stored, name string, shares []string) error {
	ctx, cancel := pause.Outlive(s.reading, forgetTimeout)
	defer cancel()
	return e.ask(ctx, func(ctx context.Context) error {
		for _, filter := range shares {
			if err := e.FinishShare(ctx, command, filter); err != nil && !errors.Is(err, exchange.ErrNoRoom) {
				return err
			}
		}
		if command.Retained() {
			return nil
		}
		return e.DoneAfter(ctx, command, func(ctx context.Context) error { return s.leaveCopies(ctx, e, command, name, shares) })
	})
}

func (s *session) leaveCopies(ctx context.Context, e *exchangeClient, command *exchange.Stored, name string, served []string) error {
	if command.Copy {
		return nil
	}
	subscribers, err := e.Subscribers(ctx, s.id)
	if err != nil {
		return err
	}
	s.commands.mu.Lock()
	for _, other := range s.commands.others {
		subscribers = append(subscribers, other.Subscriber)
	}
	s.commands.mu.Unlock()
	for _, session := range owed(subscribers, s.sessionKey(), name, served) {
		switch err := e.PutCopy(ctx, command, session); {
		case errors.Is(err, exchange.ErrNoRoom):
			s.gate.metrics.copiesDropped.Inc()
		case err != nil:
			return err
		}
	}
	return nil
}

// owed lists the sessions but taker that subscribe to a topic, other than through the shared subscriptions that have been served.
func owed(subscribers []exchange.Subscriber, taker, name string, served []string) (sessions []string) {
	wants := func(filter string) bool {
		return topic.Covers(topic.Unshare(filter), name) && !slices.Contains(served, filter)
	}
	for _, s := range subscribers {
		if s.Session != taker && !slices.Contains(sessions, s.Session) && slices.ContainsFunc(s.Filters, wants) {
			sessions = append(sessions, s.Session)
		}
	}
	return sessions
}
