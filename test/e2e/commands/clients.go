package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"strconv"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
)

const (
	answerWithin = 30 * time.Second
	longestAway  = 5 * time.Second
	firstRefusal = 0x80
)

func deviceID(device int) string     { return *prefix + strconv.Itoa(device) }
func commandTopic(device int) string { return "devices/" + deviceID(device) + "/commands/do" }

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// connection is closed by its socket, with no DISCONNECT, as when a link fails.
type connection struct {
	*paho.Client
	socket net.Conn
}

func connect(ctx context.Context, address string, config *tls.Config, hello *paho.Connect, handlers ...func(paho.PublishReceived) (bool, error)) (*connection, error) {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	socket, err := (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	client := paho.NewClient(paho.ClientConfig{Conn: packets.NewThreadSafeConn(socket), OnPublishReceived: handlers, PacketTimeout: answerWithin})
	if _, err := client.Connect(ctx, hello); err != nil {
		_ = socket.Close()
		return nil, err
	}
	return &connection{client, socket}, nil
}

// live is a device that comes and goes. Every other one has a persistent session.
func live(ctx context.Context, device int, config *tls.Config, order *orderCheck) {
	hello := &paho.Connect{ClientID: deviceID(device), KeepAlive: 120, CleanStart: true}
	if device%2 == 1 {
		hello.CleanStart, hello.Properties = false, &paho.ConnectProperties{SessionExpiryInterval: new(uint32(3600))}
	}
	for ctx.Err() == nil {
		sleep(ctx, rand.N(longestAway))
		c, err := connect(ctx, *deviceAddress, config, hello, func(received paho.PublishReceived) (bool, error) {
			order.arrive(device, received.Packet.Topic, string(received.Packet.Payload))
			return true, nil
		})
		if err == nil {
			err = c.stay(ctx, device, order)
		}
		if err != nil {
			order.note(func(t *tally) { t.lastError = err })
		}
	}
}

func (c *connection) stay(ctx context.Context, device int, order *orderCheck) error {
	defer func() { _ = c.socket.Close() }()
	own := paho.SubscribeOptions{Topic: "devices/" + deviceID(device) + "/commands/#", QoS: 1}
	if _, err := c.Subscribe(ctx, &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{own}}); err != nil {
		return err
	}
	order.subscribe(device)
	select {
	case <-c.Done():
	case <-time.After(rand.N(*longestStay)):
	}
	return nil
}

// backend sends a command only once the one before it is acknowledged.
type backend struct {
	config  *tls.Config
	order   *orderCheck
	current *connection
}

func (b *backend) sendAll(ctx context.Context, firstDevice int, began time.Time) error {
	gap := *sendOver / time.Duration(*commandCount**deviceCount)
	for round := 0; round < *commandCount || firstDevice < *deviceCount && exists(*whileFile); round++ {
		for device := firstDevice; device < *deviceCount; device += backendConnections {
			sleep(ctx, time.Until(began.Add(gap*time.Duration(round**deviceCount+device))))
			if err := b.send(ctx, &paho.Publish{Topic: commandTopic(device), QoS: 1, Payload: fmt.Appendf(nil, "%d %d", device, round)}); err != nil {
				return err
			}
		}
	}
	return nil
}

func exists(file string) bool {
	_, err := os.Stat(file)
	return err == nil
}

// send repeats a command, on a new connection each time, until it is answered.
func (b *backend) send(ctx context.Context, command *paho.Publish) (err error) {
	for ; ctx.Err() == nil; sleep(ctx, time.Second/2) {
		if b.current == nil {
			if b.current, err = connect(ctx, *backendAddress, b.config, &paho.Connect{KeepAlive: 120, CleanStart: true}); err != nil {
				b.order.note(func(t *tally) { t.lastError = err })
				continue
			}
		}
		answer, err := b.current.Publish(ctx, command)
		if answer != nil && answer.ReasonCode >= firstRefusal {
			return fmt.Errorf("command %s was refused with 0x%x", command.Payload, answer.ReasonCode)
		}
		if err == nil {
			b.order.note(func(t *tally) { t.acknowledged++ })
			return nil
		}
		b.order.note(func(t *tally) { t.resent, t.lastError = t.resent+1, err })
		_ = b.current.socket.Close()
		b.current = nil
	}
	return ctx.Err()
}
