package admission

import (
	"crypto/tls"
	"net"
	"sync/atomic"
)

// Arrivals tells how far a connection's bytes have come, so that a reader can know that
// a packet had arrived before something was sent. Positions count bytes beneath TLS.
type Arrivals struct {
	// Conn is the socket, beneath TLS and any PROXY header. The connection's owner may replace it before using it.
	net.Conn

	read, mark atomic.Int64
}

// ArrivalsOf returns those of a connection that was admitted.
func ArrivalsOf(conn *tls.Conn) *Arrivals { return &beneath(conn).arrivals }

// Position is how far the connection has been read.
func (a *Arrivals) Position() int64 { return a.read.Load() }

// Mark returns a position up to which every byte has arrived, read or not.
func (a *Arrivals) Mark() int64 {
	// In this order, a read in between makes the sum too low, and never too high.
	read := a.read.Load()
	arrived := read
	if socket, ok := a.Conn.(interface{ Unread() int64 }); ok {
		arrived += socket.Unread()
	}
	if a.mark.Load() <= read {
		a.mark.Store(arrived)
	}
	return arrived
}

// readFrom stops at the mark, or TLS would read ahead and carry the position past it too soon.
func (a *Arrivals) readFrom(conn net.Conn, p []byte) (int, error) {
	if left := a.mark.Load() - a.read.Load(); left > 0 && left < int64(len(p)) {
		p = p[:left]
	}
	n, err := conn.Read(p)
	a.read.Add(int64(n))
	return n, err
}
