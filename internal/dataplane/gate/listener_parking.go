package gate

import (
	"bufio"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/drover-iot/drover/internal/dataplane/gate/socket"
	"github.com/drover-iot/drover/internal/dataplane/gate/tlsmemory"
)

// A link's reader is an ordinary blocking loop, which gives up its goroutine and its buffers whenever
// the link is idle. It parks only between packets, and only when a read has found the socket empty.
// That proves that TLS and WebSocket hold nothing to read, so the socket alone says when there is more.

// errParked means that another goroutine will read on, and may have begun. The caller must only return.
var errParked = errors.New("the link is parked")

// readBuffers are what a link holds while it has a reader.
type readBuffers struct {
	*bufio.Reader
	records tlsmemory.Buffer
}

var spareBuffers = sync.Pool{New: func() any { return &readBuffers{Reader: bufio.NewReaderSize(nil, 1<<10)} }}

// parking belongs to a link's reader.
type parking struct {
	// socket is nil for a link that does not park, and tls for one to Mosquitto.
	socket socket.Parker
	tls    *tls.Conn
	resume func()
	// looking is true during a read that does not wait. idleSince is when the first such read since the last packet began.
	looking   bool
	idleSince time.Time
}

// parkWhenIdle has readHeader return errParked, and read called when there is reason to read again.
func (l *link) parkWhenIdle(conn net.Conn, secured *tls.Conn, read func()) {
	if parker, ok := conn.(socket.Parker); ok {
		l.parking = parking{socket: parker, tls: secured, resume: func() {
			l.borrowBuffers()
			read()
		}}
	}
}

// stayAwake is for a reader that has left its loop.
func (l *link) stayAwake() { l.parking.socket = nil }

// awaitPacket parks the link, unless a packet has begun or it cannot.
func (l *link) awaitPacket() error {
	p := &l.parking
	if p.socket == nil || l.reader.Buffered() > 0 {
		return nil
	}
	if p.idleSince.IsZero() {
		p.idleSince = time.Now()
	}
	p.looking = true
	p.socket.SetWait(false)
	_, err := l.reader.Peek(1)
	p.socket.SetWait(true)
	p.looking = false
	if !errors.Is(err, socket.ErrEmpty) {
		p.idleSince = time.Time{}
		return err
	}
	l.returnBuffers()
	p.socket.Park(p.resume)
	return errParked
}

func (l *link) borrowBuffers() {
	l.reader = spareBuffers.Get().(*readBuffers)
	l.reader.Reset(timedReader{l})
	if l.parking.tls != nil {
		l.reader.records.LendTo(l.parking.tls)
	}
}

func (l *link) returnBuffers() {
	if l.parking.tls != nil {
		l.reader.records.TakeFrom(l.parking.tls)
	}
	l.reader.Reset(nil)
	spareBuffers.Put(l.reader)
	l.reader = nil
}
