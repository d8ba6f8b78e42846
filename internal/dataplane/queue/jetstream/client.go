// Package jetstream is the managed queue: a NATS JetStream work queue.
package jetstream

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	js "github.com/nats-io/nats.go/jetstream"

	"github.com/drover-iot/drover/internal/dataplane/queue"
	"github.com/drover-iot/drover/internal/dataplane/queue/managed/streams"
	"github.com/drover-iot/drover/internal/dataplane/settings"
)

const (
	streamName = streams.Ingest
	subject    = streams.IngestSubject

	// nearlyFull is the room, per byte of the limit, below which Inspect calls the queue full.
	nearlyFull = 0.02

	requestTimeout = 5 * time.Second
)

var errOutOfRoom = fmt.Errorf("%w: its volumes are out of room", queue.ErrFull)

// Client is both sides of the queue. It connects, and reconnects, in the background.
type Client struct {
	conn     *nats.Conn
	api      js.JetStream
	settings func() settings.JetStream
	notices  notices

	mu       sync.Mutex
	consumer js.Consumer

	// receiving gives one caller a run of records, instead of every other one. Records that are freed
	// out of order make the server rewrite their file, and a device's ids stay in one range. It guards the rest.
	receiving sync.Mutex
	lastAt    time.Time
	lastCount int
}

// Connect returns a connection to the managed queue's servers, which need not be there yet.
func Connect(url string, password func() string, options ...nats.Option) (*nats.Conn, error) {
	return nats.Connect(url, append(options,
		nats.TokenHandler(password),
		nats.RetryOnFailedConnect(true),
		nats.MaxReconnects(-1),
		nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(250*time.Millisecond),
		// Callers retry by themselves; a buffer would only hold second copies.
		nats.ReconnectBufSize(-1),
		// A node that vanishes closes no socket.
		nats.PingInterval(5*time.Second),
		nats.FlusherTimeout(requestTimeout),
		// The default handler prints; Inspect reports these errors instead.
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}),
	)...)
}

// Open starts a client. It calls current and password again as it runs, so both may change.
func Open(current func() settings.JetStream, password func() string) (*Client, error) {
	conn, err := Connect(current().URL, password, Secure(current))
	if err != nil {
		return nil, fmt.Errorf("connect to the queue: %w", err)
	}
	c := &Client{conn: conn, settings: current}
	if c.api, err = js.New(conn); err == nil {
		_, err = conn.Subscribe(streams.NoticeSubject, c.notices.receive)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return c, nil
}

// Close ends the connection.
func (c *Client) Close() { c.conn.Close() }

// rooms hold a record until the connection has copied it. New ones would be a third of a gate's garbage.
var rooms = sync.Pool{New: func() any { return new([]byte) }}

// Store puts the messages in as few records as it can, which is usually one.
func (c *Client) Store(ctx context.Context, messages []queue.Message) error {
	room := rooms.Get().(*[]byte)
	defer rooms.Put(room)
	for {
		packed, rest := nextRecord((*room)[:0], messages)
		*room = packed.Data
		if err := c.publish(ctx, packed); err != nil || len(rest) == 0 {
			return err
		}
		messages = rest
	}
}

func (c *Client) publish(ctx context.Context, packed *nats.Msg) error {
	if err := c.connected(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, err := c.api.PublishMsg(ctx, packed, js.WithRetryAttempts(0))
	if errors.Is(err, js.ErrNoStreamResponse) {
		if c.notices.full() {
			return errOutOfRoom
		}
		if _, missing := c.ensureStream(ctx); missing != nil {
			return missing
		}
		_, err = c.api.PublishMsg(ctx, packed)
	}
	var refusal *js.APIError
	if errors.As(err, &refusal) && refusal.Description == "maximum bytes exceeded" {
		return queue.ErrFull
	}
	return err
}

// Inspect also brings the stream in line with the settings.
func (c *Client) Inspect(ctx context.Context) (queue.Backlog, error) {
	if err := c.connected(); err != nil {
		return queue.Backlog{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	info, err := c.ensureStream(ctx)
	if err != nil {
		return queue.Backlog{}, err
	}
	backlog := queue.Backlog{Bytes: int64(info.State.Bytes), LimitBytes: info.Config.MaxBytes, Losses: c.notices.losses()}
	if info.State.Msgs > 0 {
		backlog.Oldest = info.State.FirstTime
	}
	switch {
	case info.Cluster != nil && info.Config.Replicas > 1 && info.Cluster.Leader == "":
		return backlog, errors.New("the queue's replicas have no leader")
	case float64(backlog.Bytes) > float64(info.Config.MaxBytes)*(1-nearlyFull):
		return backlog, queue.ErrFull
	case c.notices.full():
		return backlog, errOutOfRoom
	}
	return backlog, nil
}

func (c *Client) connected() error {
	if c.conn.IsConnected() {
		return nil
	}
	if cause := c.conn.LastError(); cause != nil {
		return fmt.Errorf("cannot reach the queue at %s: %w", c.settings().URL, cause)
	}
	return fmt.Errorf("cannot reach the queue at %s", c.settings().URL)
}

// streamLimit is how much of a volume holds messages. A tenth is for commands. Another tenth, and
// at least overhead, is for the replication log and for blocks that are partly freed.
func streamLimit(volume int64) int64 {
	const overhead = 40 << 20
	return max(volume/4, volume-volume/10-max(volume/10, overhead))
}

func (c *Client) ensureStream(ctx context.Context) (*js.StreamInfo, error) {
	current := c.settings()
	want := streams.Config(streamName, current.Replicas, streamLimit(current.VolumeBytes))
	stream, err := c.api.Stream(ctx, streamName)
	if errors.Is(err, js.ErrStreamNotFound) {
		stream, err = c.api.CreateStream(ctx, want)
	}
	// Volumes only grow, and a pod with older settings must not undo that.
	if err == nil && stream.CachedInfo().Config.MaxBytes < want.MaxBytes {
		want.Replicas = stream.CachedInfo().Config.Replicas // the servers decide that
		stream, err = c.api.UpdateStream(ctx, want)
	}
	if err != nil {
		return nil, fmt.Errorf("open the queue's stream: %w", err)
	}
	return stream.CachedInfo(), nil
}
