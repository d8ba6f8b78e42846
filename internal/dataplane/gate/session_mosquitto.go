package gate

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"
	"time"

	"github.com/drover-iot/drover/internal/dataplane/gate/socket"
	"github.com/drover-iot/drover/internal/mqtt/packet"
	"github.com/drover-iot/drover/internal/pause"
)

const (
	// brokerTimeout is how long Mosquitto has to answer.
	brokerTimeout = 10 * time.Second
	// maxDials stays under the backlog of Mosquitto's unix socket, which is 10.
	maxDials  = 8
	dialRetry = 5 * time.Millisecond
)

// dialBroker connects to Mosquitto. With an error, there is no link.
func (g *Gate) dialBroker(ctx context.Context, request packet.Connect) (*link, packet.Connack, error) {
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	start := time.Now()
	if err := g.dials.Acquire(ctx, 1); err != nil {
		return nil, packet.Connack{}, err
	}
	defer g.dials.Release(1)
	queued := time.Since(start)

	conn, err := g.dialSocket(ctx, g.brokerSocket)
	if err != nil {
		if ctx.Err() == nil {
			g.noteBrokerDown()
		}
		return nil, packet.Connack{}, err
	}
	broker := newLink(context.Background(), socket.Adopt(conn))
	broker.queued = queued
	broker.deadline, _ = ctx.Deadline()
	request.KeepAlive = brokerKeepAlive
	answer, err := greet(broker, request)
	if err != nil {
		broker.close()
		return nil, answer, err
	}
	broker.deadline = time.Time{}
	return broker, answer, nil
}

func greet(broker *link, request packet.Connect) (packet.Connack, error) {
	if err := broker.send(request.Anonymous()); err != nil {
		return packet.Connack{}, err
	}
	header, err := broker.readHeader()
	if err != nil {
		return packet.Connack{}, err
	}
	if header.Type != packet.TypeConnack {
		return packet.Connack{}, fmt.Errorf("packet type %d in place of CONNACK", header.Type)
	}
	body, err := broker.readBytes(header.Length)
	if err != nil {
		return packet.Connack{}, err
	}
	return packet.ParseConnack(request.Version, body)
}

// dialSocket tries again while the backlog is full, which a unix socket reports at once.
func dialSocket(ctx context.Context, path string) (net.Conn, error) {
	for {
		conn, err := new(net.Dialer).DialContext(ctx, "unix", path)
		if !errors.Is(err, syscall.EAGAIN) || !pause.For(ctx, dialRetry) {
			return conn, err
		}
	}
}
