package admission

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/drover-iot/drover/internal/auth/pki"
	"github.com/drover-iot/drover/test/must"
)

func TestDevicePacersForgetQuietDevices(t *testing.T) {
	var d Pacers
	limit := deviceLimit(Policy{ConnectsPerSecond: 100})
	for i := range deviceBurst + 2 {
		if wait, _ := d.Reserve("flapper", 0, limit); (wait > 0) != (i > deviceBurst) {
			t.Errorf("connection %d waits %v", i, wait)
		}
	}
	if wait, _ := d.Reserve("calm", time.Minute, limit); wait > 0 || len(d.pacers) != 1 {
		t.Errorf("wait %v, and %d devices remembered", wait, len(d.pacers))
	}
}

type testListener struct {
	*Listener
	t        *testing.T
	address  string
	client   *tls.Config
	admitted chan *tls.Conn
}

// oneTurn is a rate at which a test sees a single admission.
const oneTurn = 0.001

func open(t *testing.T, policy Policy, prepare ...func(*Listener)) *testListener {
	authority, err := pki.NewAuthority("test", time.Now())
	must.NoError(t, err)
	pair, err := authority.IssueServer([]string{"server"}, time.Now())
	must.NoError(t, err)
	certificate, err := tls.X509KeyPair(pair.Cert, pair.Key)
	must.NoError(t, err)
	policy.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	listener, err := Listen(t.Context(), "127.0.0.1:0")
	must.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	d := &testListener{
		Listener: NewListener(func() Policy { return policy }, nil), t: t, address: listener.Addr().String(),
		client: &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "server"}, admitted: make(chan *tls.Conn, 100),
	}
	d.client.RootCAs.AppendCertsFromPEM(authority.Cert)
	for _, step := range prepare {
		step(d.Listener)
	}
	go d.Serve(listener, func(conn *tls.Conn) { d.admitted <- conn })
	return d
}

func (d *testListener) dial() net.Conn {
	conn, err := net.Dial("tcp", d.address)
	must.NoError(d.t, err)
	d.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (d *testListener) handshake() error { return tls.Client(d.dial(), d.client).Handshake() }

// deaf sends its ClientHello, and never hears the answer.
type deaf struct {
	net.Conn
	answered chan<- error
}

func (c deaf) Read([]byte) (int, error) {
	_, err := c.Conn.Read(make([]byte, 1))
	c.answered <- err
	return 0, io.EOF
}

func (c deaf) Write(p []byte) (int, error) {
	const handshakeRecord = 22
	if p[0] != handshakeRecord {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func TestPeersWithoutAHelloTakeNoTurn(t *testing.T) {
	d := open(t, Policy{ConnectsPerSecond: oneTurn})
	for _, sent := range []string{"", "GET / HTTP/1.1\r\n\r\n", "\x16", "\x16\x03\x01\x02\x00\x01\x00\x01"} {
		for hangUp := range 2 {
			conn := d.dial()
			_, err := io.WriteString(conn, sent)
			must.NoError(t, err)
			if hangUp == 1 {
				must.NoError(t, conn.Close())
			}
		}
	}
	must.NoError(t, d.handshake())
	if err := d.handshake(); err == nil || strings.Contains(err.Error(), "remote error") {
		t.Errorf("past the rate, got %v; want a close with no alert", err)
	}
}

func TestStalledHandshakesHoldNoProcessor(t *testing.T) {
	d := open(t, Policy{ConnectsPerSecond: 1000})
	answered := make(chan error, 1)
	for range 4 * cap(d.processors.busy) {
		_ = tls.Client(deaf{d.dial(), answered}, d.client).Handshake()
		must.NoError(t, <-answered)
	}
	must.NoError(t, d.handshake())
}

func TestOverflowIsMarkedAndBounded(t *testing.T) {
	d := open(t, Policy{ConnectsPerSecond: oneTurn, OverflowPerSecond: oneTurn})
	for _, want := range []bool{false, true} {
		must.NoError(t, d.handshake())
		if got := Overflowed(<-d.admitted); got != want {
			t.Errorf("overflowed is %v", got)
		}
	}
	if d.handshake() == nil {
		t.Error("a third peer got a handshake")
	}
}

func TestFlappingDeviceGivesItsTurnBack(t *testing.T) {
	d := open(t, Policy{ConnectsPerSecond: oneTurn})
	must.NoError(t, d.handshake())
	for range deviceBurst + 2 {
		must.NoError(t, d.Identified("flapper"))
	}
	must.NoError(t, d.handshake())
}

func TestTheLongestSilentPeerIsClosedFirst(t *testing.T) {
	var l silentPeers
	var peers []net.Conn
	for range maxSilent + 1 {
		ours, theirs := net.Pipe()
		l.add(&handshakeConn{arrivals: Arrivals{Conn: ours}})
		peers = append(peers, theirs)
	}
	if _, err := fmt.Fprint(peers[0], "late"); !errors.Is(err, io.ErrClosedPipe) || l.peers.Len() != maxSilent {
		t.Errorf("the oldest got %v, and %d are left", err, l.peers.Len())
	}
}
