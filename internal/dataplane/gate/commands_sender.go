package gate

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/drover-iot/drover/internal/dataplane/gate/exchange"
	"github.com/drover-iot/drover/internal/dataplane/gate/subscription"
	"github.com/drover-iot/drover/internal/dataplane/tasks"
	"github.com/drover-iot/drover/internal/pause"
)

// maxFresh bounds the filters that wait for their retained commands.
const maxFresh = 256

var errOvertaken = errors.New("the session's subscriptions changed during the round")

// commandSender brings one connection its device's commands, one at a time and in order.
// It works in rounds, each of which reads the store from a cursor to its end, and it has
// a goroutine only during a round.
type commandSender struct {
	mu sync.Mutex
	// wanted is true once the session may have a subscription to a command topic.
	wanted         bool
	running, again bool
	// rescan sends the next round back to the oldest command.
	rescan bool
	// told are the filters that the other gates, and with the next round the store, were last given.
	told []string
	// dirty means that the store may have other filters for the session than it has now.
	dirty bool
	// store is the exchange client's, as of the latest round. In a new one, sequence numbers begin again.
	store uint32
	// fresh lists the new filters, which are owed the retained commands.
	fresh []freshFilter
	// others are the device's other connections that subscribe to commands, on any gate.
	others []exchange.Announcement
	// renew and retry wake the sender: to register again, and to look at commands that another session had the lease on.
	renew, retry *time.Timer

	// learnt and asking are for a session whose record is incomplete.
	learnt subscription.Set
	asking string

	// ponged and finished are made with the first round.
	ponged, finished chan struct{}

	// Only the running round touches these: how far it has read the device's commands and the
	// session's copies, and whether Mosquitto has sent again all that an earlier connection left.
	cursor, copyCursor uint64
	caughtUp           bool
}

// freshFilter is a new filter that is owed the retained commands.
type freshFilter struct {
	filter string
	// after is the sequence number up to which it has had them, in rounds that were overtaken.
	after uint64
}

// round is what has happened since the last one.
type round struct {
	fresh []freshFilter
	dirty bool
}

// rescanCommands starts a round from the oldest command. The fresh filters get the retained ones.
func (s *session) rescanCommands(fresh ...string) {
	s.commands.mu.Lock()
	s.commands.rescan = true
	s.commands.addFresh(fresh...)
	s.commands.mu.Unlock()
	s.wakeCommands()
}

// catchUpCommands is for when announcements may have been missed. A new store also has no record of the session.
func (s *session) catchUpCommands(store uint32) {
	s.commands.mu.Lock()
	wanted, behind := s.commands.wanted, s.commands.store != store
	s.commands.mu.Unlock()
	switch {
	case s.reading.Err() != nil:
	case behind:
		s.subscriptionsChanged()
		s.wakeCommands()
	case wanted:
		s.announce(s.commandFilters(), true)
	}
}

func (c *commandSender) noteSuback(answered subscribing) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.rescan = c.rescan || answered.commands
	c.addFresh(answered.fresh...)
}

func (c *commandSender) addFresh(filters ...string) {
	for _, filter := range filters {
		c.owe(freshFilter{filter: filter})
	}
}

func (c *commandSender) owe(f freshFilter) {
	if len(c.fresh) < maxFresh {
		c.fresh = append(c.fresh, f)
	}
}

// wakeCommands starts a round, now or when the running one ends.
func (s *session) wakeCommands() {
	e, c := s.gate.exchange.Load(), &s.commands
	c.mu.Lock()
	defer c.mu.Unlock()
	if e == nil || !c.wanted {
		return
	}
	c.again = true
	if c.running {
		return
	}
	c.running = true
	if c.ponged == nil {
		c.ponged, c.finished = make(chan struct{}, 1), make(chan struct{}, 1)
	}
	tasks.Go(func() {
		for r, more := c.nextRound(e.store.Load()); more; r, more = c.nextRound(e.store.Load()) {
			if err := s.runRound(e, r); err != nil && !errors.Is(err, errOvertaken) {
				s.stop(err)
			}
		}
	})
}

func (c *commandSender) nextRound(store uint32) (r round, more bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running = c.again
	if !c.running {
		return r, false
	}
	if c.store != store {
		c.store, c.rescan, c.dirty = store, true, true
	}
	if c.rescan {
		c.cursor, c.copyCursor = 0, 0
	}
	r = round{fresh: c.fresh, dirty: c.dirty}
	c.again, c.rescan, c.dirty, c.fresh = false, false, false, nil
	return r, true
}

