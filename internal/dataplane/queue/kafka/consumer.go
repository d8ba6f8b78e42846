package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/drover-iot/drover/internal/dataplane/queue"
	"github.com/drover-iot/drover/internal/dataplane/queue/record"
)

const (
	// sessionTimeout is how long the partitions of a dead worker wait.
	sessionTimeout = 10 * time.Second
	commitInterval = time.Second
	pollWait       = time.Second

	// Kafka counts a fetch in compressed bytes, so a delivery is bounded in records too.
	fetchBytes      = 2 << 20
	deliveryRecords = 8192
	// A server holds a fetch back until it has gatherBytes, or queue.DeliveryInterval has passed.
	gatherBytes = 256 << 10
)

// consumer is a member of the workers' group. Heartbeats do not depend on polling,
// so it keeps its partitions however long the database is away.
type consumer struct {
	topic  string
	client *kgo.Client
	// polling makes deliveries enter progress in the order of their offsets.
	polling  sync.Mutex
	progress *progress
}

// Receive takes the next records. The first call joins the group.
func (c *Client) Receive(ctx context.Context) (queue.Delivery, error) {
	if !c.mayJoin.Load() {
		_, err := c.Inspect(ctx)
		if !c.mayJoin.Load() {
			return nil, err
		}
	}
	member, err := c.join()
	if err != nil {
		return nil, err
	}
	records, received, err := member.poll(ctx)
	if len(records) == 0 {
		member.progress.finish(received)
		if isReplacedTopic(err) {
			c.leave(member)
		}
		if err != nil {
			return nil, c.explain(err)
		}
		return nil, nil
	}
	d := &delivery{progress: member.progress, received: received}
	for _, r := range records {
		if r.Attrs.IsControl() {
			continue
		}
		found := record.Record{Headers: make(map[string]string, len(r.Headers)), Body: r.Value}
		if c.options.Source != nil {
			found.Position = fmt.Sprintf("%d/%d", r.Partition, r.Offset)
		}
		for _, h := range r.Headers {
			found.AddHeader(h.Key, string(h.Value))
		}
		d.Add(found, c.decode)
	}
	return d, nil
}

// poll may return records together with another partition's error.
func (m *consumer) poll(ctx context.Context) (records []*kgo.Record, received *batch, failure error) {
	m.polling.Lock()
	defer m.polling.Unlock()
	defer m.client.AllowRebalance()
	starts, _ := m.progress.bounds()
	waiting, cancel := context.WithTimeout(ctx, pollWait)
	defer cancel()
	fetches := m.client.PollRecords(waiting, deliveryRecords)
	p := polled{records: fetches.Records()}
	if len(p.records) < deliveryRecords && ctx.Err() == nil && !fetches.IsClientClosed() {
		p.starts = starts
	}
	fetches.EachError(func(_ string, _ int32, err error) {
		if truncation, is := errors.AsType[*kgo.ErrDataLoss](err); is {
			p.truncations = append(p.truncations, truncation)
		} else if waiting.Err() == nil {
			failure = cmp.Or(failure, err)
		}
	})
	return p.records, m.progress.add(p), failure
}

func (c *Client) join() (*consumer, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, kgo.ErrClientClosed
	}
	if c.consumer != nil {
		return c.consumer, nil
	}
	member := &consumer{topic: c.settings.Topic}
	member.progress = newProgress(func(next offsets) { member.client.MarkCommitOffsets(map[string]offsets{member.topic: next}) })
	session, heartbeat := sessionTimeout, queue.HoldInterval
	if c.options.Source != nil {
		session, heartbeat = eventHubsSessionTimeout, eventHubsHeartbeat
	}
	var err error
	member.client, err = kgo.NewClient(c.with(
		kgo.ConsumeTopics(c.settings.Topic),
		kgo.ConsumerGroup(c.settings.Group),
		// After a gap in the log, reading too much only makes duplicates, which the table drops.
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.SessionTimeout(session),
		kgo.HeartbeatInterval(heartbeat),
		kgo.FetchMaxBytes(fetchBytes),
		kgo.FetchMinBytes(gatherBytes),
		kgo.FetchMaxWait(queue.DeliveryInterval),
		kgo.AutoCommitMarks(),
		kgo.AutoCommitInterval(commitInterval),
		// A transaction's markers have offsets, and would otherwise look like records that are gone.
		kgo.KeepControlRecords(),
		// Only until what was polled is in progress.
		kgo.BlockRebalanceOnPoll(),
		kgo.AdjustFetchOffsetsFn(member.takeOver),
		kgo.OnPartitionsRevoked(member.handOver),
		kgo.OnPartitionsLost(member.forget),
	)...)
	if err != nil {
		return nil, err
	}
	c.consumer = member
	return member, nil
}

// leave makes the next Receive join afresh.
func (c *Client) leave(member *consumer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.consumer == member {
		c.consumer = nil
		c.mayJoin.Store(false)
		member.close()
	}
}

func (m *consumer) takeOver(_ context.Context, committed map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	for partition, offset := range committed[m.topic] {
		m.progress.assign(partition, offset.EpochOffset())
	}
	return committed, nil
}

func (m *consumer) forget(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
	m.progress.revoke(partitions[m.topic])
}

// handOver does not wait for deliveries under way: the next owner reads those again.
func (m *consumer) handOver(ctx context.Context, client *kgo.Client, partitions map[string][]int32) {
	m.forget(ctx, client, partitions)
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err := client.CommitMarkedOffsets(ctx)
	if err != nil && !errors.Is(err, context.Canceled) {
		slog.Warn("stored messages will be delivered again, and skipped", "error", err)
	}
}

func (m *consumer) close() {
	// Leaving hands the partitions over, but must not hold up a pod whose Kafka is away.
	const leaveTimeout = 3 * time.Second
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		m.client.Close()
	}()
	select {
	case <-closed:
	case <-time.After(leaveTimeout):
	}
}

type delivery struct {
	record.Batch
	progress *progress
	received *batch
}

func (*delivery) Hold(context.Context) error { return nil }

// Commit marks offsets, which the client sends within commitInterval and before it gives a partition up.
func (d *delivery) Commit(context.Context) error {
	d.progress.finish(d.received)
	return nil
}
