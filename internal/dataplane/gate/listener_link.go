package gate

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/drover-iot/drover/internal/dataplane/tasks"
	"github.com/drover-iot/drover/internal/mqtt/packet"
)

const (
	// writeTimeout ends a connection whose peer has stopped reading.
	writeTimeout = time.Minute
	// stallTimeout ends one that stops in the middle of a packet for which it holds memory.
	stallTimeout = 30 * time.Second
)

// link is one side of a session. One goroutine reads it, and any may write.
// Packets leave in the order in which they were given.
type link struct {
	conn   net.Conn
	reader *readBuffers // nil while parked

	// stopped ends reading, but not writing.
	stopped context.Context
	// idleTimeout, if not zero, limits the wait for the next byte.
	idleTimeout time.Duration
	// deadline, if not zero, is for a packet that has begun. stallTimeout then applies instead.
	deadline time.Time

	// unread is what readBytes has yet to take of the latest packet. torn means that the next packet's start is lost.
	unread int
	torn   bool
	// broken means that a write has failed.
	broken atomic.Bool

	// queued is how long a link to Mosquitto waited behind others to be dialled.
	queued time.Duration

	parking parking

	wire sync.Mutex // held while writing

	mu       sync.Mutex
	posted   []byte
	flushing bool
	onSent   []func()
}

func newLink(stopped context.Context, conn net.Conn) *link {
	l := &link{conn: conn, stopped: stopped}
	l.borrowBuffers()
	return l
}

// interrupt wakes a read. Call it after stopped has ended.
func (l *link) interrupt() { _ = l.conn.SetReadDeadline(time.Unix(1, 0)) }

func (l *link) close() { _ = l.conn.Close() }

type timedReader struct{ *link }

func (r timedReader) Read(p []byte) (int, error) {
	deadline := r.deadline
	switch {
	case r.parking.looking && r.idleTimeout > 0:
		deadline = r.parking.idleSince.Add(r.idleTimeout)
	case deadline.IsZero() && r.idleTimeout > 0:
		deadline = time.Now().Add(r.idleTimeout)
	case !deadline.IsZero() && time.Until(deadline) > stallTimeout:
		deadline = time.Now().Add(stallTimeout)
	}
	_ = r.conn.SetReadDeadline(deadline) // the read fails too if this does
	// Checked second, so that an interrupt is either seen here or outlasts the line above.
	if err := r.stopped.Err(); err != nil {
		return 0, err
	}
	return r.conn.Read(p)
}

func (l *link) readHeader() (packet.Header, error) {
	if err := l.awaitPacket(); err != nil {
		return packet.Header{}, err
	}
	if _, err := l.reader.Peek(2); err != nil {
		return packet.Header{}, err
	}
	header, err := packet.ReadHeader(l.reader)
	l.unread, l.torn = header.Length, err != nil
	return header, err
}

func (l *link) readBytes(n int) ([]byte, error) {
	data := make([]byte, n)
	read, err := io.ReadFull(l.reader, data)
	l.unread -= read
	return data, err
}

// post sends a packet without waiting. If onSent is not nil, it runs once the
// packet has been written or has failed.
func (l *link) post(packet []byte, onSent func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.posted = append(l.posted, packet...)
	if onSent != nil {
		l.onSent = append(l.onSent, onSent)
	}
	if !l.flushing {
		l.flushing = true
		tasks.Go(func() { _ = l.send(nil) }) // a failure ends the connection, which its reader reports
	}
}

// backlog is the number of posted bytes that wait for the wire.
func (l *link) backlog() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.posted)
}

// send writes what was posted, and then packet, which may be empty.
func (l *link) send(packet []byte) error {
	l.wire.Lock()
	defer l.wire.Unlock()
	l.mu.Lock()
	posted, onSent := l.posted, l.onSent
	l.posted, l.onSent, l.flushing = nil, nil, false
	l.mu.Unlock()

	if len(posted) > 0 {
		packet = append(posted, packet...)
	}
	_, err := timedWriter{l.conn}.Write(packet)
	if err != nil {
		l.broken.Store(true)
	}
	for _, done := range onSent {
		done()
	}
	if err != nil {
		// Part of a packet may have left, so nothing more can follow it. If the other side
		// has gone nothing will, and what it sent before it went can still be read.
		if !errors.Is(err, syscall.EPIPE) && !errors.Is(err, syscall.ECONNRESET) {
			l.close()
		}
	}
	return err
}

type timedWriter struct{ conn net.Conn }

// Write gives each piece its own time, so that a slow peer with much to read is not taken for a dead one.
func (w timedWriter) Write(p []byte) (written int, err error) {
	const piece = 32 << 10
	for n := 0; written < len(p) && err == nil; written += n {
		_ = w.conn.SetWriteDeadline(time.Now().Add(writeTimeout)) // the write fails too if this does
		n, err = w.conn.Write(p[written:min(len(p), written+piece)])
	}
	return written, err
}

// closeWrite tells the other side that nothing more will come.
func (l *link) closeWrite() error {
	if conn, ok := l.conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return errors.ErrUnsupported
}

// skipRest passes over what is left of the latest packet.
func (l *link) skipRest() error {
	n, err := l.reader.Discard(l.unread)
	l.unread -= n
	return err
}
