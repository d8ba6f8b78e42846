package gate

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/drover-iot/drover/internal/dataplane/queue"
	"github.com/drover-iot/drover/internal/pause"
)

const (
	// batchBytes closes a batch. The message that crosses it still goes in.
	batchBytes = 512 << 10
	// Each batch costs the queue a sync, so those under smallBatch messages begin at least batchInterval apart.
	smallBatch    = 64
	batchInterval = 3 * time.Millisecond

	firstRetry   = 20 * time.Millisecond
	longestRetry = time.Second
)

// spool carries messages from every connection to the queue. One batch is in
// flight at a time, which keeps each device's order, and what arrives meanwhile is the next.
type spool struct {
	producer queue.Producer
	now      func() time.Time
	metrics  metrics
	wake     chan struct{}
	// messages is a buffer that only run touches.
	messages []queue.Message

	mu       sync.Mutex
	stamper  stamper
	waiting  lanes
	inFlight int
	problem  error
}

func newSpool(producer queue.Producer, now func() time.Time, m metrics) *spool {
	return &spool{producer: producer, now: now, metrics: m, wake: make(chan struct{}, 1), stamper: stamper{serial: rand.Uint64()}}
}

func (s *spool) add(p *publication) {
	s.mu.Lock()
	p.message.Stamp, p.message.ReceivedAt = s.stamper.next(s.now())
	s.waiting.add(p)
	s.mu.Unlock()
	pause.Signal(s.wake)
}

// state gives the number of messages not yet stored, and why the last attempt failed.
func (s *spool) state() (unstored int, problem error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.waiting.len() + s.inFlight, s.problem
}

func (s *spool) run(ctx context.Context) {
	for {
		batch := s.take()
		if len(batch) == 0 {
			select {
			case <-ctx.Done():
				return
			case <-s.wake:
				continue
			}
		}
		next := s.now().Add(lingerAfter(batch))
		if !s.store(ctx, batch) {
			return
		}
		time.Sleep(min(next.Sub(s.now()), batchInterval))
	}
}

// lingerAfter is the least time from one batch's start to the next's. A lone sender
// may be waiting for its answers before it sends more, so lingering would only slow it.
func lingerAfter(batch []*publication) time.Duration {
	shared := slices.ContainsFunc(batch, func(p *publication) bool { return p.session != batch[0].session })
	if !shared || len(batch) >= smallBatch {
		return 0
	}
	return batchInterval
}

func (s *spool) take() []*publication {
	s.mu.Lock()
	defer s.mu.Unlock()
	batch := s.waiting.take()
	s.inFlight = len(batch)
	return batch
}

// store tries until every publication is answered, or ctx ends.
func (s *spool) store(ctx context.Context, batch []*publication) bool {
	defer clear(batch)
	for wait := firstRetry; ; wait = min(2*wait, longestRetry) {
		var err error
		batch, err = s.attempt(ctx, batch)
		s.mu.Lock()
		previous := s.problem
		s.problem, s.inFlight = err, len(batch)
		s.mu.Unlock()
		switch {
		case err == nil && previous != nil:
			slog.Info("the queue takes messages again")
		case err != nil && previous == nil:
			slog.Warn("withholding acknowledgements", "error", err)
		}
		if err == nil {
			return true
		}
		s.metrics.queueFailures.Inc()
		if !pause.For(ctx, wait) {
			return false
		}
	}
}

// attempt answers what the queue takes, and returns the rest with the reason.
func (s *spool) attempt(ctx context.Context, batch []*publication) (rest []*publication, problem error) {
	s.messages = s.messages[:0]
	for _, p := range batch {
		s.messages = append(s.messages, p.message)
	}
	err := s.producer.Store(ctx, s.messages)
	clear(s.messages)
	outcomes, itemised := errors.AsType[queue.Outcomes](err)
	if err != nil && !itemised {
		return batch, err
	}
	stored := s.now()
	// Two passes, so that a connection's acknowledgements leave in one write.
	for i, p := range batch {
		switch {
		case !itemised || outcomes[i] == nil:
			s.metrics.acknowledge.Observe(stored.Sub(p.message.ReceivedAt).Seconds())
			p.lease.release()
			p.session.markStored(p)
		case errors.Is(outcomes[i], queue.ErrTooLarge):
			p.lease.release()
			p.session.refuseTooLarge(p, outcomes[i])
		default:
			rest, problem = append(rest, p), cmp.Or(problem, outcomes[i])
		}
	}
	for _, p := range batch {
		p.session.settle()
	}
	return rest, problem
}

// stamper gives each message a time and a stamp that no other gate gives.
type stamper struct {
	micros int64
	// serial starts at random.
	serial uint64
}

func (s *stamper) next(now time.Time) (stamp queue.Stamp, receivedAt time.Time) {
	// Times rise strictly, so that they give the order of arrival, unless the clock was set back.
	if micros := now.UnixMicro(); micros > s.micros || s.micros-micros > time.Second.Microseconds() {
		s.micros = micros
	} else {
		s.micros++
	}
	s.serial++
	binary.BigEndian.PutUint64(stamp[:8], uint64(s.micros))
	binary.BigEndian.PutUint64(stamp[8:], s.serial)
	return stamp, time.UnixMicro(s.micros)
}
