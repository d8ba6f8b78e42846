// Package admission bounds the rate of TLS handshakes before they cost any cryptography.
package admission

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/pires/go-proxyproto"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/drover-iot/drover/internal/dataplane/tasks"
	"github.com/drover-iot/drover/internal/policy/pacer"
)

const (
	// helloTimeout is how long a peer has to send its ClientHello.
	helloTimeout = 10 * time.Second
	// handshakeTimeout allows for a microcontroller that takes seconds to sign.
	handshakeTimeout = 30 * time.Second
	// tcpKeepAlive stays under the idle limits of cloud load balancers.
	tcpKeepAlive = 2 * time.Minute

	acceptRetry = 50 * time.Millisecond
)

var (
	// ErrBusy means that a peer was turned away to keep to the rate.
	ErrBusy = errors.New("over the admission rate")
	// errNoHello means that a peer never began a TLS handshake, as a port probe does not.
	errNoHello = errors.New("no TLS ClientHello")
)

// Policy is what a Listener does at one moment.
type Policy struct {
	ConnectsPerSecond float64
	// DeviceBurst, if above the usual, is how often one device may connect in a row.
	DeviceBurst int
	// Busy, if not nil, is called for each peer that is closed to keep to the rate.
	Busy func()
	// OverflowPerSecond more peers, who would be closed unanswered, get a handshake and are marked Overflowed.
	OverflowPerSecond float64
	TLS               *tls.Config
	// HandshakeTimeout, if not zero, replaces the usual one.
	HandshakeTimeout time.Duration
	// ProxyProtocol requires a PROXY header, of version 1 or 2, before the ClientHello.
	ProxyProtocol bool
	// AuthorityEnds is when the last of the devices' authorities expires. It is only reported.
	AuthorityEnds time.Time
}

// Listener turns TCP connections into TLS ones at a bounded rate. A peer takes a turn
// only once its whole ClientHello is in, and holds a processor only while its
// handshake computes, so silent and slow peers take neither from the others.
type Listener struct {
	policy     func() Policy
	base       *tls.Config
	opened     time.Time
	silent     silentPeers
	processors processors
	devices    Pacers
	admissions prometheus.Counter
	refusals   refusals
	limited    *limited
	registry   prometheus.Registerer
	// horizon and knocks are nil unless the Listener gives turns.
	horizon func() (time.Duration, bool)
	knocks  *prometheus.CounterVec

	mu              sync.Mutex
	pacer, overflow pacer.Pacer
	book            pacer.Book
	meter           pacer.Meter
}

// NewListener returns a Listener that calls policy for each arrival.
func NewListener(policy func() Policy, registry prometheus.Registerer) *Listener {
	l := &Listener{policy: policy, opened: time.Now(), processors: newProcessors(), refusals: newRefusals(registry), limited: newLimited(registry)}
	l.registry = registry
	l.register()
	// crypto/tls calls this after it has parsed the ClientHello and before any cryptography.
	l.base = &tls.Config{GetConfigForClient: l.admit}
	return l
}

// Beside returns a Listener with a rate and processors of its own, which counts its refusals with l's.
func (l *Listener) Beside(policy func() Policy) *Listener {
	other := NewListener(policy, nil)
	other.refusals, other.limited = l.refusals, l.limited
	return other
}

// Listen opens a port for Serve.
func Listen(ctx context.Context, address string) (net.Listener, error) {
	// Keep-alive takes four system calls, which only peers that are admitted get.
	config := net.ListenConfig{KeepAlive: -1}
	return config.Listen(ctx, "tcp", address)
}

// Serve calls admitted for each peer that finishes its handshake, until inner is closed.
func (l *Listener) Serve(inner net.Listener, admitted func(*tls.Conn)) {
	for {
		conn, err := inner.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			// Out of file descriptors, most likely: a silent peer can spare one.
			l.Refused(ReasonUnavailable, "", inner.Addr().String(), err)
			if !l.silent.evict() {
				time.Sleep(acceptRetry)
			}
			continue
		}
		a := &handshakeConn{arrivals: Arrivals{Conn: conn}, processors: l.processors}
		a.Conn = &a.arrivals
		if l.policy().ProxyProtocol {
			a.Conn = proxyproto.NewConn(a.Conn, proxyproto.WithPolicy(proxyproto.REQUIRE))
		}
		l.silent.add(a)
		tasks.Go(func() {
			secured, err := l.handshake(a)
			if errors.Is(err, errKnocked) {
				return
			}
			if err != nil {
				l.refusedHandshake(a.RemoteAddr(), err)
				return
			}
			l.admissions.Inc()
			if socket, ok := conn.(*net.TCPConn); ok {
				_ = socket.SetKeepAliveConfig(net.KeepAliveConfig{Enable: true, Idle: tcpKeepAlive}) // it fails only if the peer has gone
			}
			admitted(secured)
		})
	}
}

// Overflowed reports whether a connection was let in only to be told to come back later.
func Overflowed(conn net.Conn) bool { return beneath(conn).overflowed }

// beneath finds what the handshake learnt of a connection that was admitted.
func beneath(conn net.Conn) *handshakeConn {
	return conn.(interface{ NetConn() net.Conn }).NetConn().(*handshakeConn)
}

func (l *Listener) handshake(a *handshakeConn) (*tls.Conn, error) {
	_ = a.SetDeadline(time.Now().Add(helloTimeout)) // the handshake fails too if this does
	var conn *tls.Conn
	var err error
	if l.horizon != nil {
		err = l.answerKnock(a)
	}
	if err == nil {
		conn = tls.Server(a, l.base)
		err = conn.Handshake()
	}
	a.stopComputing()
	l.silent.remove(a)
	if err != nil {
		_ = a.Close()
		if !a.sentHello {
			return nil, errors.Join(errNoHello, err)
		}
		if !errors.Is(err, ErrBusy) {
			l.mu.Lock()
			l.meter.Failed()
			l.mu.Unlock()
		}
		return nil, err
	}
	return conn, a.SetDeadline(time.Time{})
}

func (l *Listener) admit(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	a := hello.Conn.(*handshakeConn)
	a.sentHello, a.shortRecords = true, asksForShortRecords(hello)
	l.silent.remove(a)
	policy := l.policy()

	l.mu.Lock()
	now := time.Since(l.opened)
	rate := l.meter.Rate(now, policy.ConnectsPerSecond)
	l.book.Arrived(now, rate)
	wait, ok := l.pacer.Reserve(now, pacer.ServerLimit(rate))
	if !ok && policy.OverflowPerSecond > 0 {
		a.overflowed = true
		wait, ok = l.overflow.Reserve(now, pacer.Limit{PerSecond: policy.OverflowPerSecond, Burst: time.Second})
	}
	l.mu.Unlock()
	if ok {
		time.Sleep(wait)
		ok = a.startComputing()
	}
	if !ok {
		// Closing first keeps crypto/tls from sending an alert, which a device could take as a verdict on its certificate.
		_ = a.Close()
		if policy.Busy != nil {
			policy.Busy()
		}
		return nil, ErrBusy
	}
	return policy.TLS, a.SetDeadline(time.Now().Add(cmp.Or(policy.HandshakeTimeout, handshakeTimeout)))
}
