//go:build queues

package queues

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/drover-iot/drover/internal/dataplane/health"
	"github.com/drover-iot/drover/internal/dataplane/queue"
	"github.com/drover-iot/drover/internal/dataplane/settings"
	"github.com/drover-iot/drover/internal/dev/process"
	"github.com/drover-iot/drover/test/must"
	"github.com/drover-iot/drover/test/queueserver"
	"github.com/drover-iot/drover/test/stack"
)

func TestRabbitMQ(t *testing.T) {
	t.Parallel()
	r := startRabbit(t)
	t.Run("logins", r.testLogins)
	t.Run("existing queues", r.testExistingQueues)
	t.Run("record limits", r.testRecordLimits)
	t.Run("full queue", r.testFullQueue)
	t.Run("deleted queue", r.testDeletedQueue)
	t.Run("long outage", r.testLongOutage)
	t.Run("stopped worker", r.testStoppedWorker)
	t.Run("routes", func(t *testing.T) { testRoutes(t, r) })
	t.Run("conformance", func(t *testing.T) { conform(t, r, steadyTraffic) })
}

var rabbitLogin = files{"username": "drover", "password": password}

func rabbitQueue(url, name string) settings.Queue {
	return settings.Queue{RabbitMQ: &settings.RabbitMQ{URL: url, Queue: name}}
}

func (r *rabbitServer) producer(t *testing.T, name string) client {
	return open(t, queue.Producing, rabbitQueue(r.Plain, name), rabbitLogin)
}

func (r *rabbitServer) testLogins(t *testing.T) {
	secure := rabbitQueue(r.Secure, "logins")
	open(t, queue.Producing, secure, files{"ca.crt": r.Roots, "tls.crt": string(r.Client.Cert), "tls.key": string(r.Client.Key)}).store(newMessage("a", 1))
	open(t, queue.Producing, secure, rabbitLogin).reports("unknown authority")
	open(t, queue.Producing, rabbitQueue(r.Plain, "logins"), files{"username": "drover", "password": password + "?"}).reports("refuses the credentials")
	open(t, queue.Producing, rabbitQueue("amqp://"+process.Address(queueserver.FreePorts(t, 1)[0]), "logins"), rabbitLogin).reports("connection refused")

	limited := open(t, queue.Producing, rabbitQueue(r.Plain, "limited"), files{"username": "limited", "password": password})
	limited.reports("create the durable RabbitMQ queue limited")
	r.declare("limited", amqp.Table{"x-queue-type": "quorum"})
	limited.hasRisks(health.RiskUnverified)
	limited.store(newMessage("a", 1))
}

func (r *rabbitServer) testExistingQueues(t *testing.T) {
	r.producer(t, "new").hasRisks()
	r.declare("classic", nil)
	r.producer(t, "classic").reports("is not a quorum queue")
	r.declare("stream", amqp.Table{"x-queue-type": "stream"})
	r.producer(t, "stream").reports("is not a quorum queue")
	r.declare("default", amqp.Table{"x-queue-type": "quorum"})
	r.producer(t, "default").hasRisks(health.RiskDropsMessages)
	r.declare("wordy", amqp.Table{"x-queue-type": "quorum", "x-dead-letter-exchange": strings.Repeat("x", 200)})
	r.producer(t, "wordy").hasRisks(health.RiskUnverified)
	longest := strings.Repeat("w", 80)
	r.declare(longest, amqp.Table{
		"x-queue-type": "quorum", "x-delivery-limit": -1, "x-message-ttl": 60_000, "x-max-length": 10,
		"x-quorum-initial-group-size": 1, "x-single-active-consumer": true, "x-dead-letter-exchange": "123",
	})
	r.producer(t, longest).hasRisks(health.RiskShortRetention, health.RiskDropsMessages, health.RiskOneReplica)
}

func (r *rabbitServer) testRecordLimits(t *testing.T) {
	producer := openFor(t, queue.Producing, rabbitQueue(r.Plain, "limits"), rabbitLogin, 2<<20)
	producer.hasRisks(health.RiskRecordLimit)
	producer.store(newMessage("a", 1<<20))
	producer.refusesAlone(newMessage("a", 1<<20+1))
	longID := newMessage("a", 1)
	longID.MessageID = strings.Repeat("1", 128<<10)
	producer.refusesAlone(longID)
}

func (r *rabbitServer) testFullQueue(t *testing.T) {
	r.declare("short", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": -1, "x-overflow": "reject-publish", "x-max-length": 5})
	producer, stored := r.producer(t, "short"), 0
	eventually(t, func() error {
		err := producer.Store(t.Context(), []queue.Message{newMessage("a", 1)})
		if outcomes, _ := errors.AsType[queue.Outcomes](err); len(outcomes) == 1 && errors.Is(outcomes[0], queue.ErrFull) {
			return nil
		}
		must.NoError(t, err)
		stored++
		return errors.New("the queue takes more")
	})
	for consumer := open(t, queue.Consuming, rabbitQueue(r.Plain, "short"), rabbitLogin); stored > 0; {
		d := consumer.receive()
		stored -= len(d.Messages())
		must.NoError(t, d.Commit(t.Context()))
	}
	producer.store(newMessage("a", 1))
}

// RabbitMQ confirms a message that reaches no queue.
func (r *rabbitServer) testDeletedQueue(t *testing.T) {
	producer := r.producer(t, "deleted")
	producer.store(newMessage("a", 1))
	r.delete("deleted")
	if err := producer.Store(t.Context(), newMessages(1000)); !strings.Contains(fmt.Sprint(err), "returned") {
		t.Errorf("storing in a queue that is gone gave %v", err)
	}
	producer.store(newMessage("a", 1))
}

// The outage outlasts the consumer timeout, and has more restarts than the queue allows deliveries.
func (r *rabbitServer) testLongOutage(t *testing.T) {
	r.declare("strict", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 2, "x-consumer-timeout": 1000})
	c := r.startPipeline(t, "strict")
	r.await(t, "strict", func(q amqp.Queue) bool { return q.Consumers == 1 })
	unlock := c.lockTable()
	const sent = 20
	device := connectDevice(t, c.Stack, "a")
	for i := range sent {
		must.NoError(t, await(device.Publish("devices/a/telemetry", 1, false, fmt.Sprint(i))))
	}
	// The consumer timeout has taken the messages back, and the worker has not asked for them again.
	r.await(t, "strict", func(q amqp.Queue) bool { return q.Consumers == 0 && q.Messages == sent })
	for range 3 {
		killed := time.Now()
		c.Kill("worker")
		// The new worker has reached its queue, and waits for the table.
		c.AwaitCount(1, `SELECT least(1, count(*)) FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND backend_start > $1`, killed)
	}
	unlock()
	c.AwaitCount(sent, `SELECT count(*) FROM messages`)
}

func (r *rabbitServer) startPipeline(t *testing.T, name string) conformance {
	spec, secrets := r.pipeline(name)
	return conformance{Stack: stack.Start(t, manifest("queue: "+spec, secrets)), t: t}
}

// On a queue that Drover declares, what a worker holds when it ends is delivered again.
func (r *rabbitServer) testStoppedWorker(t *testing.T) {
	const messages = 500
	q := rabbitQueue(r.Plain, "stopped")
	r.producer(t, "stopped").store(newMessages(messages)...)
	// RabbitMQ 4 would by default drop them at the 21st redelivery.
	for range 22 {
		consumer := open(t, queue.Consuming, q, rabbitLogin)
		consumer.receive()
		consumer.Close()
	}
	open(t, queue.Consuming, q, rabbitLogin).drain(messages)
}
