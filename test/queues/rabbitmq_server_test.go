//go:build queues

package queues

import (
	"fmt"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/drover-iot/drover/test/queueserver"
	"github.com/drover-iot/drover/test/stack"
)

type rabbitServer struct {
	*queueserver.RabbitMQ
	t testing.TB
}

func startRabbit(t testing.TB) *rabbitServer {
	return startRabbitFrom(t, queueserver.Installed(t, "RABBITMQ_PREFIX"))
}

func startRabbitFrom(t testing.TB, prefix string) *rabbitServer {
	return &rabbitServer{queueserver.StartRabbitMQ(t, queueserver.RabbitMQOptions{Prefix: prefix}), t}
}

// do tries f until it works.
func (r *rabbitServer) do(f func(*amqp.Channel) error) {
	eventually(r.t, func() error { return r.Try(f) })
}

func (r *rabbitServer) declare(name string, arguments amqp.Table) {
	r.do(func(channel *amqp.Channel) error {
		_, err := channel.QueueDeclare(name, true, false, false, false, arguments)
		return err
	})
}

// await waits until the queue's messages that no worker holds, and its consumers, are as wanted.
func (r *rabbitServer) await(t *testing.T, name string, wanted func(amqp.Queue) bool) {
	t.Helper()
	eventually(t, func() error {
		return r.Try(func(channel *amqp.Channel) error {
			state, err := channel.QueueDeclarePassive(name, true, false, false, false, nil)
			if err == nil && !wanted(state) {
				time.Sleep(100 * time.Millisecond) // each look costs a login
				return fmt.Errorf("the queue is %+v", state)
			}
			return err
		})
	})
}

func (r *rabbitServer) delete(name string) {
	r.do(func(channel *amqp.Channel) error {
		_, err := channel.QueueDelete(name, false, false, false)
		return err
	})
}

func (r *rabbitServer) pipeline(name string) (string, map[string]files) {
	return fmt.Sprintf(`{rabbitmq: {url: %q, queue: %s, secretRef: {name: user}, tls: {caSecretRef: {name: ca}}}}`, r.Secure, name),
		map[string]files{"ca": {"ca.crt": r.Roots}, "user": {"username": "drover", "password": password}}
}

func (r *rabbitServer) crash(*stack.Stack) { r.Kill() }

// refuse raises the memory alarm, which blocks every connection that publishes.
func (r *rabbitServer) refuse(*stack.Stack, string) (relent func()) {
	r.Control("set_vm_memory_high_watermark", "absolute", "1MB")
	return func() { r.Control("set_vm_memory_high_watermark", "0.6") }
}

func (r *rabbitServer) putForeign(_ *stack.Stack, name, body string) {
	r.do(func(channel *amqp.Channel) error {
		if err := channel.Confirm(false); err != nil {
			return err
		}
		confirmation, err := channel.PublishWithDeferredConfirm("", name, false, false, amqp.Publishing{Body: []byte(body), Headers: amqp.Table{"n": 1}})
		if err == nil && !confirmation.Wait() {
			return amqp.ErrClosed
		}
		return err
	})
}
