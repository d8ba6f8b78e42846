// Package rabbitmq is a RabbitMQ quorum queue as the queue.
package rabbitmq

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/singleflight"

	"github.com/drover-iot/drover/internal/dataplane/queue"
	"github.com/drover-iot/drover/internal/dataplane/settings"
	"github.com/drover-iot/drover/internal/pause"
)

const (
	dialTimeout = 5 * time.Second
	// requestTimeout gives up a connection that answers heartbeats and nothing else.
	requestTimeout = 30 * time.Second
	heartbeat      = 10 * time.Second
)

// Client is one side of a queue. After any failure it starts again with a new connection.
type Client struct {
	settings settings.RabbitMQ
	options  queue.Options
	calls    singleflight.Group
	storing  sync.Mutex
	// receiving gives one caller a run of messages, instead of every other one.
	receiving sync.Mutex
	// fetched is the set of *fetched that are neither committed nor published again.
	fetched sync.Map

	current atomic.Pointer[session]
	closed  atomic.Bool
}

// session is one connection, and what was learnt when it was made.
type session struct {
	conn    *amqp.Connection
	socket  *corkedConn
	blocked atomic.Pointer[string]
	verdict
	// judged is when the queue was last declared. After connecting, only Inspect touches it.
	judged time.Time

	// knownLimit is 0 until bodyLimit has asked.
	knownLimit atomic.Int64
	// Only Store touches publisher, and only Receive the rest.
	publisher  *publisher
	deliveries <-chan amqp.Delivery
	acks       *acknowledger
	lastAt     time.Time
	fetchers   []*amqp.Channel
}

// Open prepares a client, without connecting.
func Open(s settings.RabbitMQ, o queue.Options) (*Client, error) {
	if _, err := amqp.ParseURI(s.URL); err != nil {
		return nil, fmt.Errorf("the RabbitMQ URL: %w", err)
	}
	return &Client{settings: s, options: o}, nil
}

// Close ends the connection, and RabbitMQ takes back what is not committed.
func (c *Client) Close() {
	c.closed.Store(true)
	s := c.current.Load()
	if s == nil {
		return
	}
	if s.mayNotRedeliver {
		c.receiving.Lock() // a fetch under way has messages too
		defer c.receiving.Unlock()
	}
	c.returnFetched()
	s.close()
}

// close sends the last acknowledgements, if it can.
func (s *session) close() { _ = s.conn.CloseDeadline(time.Now().Add(time.Second)) }

// drop ends every call that waits on the connection. The library's own calls take no deadline.
func (s *session) drop() { _ = s.socket.Close() }

// shared runs f once for all callers who ask meanwhile. A caller may leave before it ends.
func shared[T any](ctx context.Context, c *Client, key string, f func() (T, error)) (T, error) {
	select {
	case result := <-c.calls.DoChan(key, func() (any, error) { return f() }):
		return result.Val.(T), result.Err
	case <-ctx.Done():
		var none T
		return none, fmt.Errorf("cannot reach RabbitMQ at %s: no answer in time", c.settings.URL)
	}
}

func (c *Client) session(ctx context.Context) (*session, error) {
	if s := c.current.Load(); s != nil && !s.conn.IsClosed() {
		return s, s.blockage()
	}
	return shared(ctx, c, "connect", func() (*session, error) {
		if s := c.current.Load(); s != nil && !s.conn.IsClosed() {
			return s, nil
		}
		s, err := c.connect()
		if err != nil {
			return nil, err
		}
		c.current.Store(s)
		if c.closed.Load() {
			s.drop()
			return nil, amqp.ErrClosed
		}
		return s, nil
	})
}

func (c *Client) connect() (*session, error) {
	s, err := c.dial()
	if err != nil {
		return nil, err
	}
	defer time.AfterFunc(requestTimeout, s.drop).Stop()
	go s.watchBlocking(s.conn.NotifyBlocked(make(chan amqp.Blocking, 1)))
	s.judged = time.Now()
	s.verdict, err = c.declare(s)
	if err == nil && c.options.Side == queue.Producing {
		err = s.unfit
	}
	if err != nil {
		s.drop()
		return nil, err
	}
	return s, nil
}

func (c *Client) dial() (*session, error) {
	s := &session{}
	config := amqp.Config{
		Heartbeat:       heartbeat,
		TLSClientConfig: c.options.TLS.Clone(),
		Properties:      amqp.Table{"connection_name": "drover"},
		SASL:            []amqp.Authentication{&amqp.ExternalAuth{}},
		Dial: func(network, address string) (net.Conn, error) {
			conn, err := amqp.DefaultDial(dialTimeout)(network, address)
			if err != nil {
				return nil, err
			}
			s.socket = newCorkedConn(conn)
			return s.socket, nil
		},
	}
	if c.options.Username != "" {
		config.SASL = []amqp.Authentication{&amqp.PlainAuth{Username: c.options.Username, Password: c.options.Password}}
	}
	var err error
	s.conn, err = amqp.DialConfig(c.settings.URL, config)
	if err != nil {
		if s.socket != nil {
			s.drop()
		}
		if refusal(err, amqp.AccessRefused) != nil {
			return nil, fmt.Errorf("the RabbitMQ at %s refuses the credentials: %w", c.settings.URL, err)
		}
		return nil, c.explain(err)
	}
	return s, nil
}

func (s *session) watchBlocking(events <-chan amqp.Blocking) {
	for event := range events {
		if event.Active {
			s.blocked.Store(&event.Reason)
		} else {
			s.blocked.Store(nil)
		}
	}
}

// blockage fails while the server, short of memory or disk, reads nothing from the connection.
func (s *session) blockage() error {
	if reason := s.blocked.Load(); reason != nil {
		return fmt.Errorf("%w: RabbitMQ blocks publishers: %s", queue.ErrFull, *reason)
	}
	return nil
}

// onChannel gives f a channel of its own, because a refusal closes the channel.
func (s *session) onChannel(f func(*amqp.Channel) error) error {
	channel, err := s.conn.Channel()
	if err != nil {
		return err
	}
	defer channel.Close()
	return f(channel)
}

// refusal returns err if it is the server's answer with that code, and otherwise nil.
func refusal(err error, code int) *amqp.Error {
	if answer, ok := errors.AsType[*amqp.Error](err); ok && answer.Code == code {
		return answer
	}
	return nil
}

func (c *Client) explain(err error) error {
	if answer, ok := errors.AsType[*amqp.Error](err); ok && answer.Server {
		return fmt.Errorf("the RabbitMQ queue %s: %s", c.settings.Queue, answer.Reason)
	}
	return fmt.Errorf("cannot reach RabbitMQ at %s: %w", c.settings.URL, err)
}

// dropUnlessBlocked bounds a call, until stop is called. A blocked connection is
// left to wait: a new one would be blocked too, and would only send more copies.
func (s *session) dropUnlessBlocked() (stop func()) {
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		for pause.For(ctx, requestTimeout) {
			if s.blockage() == nil {
				s.drop()
				return
			}
		}
	}()
	return stop
}
