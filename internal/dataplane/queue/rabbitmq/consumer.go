package rabbitmq

import (
	"context"
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/drover-iot/drover/internal/dataplane/queue"
	"github.com/drover-iot/drover/internal/dataplane/queue/record"
)

const (
	// RabbitMQ limits what it sends ahead by count, so the count follows from the largest packet.
	prefetchBytes = 256 << 20
	maxPrefetch   = 2000

	firstMessageWait = time.Second
	gatherWait       = 20 * time.Millisecond
	gatherBytes      = 2 << 20
)

var errCancelled = errors.New("it ended the subscription")

func (c *Client) prefetch() int {
	return min(maxPrefetch, prefetchBytes/max(1, c.options.MaxPacketBytes))
}

// Receive subscribes if need be. Nothing else does, so when RabbitMQ's consumer timeout
// takes messages back from a worker that waits for its database, they stay in the queue
// and are not handed out, and counted against their delivery limit, again and again.
func (c *Client) Receive(ctx context.Context) (queue.Delivery, error) {
	c.receiving.Lock()
	defer c.receiving.Unlock()
	s, err := c.session(ctx)
	if err != nil {
		return nil, err
	}
	if c.closed.Load() {
		return nil, amqp.ErrClosed
	}
	if s.mayNotRedeliver {
		return c.fetch(ctx, s)
	}
	if s.deliveries == nil {
		s.deliveries, err = c.subscribe(s)
		if err != nil {
			s.drop()
			return nil, c.explain(err)
		}
	}
	d := &delivery{acks: s.acks}
	defer func() {
		if d.count > 0 {
			s.lastAt = time.Now()
		}
	}()
	timer := time.NewTimer(firstMessageWait)
	defer timer.Stop()
	// Half the prefetch, so that the next delivery arrives while this one is written.
	for size := 0; size < gatherBytes && d.count < max(1, c.prefetch()/2); {
		select {
		case m, open := <-s.deliveries:
			if !open {
				s.drop()
				return nil, c.explain(errCancelled)
			}
			if d.count == 0 {
				d.first = m.DeliveryTag
				timer.Reset(max(gatherWait, queue.DeliveryInterval-time.Since(s.lastAt)))
			}
			add(&d.Batch, m)
			d.count, d.last, size = d.count+1, m.DeliveryTag, size+len(m.Body)
		case <-timer.C:
			if d.count == 0 {
				return nil, nil
			}
			return d, nil
		}
	}
	return d, nil
}

func (c *Client) subscribe(s *session) (<-chan amqp.Delivery, error) {
	defer s.dropUnlessBlocked()()
	channel, err := s.conn.Channel()
	if err != nil {
		return nil, err
	}
	if err := channel.Qos(c.prefetch(), 0, false); err != nil {
		return nil, err
	}
	s.acks = &acknowledger{channel: channel, ahead: map[uint64]uint64{}}
	return channel.Consume(c.settings.Queue, "", false, false, false, false, nil)
}

// delivery is a run of a subscription's tags.
type delivery struct {
	record.Batch
	acks        *acknowledger
	first, last uint64
	count       int
}

// sentHeaders removes those that change with each delivery, since an unreadable record is kept once by its content.
func sentHeaders(m amqp.Delivery) amqp.Table {
	delete(m.Headers, "x-delivery-count")
	delete(m.Headers, "x-acquired-count")
	return m.Headers
}

func add(batch *record.Batch, m amqp.Delivery) {
	headers := make(map[string]string, len(m.Headers))
	for name, value := range sentHeaders(m) {
		switch value := value.(type) {
		case string:
			headers[name] = value
		case []byte:
			headers[name] = string(value)
		default:
			headers[name] = fmt.Sprint(value)
		}
	}
	batch.Add(record.Record{Headers: headers, Body: m.Body}, record.Record.Decode)
}

func (*delivery) Hold(context.Context) error { return nil }

func (d *delivery) Commit(context.Context) error { return d.acks.free(d.first, d.last) }