// overtaken reports whether the round may have passed over a command that the device now wants, or a
// SUBACK is due. That must come first, so the round ends, and leaves its fresh filters to the next.
func (s *session) overtaken(r round) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := &s.commands
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.rescan && len(s.subscribing) == 0 {
		return false
	}
	c.again, c.rescan = c.again || len(s.subscribing) == 0, true // or else the SUBACK starts the next
	for _, f := range r.fresh {
		c.owe(freshFilter{f.filter, max(f.after, c.cursor)})
	}
	return true
}

func (s *session) runRound(e *exchangeClient, r round) error {
	if r.dirty {
		if err := s.register(e); err != nil {
			return err
		}
	}
	for c := &s.commands; s.reading.Err() == nil; {
		command, err := s.nextCommand(e)
		if err != nil {
			return err
		}
		if command == nil {
			return s.releaseVanished()
		}
		if err := s.offer(e, command, r); err != nil {
			return err
		}
		if command.Copy {
			c.copyCursor = command.Sequence
		} else {
			c.cursor = command.Sequence
		}
	}
	return nil
}

// nextCommand returns the older of the device's next command and the session's next copy.
func (s *session) nextCommand(e *exchangeClient) (*exchange.Stored, error) {
	s.state.mu.Lock()
	unfinished := s.state.Unfinished != sentCommand{}
	s.state.mu.Unlock()
	var waiting, copied *exchange.Stored
	err := e.ask(s.reading, func(ctx context.Context) (err error) {
		// In this order, because a command is copied before it is removed.
		waiting, err = e.Next(ctx, s.id, s.commands.cursor)
		// A copy that the watch has yet to tell of can wait for that, unless it would be passed over.
		if err == nil && (waiting != nil || unfinished || e.MayHaveCopies()) {
			copied, err = e.NextCopy(ctx, s.id, s.sessionKey(), s.commands.copyCursor)
		}
		return err
	})
	if copied != nil && (waiting == nil || copied.ID <= waiting.ID) {
		return copied, err
	}
	return waiting, err
}

// awaitBroker returns once all that Mosquitto had sent on this connection has been read.
func (s *session) awaitBroker() error {
	c := &s.commands
	select {
	case <-c.ponged: // the answer to a keep-alive
	default:
	}
	s.broker.post(pingRequest, nil)
	select {
	case <-c.ponged:
		c.caughtUp = true
		return nil
	case <-s.reading.Done():
		return s.reading.Err()
	}
}

func (c *commandSender) pong() {
	c.mu.Lock()
	defer c.mu.Unlock()
	pause.Signal(c.ponged)
}

// after has one of the sender's timers call f, unless it is set already or the connection has ended.
func (s *session) after(timer **time.Timer, d time.Duration, f func()) {
	c := &s.commands
	c.mu.Lock()
	defer c.mu.Unlock()
	if *timer == nil && s.reading.Err() == nil {
		*timer = time.AfterFunc(d, func() {
			c.mu.Lock()
			*timer = nil
			c.mu.Unlock()
			f()
		})
	}
}

// startCommands is for a connection that has had its CONNACK.
func (s *session) startCommands() {
	s.state.mu.Lock()
	unfinished, incomplete := s.state.Unfinished, s.state.Incomplete
	fresh := s.state.Subscriptions.Where(subscription.Subscription.AlwaysWantsRetained).Filters()
	s.state.mu.Unlock()
	if incomplete {
		fresh = []string{"#"}
	}
	if unfinished.Received {
		s.releaseCommand(unfinished.PacketID)
	}
	s.connected.Store(true)
	s.subscriptionsChanged()
	if s.commands.isWanted() {
		s.rescanCommands(slices.DeleteFunc(fresh, func(filter string) bool { return !s.current().commands.Touches(filter) })...)
	}
}

func (c *commandSender) isWanted() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.wanted
}

// stopCommands is for a connection that has ended.
func (s *session) stopCommands() {
	c := &s.commands
	c.mu.Lock()
	for _, timer := range []*time.Timer{c.renew, c.retry} {
		if timer != nil {
			timer.Stop()
		}
	}
	known := len(c.others) > 0
	c.mu.Unlock()
	if known {
		s.announce(nil, false)
	}
}
