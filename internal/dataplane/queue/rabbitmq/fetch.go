package rabbitmq

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"

	"github.com/drover-iot/drover/internal/dataplane/queue"
	"github.com/drover-iot/drover/internal/dataplane/queue/record"
	"github.com/drover-iot/drover/internal/pause"
)

// A queue that allows no redelivery drops whatever a worker has not acknowledged when its
// connection ends, and its limit cannot be changed. To drain one, a worker does not subscribe.
// It fetches only what it is about to write, and publishes that again if the write is slow or
// the worker stops. Stamps keep the copies to one row.

const (
	// Each fetch waits for the queue's disk, and those on several channels share a sync.
	fetchChannels = 16
	fetchMessages = 160
	emptyWait     = 250 * time.Millisecond

	republishTimeout = 5 * time.Second
)

// fetched is a delivery that RabbitMQ may never make again.
type fetched struct {
	record.Batch
	client *Client

	// mu guards unsettled, which is empty once the messages are stored or published again.
	mu        sync.Mutex
	unsettled []amqp.Delivery
}

// fetch returns every message that it got, even after an error.
func (c *Client) fetch(ctx context.Context, s *session) (queue.Delivery, error) {
	d := &fetched{client: c}
	err := c.fill(s, d)
	switch {
	case len(d.unsettled) > 0:
		c.fetched.Store(d, nil)
		return d, nil
	case err != nil:
		s.drop()
		return nil, c.explain(err)
	}
	pause.For(ctx, emptyWait)
	return nil, nil
}

func (c *Client) fill(s *session, d *fetched) error {
	defer s.dropUnlessBlocked()()
	for len(s.fetchers) < fetchChannels {
		channel, err := s.conn.Channel()
		if err != nil {
			return err
		}
		s.fetchers = append(s.fetchers, channel)
	}
	size := 0
	get := func(channel *amqp.Channel) (more bool, err error) {
		m, found, err := channel.Get(c.settings.Queue, false)
		if !found {
			return false, err
		}
		d.mu.Lock()
		defer d.mu.Unlock()
		add(&d.Batch, m)
		d.unsettled, size = append(d.unsettled, m), size+len(m.Body)
		return m.MessageCount > 0 && size < gatherBytes && len(d.unsettled) <= fetchMessages-fetchChannels, nil
	}
	more, err := get(s.fetchers[0])
	if !more {
		return err
	}
	var group errgroup.Group
	for _, channel := range s.fetchers {
		group.Go(func() (err error) {
			for more := true; more; {
				more, err = get(channel)
			}
			return err
		})
	}
	return group.Wait()
}

// Hold publishes the messages again, since a write that is slow may never end.
func (d *fetched) Hold(ctx context.Context) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.unsettled) == 0 {
		return nil
	}
	if err := d.client.republish(ctx, d.unsettled); err != nil {
		return fmt.Errorf("return %d messages to the queue: %w", len(d.unsettled), err)
	}
	return d.settle()
}

func (d *fetched) Commit(context.Context) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.unsettled) == 0 {
		return nil
	}
	return d.settle()
}

func (d *fetched) settle() error {
	messages := d.unsettled
	d.unsettled = nil
	d.client.fetched.Delete(d)
	for _, m := range messages {
		if err := m.Ack(false); err != nil {
			return err
		}
	}
	return nil
}

// returnFetched publishes again what is not committed.
func (c *Client) returnFetched() {
	ctx, cancel := context.WithTimeout(context.Background(), republishTimeout)
	defer cancel()
	for d := range c.fetched.Range {
		if err := d.(*fetched).Hold(ctx); err != nil {
			slog.Error("RabbitMQ may drop messages that are not stored", "error", err)
		}
	}
}

// republish has a connection of its own, because an alarm blocks one that publishes, acknowledgements included.
func (c *Client) republish(ctx context.Context, messages []amqp.Delivery) error {
	s, err := c.dial()
	if err != nil {
		return err
	}
	defer s.close()
	ctx, cancel := context.WithTimeout(ctx, republishTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, s.drop)()
	p, err := s.publisherFor(len(messages))
	if err != nil {
		return err
	}
	confirmations := make([]*amqp.DeferredConfirmation, len(messages))
	for i, m := range messages {
		again := amqp.Publishing{Headers: sentHeaders(m), DeliveryMode: amqp.Persistent, Timestamp: m.Timestamp, Body: m.Body}
		confirmations[i], err = p.channel.PublishWithDeferredConfirm("", c.settings.Queue, mandatory, false, again)
		if err != nil {
			return p.failure(err)
		}
	}
	for _, confirmation := range confirmations {
		if !confirmation.Wait() {
			return p.failure(nil)
		}
	}
	if len(p.returns) > 0 {
		return errReturned
	}
	return nil
}
