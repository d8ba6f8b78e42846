package admission

import (
	"container/list"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// maxSilent peers may be waiting to send a ClientHello. One more closes the oldest.
const maxSilent = 4096

// processorWait is the longest that an admitted peer waits for a processor. It is reached
// only when the rate is above what the machine can do. A refusal costs a paced device a
// whole period, so it is as long as a device's usual 10 s timeout allows.
const processorWait = 4 * time.Second

// handshakeConn is a connection that gives up its processor whenever it waits for the network.
type handshakeConn struct {
	net.Conn
	processors   processors
	arrivals     Arrivals
	sentHello    bool
	overflowed   bool
	computing    bool
	shortRecords bool
	place        *list.Element // guarded by silentPeers.mu
	// peeked was read to tell TLS from a knock, and is read again.
	peeked []byte
	// queued is how long the handshake has waited for a processor.
	queued time.Duration
	// resumed is when it last got one.
	resumed time.Time
}

func (a *handshakeConn) Read(p []byte) (int, error) {
	if a.peeked != nil && len(p) > 0 {
		p[0], a.peeked = a.peeked[0], nil
		return 1, nil
	}
	if a.computing {
		a.release()
		defer a.resume()
	}
	return a.arrivals.readFrom(a.Conn, p)
}

func (a *handshakeConn) Write(p []byte) (int, error) {
	if a.computing {
		a.release()
		defer a.resume()
	}
	return a.Conn.Write(p)
}

func (a *handshakeConn) startComputing() bool {
	start := time.Now()
	a.computing = a.processors.begin(processorWait)
	a.resumed = time.Now()
	a.queued += a.resumed.Sub(start)
	return a.computing
}

func (a *handshakeConn) resume() {
	start := time.Now()
	a.processors.resume()
	a.resumed = time.Now()
	a.queued += a.resumed.Sub(start)
}

func (a *handshakeConn) release() {
	a.processors.worked.Add(int64(time.Since(a.resumed)))
	a.processors.release()
}

func (a *handshakeConn) stopComputing() {
	if a.computing {
		a.computing = false
		a.release()
	}
}

// processors bounds the handshakes that compute at once, so that connected
// devices still get to run. Handshakes under way go before new ones.
type processors struct {
	busy chan struct{}
	// newcomer is held by the one new handshake that may queue for a processor.
	newcomer chan struct{}
	// worked is the time for which they have been held.
	worked *atomic.Int64
}

func newProcessors() processors {
	return processors{busy: make(chan struct{}, max(1, runtime.GOMAXPROCS(0)-1)), newcomer: make(chan struct{}, 1), worked: new(atomic.Int64)}
}

func (p processors) begin(patience time.Duration) bool {
	select {
	case p.newcomer <- struct{}{}:
		p.resume()
		<-p.newcomer
		return true
	case <-time.After(patience):
		return false
	}
}

func (p processors) resume()  { p.busy <- struct{}{} }
func (p processors) release() { <-p.busy }

// silentPeers holds the peers that have not yet sent a ClientHello, oldest first.
type silentPeers struct {
	mu    sync.Mutex
	peers list.List
}

func (l *silentPeers) add(a *handshakeConn) {
	l.mu.Lock()
	a.place = l.peers.PushBack(a.arrivals.Conn)
	crowded := l.peers.Len() > maxSilent
	l.mu.Unlock()
	if crowded {
		l.evict()
	}
}

func (l *silentPeers) remove(a *handshakeConn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if a.place != nil {
		l.peers.Remove(a.place) // does nothing after an eviction
		a.place = nil
	}
}

// evict closes the peer that has been silent longest, if there is one.
func (l *silentPeers) evict() bool {
	l.mu.Lock()
	oldest := l.peers.Front()
	if oldest != nil {
		l.peers.Remove(oldest)
	}
	l.mu.Unlock()
	if oldest != nil {
		_ = oldest.Value.(net.Conn).Close()
	}
	return oldest != nil
}
