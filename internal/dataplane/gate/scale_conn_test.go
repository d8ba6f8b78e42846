//go:build bench

package gate

import (
	"bytes"
	"context"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/drover-iot/drover/internal/dataplane/gate/socket"
	"github.com/drover-iot/drover/internal/mqtt/packet"
)

// memoryConn is one end of a connection that takes no file. It parks as a socket does, and a write never waits.
type memoryConn struct {
	// peer is nil if the other end is a fake Mosquitto.
	peer *memoryConn

	mu       sync.Mutex
	unread   []byte
	closed   bool
	noWait   bool
	deadline time.Time
	timer    *time.Timer
	// wake, if not nil, is due at the next change.
	wake func()
}

var _ socket.Parker = (*memoryConn)(nil)

func (c *memoryConn) change(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
	if c.wake != nil && c.readable() {
		go c.wake()
		c.wake = nil
	}
}

func (c *memoryConn) readable() bool { return len(c.unread) > 0 || c.closed || c.expired() }

func (c *memoryConn) expired() bool { return !c.deadline.IsZero() && !time.Now().Before(c.deadline) }

func (c *memoryConn) Park(resume func()) { c.change(func() { c.wake = resume }) }

func (c *memoryConn) SetWait(wait bool) { c.change(func() { c.noWait = !wait }) }

func (c *memoryConn) Read(p []byte) (n int, err error) {
	for {
		var woken chan struct{}
		c.change(func() {
			switch {
			case c.expired():
				err = os.ErrDeadlineExceeded
			case len(c.unread) > 0:
				n = copy(p, c.unread)
				c.unread = append([]byte(nil), c.unread[n:]...)
			case c.closed:
				err = io.EOF
			case c.noWait:
				err = socket.ErrEmpty
			default:
				woken = make(chan struct{})
				c.wake = func() { close(woken) }
			}
		})
		if woken == nil {
			return n, err
		}
		<-woken
	}
}

func (c *memoryConn) Write(p []byte) (int, error) {
	to, data := c.peer, p
	if to == nil {
		to, data = c, answerAsMosquitto(p)
	}
	to.change(func() { to.unread = append(to.unread, data...) })
	return len(p), nil
}

func (c *memoryConn) Close() error {
	for _, end := range []*memoryConn{c, c.peer} {
		if end != nil {
			end.change(func() { end.closed = true })
		}
	}
	return nil
}

func (c *memoryConn) SetReadDeadline(deadline time.Time) error {
	c.change(func() {
		if c.timer != nil {
			c.timer.Stop()
		}
		c.deadline, c.timer = deadline, nil
		if !deadline.IsZero() {
			c.timer = time.AfterFunc(time.Until(deadline), func() { c.change(func() {}) })
		}
	})
	return nil
}

func (c *memoryConn) SetDeadline(deadline time.Time) error { return c.SetReadDeadline(deadline) }
func (c *memoryConn) SetWriteDeadline(time.Time) error     { return nil }
func (c *memoryConn) LocalAddr() net.Addr                  { return memoryAddress }
func (c *memoryConn) RemoteAddr() net.Addr                 { return memoryAddress }

var memoryAddress = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 1}

func dialFakeMosquitto(context.Context, string) (net.Conn, error) { return &memoryConn{}, nil }

// answerAsMosquitto grants whatever whole MQTT 5 packets ask for, and delivers nothing.
func answerAsMosquitto(packets []byte) (answers []byte) {
	for reader := bytes.NewBuffer(packets); reader.Len() > 0; {
		header, err := packet.ReadHeader(reader)
		if err != nil {
			panic(err)
		}
		switch body := reader.Next(header.Length); header.Type {
		case packet.TypeConnect:
			answers = append(answers, packet.Connack{}.Encode(packet.V5)...)
		case packet.TypeSubscribe:
			answers = append(answers, packet.Frame(packet.TypeSuback, 0, body[:2], []byte{0, 1})...)
		case packet.TypeUnsubscribe:
			answers = append(answers, packet.Frame(packet.TypeUnsuback, 0, body[:2], []byte{0, 0})...)
		case packet.TypePingreq:
			answers = append(answers, pingResponse...)
		}
	}
	return answers
}

type memoryListener struct {
	arrived chan net.Conn
	closed  context.Context
	close   func()
}

func newMemoryListener() *memoryListener {
	closed, cancel := context.WithCancel(context.Background())
	return &memoryListener{arrived: make(chan net.Conn), closed: closed, close: cancel}
}

func (l *memoryListener) dial() net.Conn {
	near := &memoryConn{}
	near.peer = &memoryConn{peer: near}
	l.arrived <- near.peer
	return near
}

func (l *memoryListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.arrived:
		return conn, nil
	case <-l.closed.Done():
		return nil, net.ErrClosed
	}
}

func (l *memoryListener) Close() error   { l.close(); return nil }
func (l *memoryListener) Addr() net.Addr { return memoryAddress }
