package rabbitmq

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"pgregory.net/rapid"
)

// fakeChannel refuses an unknown tag, as RabbitMQ does.
type fakeChannel struct {
	amqp.Acknowledger
	held  map[uint64]bool
	calls int
}

func (c *fakeChannel) Ack(tag uint64, multiple bool) error {
	if !c.held[tag] {
		return amqp.ErrClosed
	}
	c.calls++
	for other := range c.held {
		if other == tag || multiple && other < tag {
			delete(c.held, other)
		}
	}
	return nil
}

func TestADeliveryFreesItsOwnMessagesAndNoOthers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		channel := &fakeChannel{held: map[uint64]bool{}}
		var runs [][2]uint64
		for _, size := range rapid.SliceOf(rapid.Uint64Range(1, 5)).Draw(t, "sizes") {
			first := uint64(len(channel.held)) + 1
			runs = append(runs, [2]uint64{first, first + size - 1})
			for tag := range size {
				channel.held[first+tag] = true
			}
		}
		a := &acknowledger{channel: channel, ahead: map[uint64]uint64{}}
		for _, run := range rapid.Permutation(runs).Draw(t, "order") {
			oldest, before, calls := true, len(channel.held), channel.calls
			for tag := range channel.held {
				oldest = oldest && tag >= run[0]
			}
			if err := a.free(run[0], run[1]); err != nil || before-len(channel.held) != int(run[1]-run[0]+1) || channel.held[run[0]] {
				t.Fatalf("%v freed %d messages: %v", run, before-len(channel.held), err)
			}
			if oldest && channel.calls != calls+1 {
				t.Fatalf("the oldest run %v took %d calls", run, channel.calls-calls)
			}
		}
	})
}
