// Package queue is what the gate and the workers need from a durable queue.
package queue

import (
	"context"
	"errors"
	"time"

	"github.com/drover-iot/drover/internal/dataplane/health"
)

// ErrFull means that the queue refuses more until workers have made room.
var ErrFull = errors.New("the queue is full")

// Stamp tells one arrival at a gate from every other. Stamps rise with time.
type Stamp [16]byte

// Message is one MQTT message on its way to a row.
type Message struct {
	Stamp      Stamp
	ReceivedAt time.Time
	DeviceID   string
	// MessageID is the device's own id for the message, or empty.
	MessageID string
	// IDIsLabel means that nothing says that MessageID is unique, so it is stored but drops no message.
	IDIsLabel bool
	Topic     string
	Payload   []byte
	// Properties are carried only for a route that reads one.
	Properties Properties
	// Former, if not nil, is how the first release told this message from others. A cloud's
	// record does not say which release has read it, so it may have a row under either.
	Former *Identity
}

// Identity is what a message's row is found by: its id or, if that is empty, its stamp.
type Identity struct {
	Stamp     Stamp
	MessageID string
}

// Size is roughly the room that the message takes in a queue.
func (m *Message) Size() int {
	const fixed = 40
	return fixed + len(m.DeviceID) + len(m.MessageID) + len(m.Topic) + len(m.Payload) + len(m.Properties)
}

// Producer is the gate's side of a queue. It is safe for concurrent use.
type Producer interface {
	// Store returns nil once the queue holds every message durably. After an
	// error any of them may be there; storing them again is harmless. An error
	// that is an Outcomes says which.
	Store(ctx context.Context, messages []Message) error
	Inspector
}

// Consumer is a worker's side of a queue. It is safe for concurrent use.
type Consumer interface {
	// Receive waits briefly for messages, and returns a nil Delivery if none came.
	Receive(ctx context.Context) (Delivery, error)
	Inspector
}

// Inspector reports on a queue.
type Inspector interface {
	// Inspect fails unless the queue would take a message now. With ErrFull, the backlog is valid.
	Inspect(ctx context.Context) (Backlog, error)
}

// Backlog is what waits in a queue.
type Backlog struct {
	// Risks are the queue's settings that weaken Drover's promises.
	Risks []health.Risk
	// Losses are acknowledged messages that the queue no longer has. A Consumer repeats each one for
	// as long as it knows of it, and the worker records it in the database once.
	Losses []health.Loss
	// A queue tells either Messages or Bytes.
	Messages int64
	Bytes    int64
	// LimitBytes is the size at which the queue is full, or 0 if that is unknown.
	LimitBytes int64
	// Oldest is when the oldest message entered the queue, or zero if there is none or that is unknown.
	Oldest time.Time
}

// Delivery is a batch that the queue delivers again unless it is committed.
type Delivery interface {
	Messages() []Message
	// Unreadable lists the records of the batch that could not be decoded.
	Unreadable() []Unreadable
	// Hold asks the queue not to deliver the batch again yet. Call it every HoldInterval.
	Hold(ctx context.Context) error
	// Commit frees the batch.
	Commit(ctx context.Context) error
}

// DeliveryInterval is how long after one delivery the next goes on gathering, unless it is full. Each
// transaction costs as much as some hundred rows.
const DeliveryInterval = 100 * time.Millisecond

// HoldInterval is how often a worker says that it still has a batch.
const HoldInterval = 2 * time.Second

// Unreadable is a record that holds no messages that this release can read.
type Unreadable struct {
	Record []byte
	Reason string
}
