package gate

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/drover-iot/drover/internal/dataplane/gate/exchange"
	"github.com/drover-iot/drover/internal/pause"
)

const (
	// maxLookups bounds a gate's requests to the command store, as when a whole fleet subscribes.
	maxLookups    = 16
	exchangeRetry = 250 * time.Millisecond
	// After a break in the watch, catchUpSessions sessions catch up in each catchUpStep.
	catchUpSessions = 50
	catchUpStep     = 100 * time.Millisecond
)

var errExchangeStarting = errors.New("the command store has not been reached yet")

// exchangeClient is a gate's part in backends and commands. A pipeline that has neither has none.
type exchangeClient struct {
	*exchange.Exchange
	lookups *semaphore.Weighted
	problem atomic.Pointer[error]
	// store counts the stores that the watch has met. A session's cursors and registration hold for one.
	store atomic.Uint32

	mu       sync.Mutex
	backends map[*backend]bool
}

// startExchange does nothing if the exchange client runs already or is not wanted. Once started, it stays.
func (g *Gate) startExchange(ctx context.Context) {
	if g.exchange.Load() != nil || g.config().exchange == nil {
		return
	}
	opened, err := g.openExchange()
	if err != nil {
		slog.Error("backends and commands do not work", "error", err)
		return
	}
	context.AfterFunc(ctx, opened.Close)
	if _, err := opened.Listen(exchange.Claims, g.heedClaim); err != nil {
		slog.Error("connections that other replicas have replaced will stay open", "error", err)
	}
	if _, err := opened.Listen(exchange.Announcements, g.devices.heedAnnouncement); err != nil {
		slog.Error("a device's connections will take commands from each other", "error", err)
	}
	e := &exchangeClient{Exchange: opened, lookups: semaphore.NewWeighted(maxLookups), backends: map[*backend]bool{}}
	e.problem.Store(&errExchangeStarting)
	g.exchange.Store(e)
	go e.watch(ctx, g.devices)
}

// watch wakes a device's command senders when a command arrives for it. After a break it goes on where it was.
func (e *exchangeClient) watch(ctx context.Context, connected *devices) {
	wake := func(device string) {
		for _, s := range connected.of(device) {
			if s.connected.Load() && !s.commands.isWanted() {
				s.subscriptionsChanged() // one of them may be older than the command topic
			}
			s.wakeCommands()
		}
	}
	for at := new(exchange.Position); ; {
		started := false
		watching, stop := context.WithCancel(ctx)
		err := e.Watch(watching, at, func(newStore bool) {
			started = true
			if newStore {
				e.store.Add(1)
			}
			e.problem.Store(new(error))
			go e.catchUp(watching, connected)
		}, wake)
		stop()
		if !started {
			e.problem.Store(&err)
		}
		if !pause.For(ctx, exchangeRetry) {
			return
		}
	}
}

// catchUp goes through the sessions at a fixed pace, and behind other requests. All at once, a large
// fleet would flood the other gates with announcements, and hold up the commands that are due.
func (e *exchangeClient) catchUp(ctx context.Context, connected *devices) {
	for step := range slices.Chunk(connected.newestFirst(), catchUpSessions) {
		if e.lookups.Acquire(ctx, 1) != nil {
			return
		}
		e.lookups.Release(1)
		for _, s := range step {
			s.catchUpCommands(e.store.Load())
		}
		if !pause.For(ctx, catchUpStep) {
			return
		}
	}
}

// newestFirst begins with the sessions whose announcements are the likeliest to have been lost.
func (d *devices) newestFirst() []*session {
	sessions := slices.DeleteFunc(d.all(), func(s *session) bool { return !s.connected.Load() })
	// Once a session is connected, its claim no longer changes.
	slices.SortFunc(sessions, func(a, b *session) int { return b.claimed.Compare(a.claimed) })
	return sessions
}

// ask repeats a request to the command store until it succeeds or ctx ends.
func (e *exchangeClient) ask(ctx context.Context, request func(context.Context) error) error {
	return pause.Until(ctx, time.Second, func() error {
		if err := e.lookups.Acquire(ctx, 1); err != nil {
			return err
		}
		defer e.lookups.Release(1)
		return request(ctx)
	})
}

// trouble says why a command sent now might not arrive. A nil exchange client has none.
func (e *exchangeClient) trouble() error {
	if e == nil {
		return nil
	}
	return *e.problem.Load()
}
