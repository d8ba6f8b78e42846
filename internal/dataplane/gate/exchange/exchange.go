// Package exchange is what a pipeline's gates share through NATS: the commands
// that wait for devices, and live messages to and from backends.
package exchange

import (
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	js "github.com/nats-io/nats.go/jetstream"

	"github.com/drover-iot/drover/internal/dataplane/settings"
)

const requestTimeout = 5 * time.Second

// Channel is a best-effort broadcast to every gate.
type Channel string

// A broadcast is a version byte and then MQTT 5 PUBLISH packets of QoS 0 or, on
// Claims, the time in big-endian nanoseconds at which a client id was taken, and that id.
const (
	ToBackends Channel = "drover.live.backends"
	Claims     Channel = "drover.live.claims"
	ToDevices  Channel = "drover.live.devices"

	broadcastVersion = 1
	// maxUnread bounds the broadcasts that wait for a slow gate, in bytes.
	maxUnread = 16 << 20
)

// Exchange is one gate's connection.
type Exchange struct {
	conn     *nats.Conn
	api      js.JetStream
	server   func() settings.JetStream
	commands *Log
	// copyless is true from when the watch has found no copy in the store until it meets one.
	copyless atomic.Bool
}

// New takes over conn, which must reconnect by itself.
func New(conn *nats.Conn, server func() settings.JetStream) (*Exchange, error) {
	api, err := js.New(conn)
	e := &Exchange{conn: conn, api: api, server: server}
	e.commands = e.Log(streamName)
	return e, err
}

// Close ends the connection, after sending what it can.
func (e *Exchange) Close() { e.conn.Close() }

// Broadcast sends packets to every gate that listens now, this one included.
func (e *Exchange) Broadcast(to Channel, packets []byte) {
	if err := e.conn.Publish(string(to), append([]byte{broadcastVersion}, packets...)); err != nil {
		slog.Debug("dropped live messages", "error", err)
	}
}

// Listen calls receive with each broadcast, one at a time, until stop is called.
// If the server is there, a broadcast made after Listen returns is received.
func (e *Exchange) Listen(on Channel, receive func(packets []byte)) (stop func(), err error) {
	subscription, err := e.conn.Subscribe(string(on), func(m *nats.Msg) {
		if len(m.Data) > 0 && m.Data[0] == broadcastVersion {
			receive(m.Data[1:])
		}
	})
	if err != nil {
		return nil, err
	}
	if e.conn.IsConnected() {
		_ = e.conn.FlushTimeout(requestTimeout) // failing that, the subscription is sent on reconnecting
	}
	return func() { _ = subscription.Unsubscribe() }, subscription.SetPendingLimits(-1, maxUnread)
}
