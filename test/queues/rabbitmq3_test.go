//go:build queues

package queues

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/drover-iot/drover/internal/dataplane/health"
	"github.com/drover-iot/drover/internal/dataplane/queue"
	"github.com/drover-iot/drover/internal/dataplane/queue/record"
	"github.com/drover-iot/drover/test/must"
	"github.com/drover-iot/drover/test/queueserver"
)

// TestRabbitMQ3 is about versions before 4.0, where x-delivery-limit=-1 allows no redelivery.
func TestRabbitMQ3(t *testing.T) {
	t.Parallel()
	r := startRabbitFrom(t, queueserver.Installed(t, "RABBITMQ3_PREFIX"))
	t.Run("the server drops", r.testServerDrops)
	t.Run("existing queues", r.testExistingQueuesBefore4)
	t.Run("stopped worker", r.testStoppedWorker)
	t.Run("dropping queue", r.testDroppingQueue)
	t.Run("unreadable arguments", r.testUnreadableArguments)
	t.Run("database outage", r.testDatabaseOutage)
	if !testing.Short() {
		t.Run("record limits", r.testRecordLimits)
		t.Run("deleted queue", r.testDeletedQueue)
		t.Run("conformance", func(t *testing.T) { conform(t, r, steadyTraffic) })
	}
}

// declareDropping makes the queue as the first release did.
func (r *rabbitServer) declareDropping(name string) {
	r.declare(name, amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": int64(-1), "x-overflow": "reject-publish"})
}

// fill publishes as a gate that does not refuse the queue.
func (r *rabbitServer) fill(t *testing.T, name string, count int) {
	must.NoError(t, r.Try(func(channel *amqp.Channel) error {
		for _, m := range newMessages(count) {
			headers := amqp.Table{}
			for _, h := range record.Headers(&m) {
				headers[h.Name] = h.Value
			}
			must.NoError(t, channel.Publish("", name, false, false, amqp.Publishing{Headers: headers, DeliveryMode: amqp.Persistent, Body: m.Payload}))
		}
		r.await(t, name, func(q amqp.Queue) bool { return q.Messages == count })
		return nil
	}))
}

// The other tests mean nothing on a server that does not.
func (r *rabbitServer) testServerDrops(t *testing.T) {
	r.declareDropping("drops")
	r.fill(t, "drops", 2)
	must.NoError(t, r.Try(func(channel *amqp.Channel) error {
		first, _, err := channel.Get("drops", false)
		must.NoError(t, err)
		must.NoError(t, first.Reject(true))
		second, _, err := channel.Get("drops", true)
		if second.Redelivered || second.MessageCount != 0 {
			t.Errorf("the server kept a message that was delivered once: %+v", second)
		}
		return err
	}))
}

func (r *rabbitServer) testExistingQueuesBefore4(t *testing.T) {
	r.producer(t, "new").hasRisks()
	r.declare("default", amqp.Table{"x-queue-type": "quorum"})
	r.producer(t, "default").hasRisks()
	r.declare("limited", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 5})
	r.producer(t, "limited").hasRisks(health.RiskDropsMessages)
	r.declare("classic", nil)
	r.producer(t, "classic").reports("is not a quorum queue")
}

// Gates refuse the queue, workers drain it without loss, and deleting it then mends it.
func (r *rabbitServer) testDroppingQueue(t *testing.T) {
	const name, messages = "dropping", 2000
	r.declareDropping(name)
	r.fill(t, name, messages)
	producer := r.producer(t, name)
	producer.reports("drops a message at its first redelivery")
	if producer.Store(t.Context(), newMessages(1)) == nil {
		t.Error("a gate stored a message")
	}
	worker := func() client { return open(t, queue.Consuming, rabbitQueue(r.Plain, name), rabbitLogin) }
	allWait := func(q amqp.Queue) bool { return q.Messages == messages }

	stopped := worker()
	stopped.receive()
	stopped.receive()
	stopped.Close()
	r.await(t, name, allWait)

	// Its write is slow, so the messages are back before anything can happen to it.
	must.NoError(t, worker().receive().Hold(t.Context()))
	r.await(t, name, allWait)

	last := worker()
	last.hasRisks(health.RiskDropsMessages)
	last.drain(messages)
	r.delete(name)
	producer.store(newMessages(1)...)
	eventually(t, func() error {
		if backlog, err := last.Inspect(t.Context()); err != nil || len(backlog.Risks) > 0 {
			return fmt.Errorf("the risks are %v: %w", backlog.Risks, err)
		}
		return nil
	})
	last.drain(1)
}

func (r *rabbitServer) testUnreadableArguments(t *testing.T) {
	const name, messages = "unreadable", 50
	r.declareDropping(name)
	r.fill(t, name, messages)
	stopped := open(t, queue.Consuming, rabbitQueue(r.Plain, name), files{"username": "limited", "password": password})
	stopped.hasRisks(health.RiskUnverified)
	stopped.receive()
	stopped.Close()
	r.await(t, name, func(q amqp.Queue) bool { return q.Messages == messages })
}

// From device to row, with a worker that is killed while it waits for the database.
func (r *rabbitServer) testDatabaseOutage(t *testing.T) {
	const messages = 500
	c := r.startPipeline(t, "outage")
	r.await(t, "outage", func(q amqp.Queue) bool { return q.Consumers == 1 })
	unlock := c.lockTable()
	device := connectDevice(t, c.Stack, "a")
	for i := range messages {
		must.NoError(t, await(device.Publish("devices/a/telemetry", 1, false, fmt.Sprint(i))))
	}
	r.await(t, "outage", func(q amqp.Queue) bool { return q.Messages == 0 }) // the worker has them all
	c.Kill("worker")
	unlock()
	c.AwaitCount(messages, `SELECT count(*) FROM messages`)
}
