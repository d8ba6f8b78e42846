// Package worker moves messages from the queue into a sink, and frees them in the queue once they are there.
package worker

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/drover-iot/drover/internal/dataplane/queue"
	"github.com/drover-iot/drover/internal/pause"
)

const (
	// writers is how many batches are under way at once: one is prepared while the sink writes two.
	writers = 3

	firstRetry   = 100 * time.Millisecond
	longestRetry = 5 * time.Second
	// stopTimeout is how long a stopping worker has to finish its batches.
	stopTimeout = 10 * time.Second

	upkeepInterval = time.Minute
)

// Worker is one process's share of the work.
type Worker struct {
	// MaxRowsPerSecond gives the limit on all workers together, or 0. It may be replaced before Run.
	MaxRowsPerSecond func() int

	queue   queue.Consumer
	sink    Sink
	rows    atomic.Int64
	metrics metrics
	status  status
	parking parking
}

// New returns a worker that has yet to run.
func New(consumer queue.Consumer, sink Sink) *Worker {
	w := &Worker{queue: consumer, sink: sink, status: newStatus(), parking: newParking()}
	w.MaxRowsPerSecond = func() int { return 0 }
	w.metrics = newMetrics(w)
	return w
}

// Run works until ctx ends.
func (w *Worker) Run(ctx context.Context) {
	// Writes outlive ctx a little, so that a rollout leaves nothing to be delivered again.
	writing, cancel := pause.Outlive(ctx, stopTimeout)
	defer cancel()

	var group sync.WaitGroup
	for range writers {
		group.Go(func() { w.receive(ctx, writing, &group) })
	}
	group.Go(func() { w.repeat(ctx, "the upkeep of the tables", upkeepInterval, w.maintain) })
	group.Go(func() { w.repeat(ctx, "storing the messages that waited for a route", checkInterval, w.resume) })
	w.check(ctx)
	for pause.For(ctx, checkInterval) {
		w.check(ctx)
	}
	group.Wait()
}

// receive takes one batch at a time, until it is stored or parked.
func (w *Worker) receive(ctx, writing context.Context, group *sync.WaitGroup) {
	for failures := 0; ctx.Err() == nil; {
		if !w.status.databaseWorks() {
			// Some queues count each delivery, and give a message up after a few.
			pause.For(ctx, firstRetry)
			continue
		}
		delivery, err := w.queue.Receive(ctx)
		if err != nil {
			// The periodic check logs the cause, once.
			failures++
			pause.For(ctx, min(backoff(failures), time.Second))
			continue
		}
		failures = 0
		if delivery == nil {
			continue
		}
		next := make(chan struct{})
		moveOn := sync.OnceFunc(func() { close(next) })
		group.Go(func() {
			defer moveOn()
			w.deliver(ctx, writing, delivery, moveOn)
		})
		<-next
	}
}

// backoff has jitter, so that workers do not all meet a returning database at once.
func backoff(failures int) time.Duration {
	limit := min(firstRetry<<min(failures-1, 16), longestRetry)
	return limit/2 + rand.N(limit/2)
}

func (w *Worker) maintain(ctx context.Context) (more bool, err error) {
	more, err = w.sink.Maintain(ctx, w.status.caughtUp(time.Now()))
	w.status.noteUpkeep(err)
	return more, err
}

func (w *Worker) resume(ctx context.Context) (more bool, err error) {
	rows, more, err := w.sink.Resume(ctx)
	w.rows.Add(rows)
	if rate := w.MaxRowsPerSecond(); rate > 0 && rows > 0 {
		wait, _ := w.sink.Reserve(ctx, int(rows), rate)
		pause.For(ctx, wait+time.Duration(rows)*time.Second/time.Duration(rate))
	}
	return more, err
}

// repeat does a chore until ctx ends. A failure is logged, and never stops the storing of new rows.
func (w *Worker) repeat(ctx context.Context, name string, interval time.Duration, chore func(context.Context) (more bool, err error)) {
	var previous error
	for rest := time.Duration(0); pause.For(ctx, rest); {
		if !w.status.databaseWorks() {
			rest = firstRetry
			continue
		}
		began := time.Now()
		more, err := chore(ctx)
		if ctx.Err() == nil {
			logChange(name, previous, err)
		}
		previous, rest = err, interval
		if more {
			rest = time.Since(began) // a backlog gets half of one connection's time
		}
	}
}
