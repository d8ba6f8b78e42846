package jetstream

import (
	"context"
	"errors"
	"fmt"
	"time"

	js "github.com/nats-io/nats.go/jetstream"

	"github.com/drover-iot/drover/internal/dataplane/queue"
	"github.com/drover-iot/drover/internal/dataplane/queue/managed/streams"
)

const (
	consumerName = streams.Workers

	// redeliverAfter is how long the records of a dead worker wait.
	redeliverAfter = 4 * queue.HoldInterval
	// maxUnacknowledged records may be with all workers together.
	maxUnacknowledged = 65536

	// A delivery waits firstRecordWait for one record. It then takes what arrives within
	// fetchWait, up to fetchRecords, and goes on while there are more, up to gatherBytes or gatherTime.
	firstRecordWait = time.Second
	fetchWait       = 20 * time.Millisecond
	// fetchRecords of a gate's largest batches are what a delivery may have beyond gatherBytes.
	fetchRecords = 16
	gatherBytes  = 2 << 20
	gatherTime   = 200 * time.Millisecond
)

// Receive takes the next records.
func (c *Client) Receive(ctx context.Context) (queue.Delivery, error) {
	consumer, err := c.ensureConsumer(ctx)
	if err != nil {
		return nil, err
	}
	c.receiving.Lock()
	defer c.receiving.Unlock()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	d := &delivery{client: c}
	if err := d.add(consumer.Fetch(1, js.FetchMaxWait(firstRecordWait))); err != nil || len(d.records) == 0 {
		// A consumer that has been deleted looks like an idle one, so look it up again.
		c.forgetConsumer()
		return nil, err
	}
	d.gather(consumer)
	d.decode()
	c.lastAt = time.Now()
	return d, nil
}

// gather adds to a delivery that has its first record. Its fetches go by count: with replicas, the server's
// word that a fetch has reached a limit in bytes overtakes the records, which then wait to be delivered again.
func (d *delivery) gather(consumer js.Consumer) {
	for start := time.Now(); d.bytes < gatherBytes && time.Since(start) < gatherTime; {
		had := len(d.records)
		count, wait := nextFetch(had, d.bytes), max(fetchWait, queue.DeliveryInterval-time.Since(d.client.lastAt))
		// An error here loses nothing, and the next call meets it again.
		if d.add(consumer.Fetch(count, js.FetchMaxWait(wait))) != nil || len(d.records) < had+count {
			return
		}
	}
}

// nextFetch is how many more records would fill a delivery, judging by those that it has. Sizes range
// from one message to a gate's whole batch, so a few small ones do not earn a large fetch.
func nextFetch(records, bytes int) int {
	return min(fetchRecords, 2*records, 1+(gatherBytes-bytes)/(1+bytes/records))
}

func (c *Client) ensureConsumer(ctx context.Context) (js.Consumer, error) {
	if err := c.connected(); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.consumer != nil {
		return c.consumer, nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	consumer, err := c.api.Consumer(ctx, streamName, consumerName)
	if errors.Is(err, js.ErrStreamNotFound) || errors.Is(err, js.ErrConsumerNotFound) {
		consumer, err = c.createConsumer(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("open the queue's consumer: %w", err)
	}
	c.consumer = consumer
	return consumer, nil
}

func (c *Client) createConsumer(ctx context.Context) (js.Consumer, error) {
	if _, err := c.ensureStream(ctx); err != nil {
		return nil, err
	}
	return c.api.CreateOrUpdateConsumer(ctx, streamName, js.ConsumerConfig{
		Durable:       consumerName,
		AckPolicy:     js.AckExplicitPolicy,
		AckWait:       redeliverAfter,
		MaxDeliver:    -1,
		MaxAckPending: maxUnacknowledged,
	})
}

func (c *Client) forgetConsumer() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.consumer = nil
}

type delivery struct {
	client     *Client
	records    []js.Msg
	bytes      int
	messages   []queue.Message
	unreadable []queue.Unreadable
}

func (d *delivery) add(batch js.MessageBatch, err error) error {
	if err != nil {
		return err
	}
	for record := range batch.Messages() {
		d.records, d.bytes = append(d.records, record), d.bytes+len(record.Data())
	}
	return batch.Error()
}

func (d *delivery) decode() {
	d.messages = make([]queue.Message, 0, d.client.lastCount*5/4) // it seldom has to grow
	for _, record := range d.records {
		had := len(d.messages)
		var err error
		if d.messages, err = appendDecoded(d.messages, record.Data()); err != nil {
			d.unreadable = append(d.unreadable, queue.Unreadable{Record: record.Data(), Reason: err.Error()})
		}
		addProperties(d.messages[had:], record.Headers())
	}
	d.client.lastCount = len(d.messages)
}

func (d *delivery) Messages() []queue.Message      { return d.messages }
func (d *delivery) Unreadable() []queue.Unreadable { return d.unreadable }

func (d *delivery) Hold(context.Context) error { return d.each(js.Msg.InProgress) }

func (d *delivery) Commit(ctx context.Context) error {
	if err := d.each(js.Msg.Ack); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return d.client.conn.FlushWithContext(ctx)
}

func (d *delivery) each(answer func(js.Msg) error) error {
	for _, record := range d.records {
		if err := answer(record); err != nil {
			return err
		}
	}
	return nil
}
