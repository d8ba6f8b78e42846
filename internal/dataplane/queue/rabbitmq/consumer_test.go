package rabbitmq

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/drover-iot/drover/test/must"
)

func TestOnlyADeliveryMakesTheNextOneLinger(t *testing.T) {
	fake := make(chan amqp.Delivery, 1)
	c, s := &Client{}, &session{conn: &amqp.Connection{}, deliveries: fake}
	c.current.Store(s)
	if d := must.Get(c.Receive(t.Context())); d != nil || !s.lastAt.IsZero() {
		t.Fatalf("an empty queue gave %v, and a delivery at %v", d, s.lastAt)
	}
	fake <- amqp.Delivery{DeliveryTag: 1}
	for must.Get(c.Receive(t.Context())) == nil {
	}
	if s.lastAt.IsZero() {
		t.Fatal("the delivery's time was not noted")
	}
}
