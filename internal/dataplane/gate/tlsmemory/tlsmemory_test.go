package tlsmemory

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"testing"
	"time"

	"github.com/drover-iot/drover/internal/auth/pki"
	"github.com/drover-iot/drover/test/must"
)

// tap is a connection until it is cut. It then reads and writes a buffer, and never waits.
type tap struct {
	net.Conn
	cut   bool
	bytes bytes.Buffer
}

func (t *tap) Read(p []byte) (int, error) {
	switch {
	case !t.cut:
		return t.Conn.Read(p)
	case t.bytes.Len() == 0:
		return 0, os.ErrDeadlineExceeded
	}
	return t.bytes.Read(p)
}

func (t *tap) Write(p []byte) (int, error) {
	if t.cut {
		return t.bytes.Write(p)
	}
	return t.Conn.Write(p)
}

type pair struct {
	client, server *tls.Conn
	sent, arrived  *bytes.Buffer
}

func connect(t *testing.T, version uint16) pair {
	ca := must.Get(pki.NewAuthority("test", time.Now()))
	files := must.Get(ca.IssueDevice("a", time.Now(), time.Hour))
	config := &tls.Config{
		Certificates: []tls.Certificate{must.Get(tls.X509KeyPair(files.Cert, files.Key))}, MaxVersion: version,
		ClientAuth: tls.RequireAnyClientCert, InsecureSkipVerify: true, SessionTicketsDisabled: true,
	}
	var near, far tap
	near.Conn, far.Conn = net.Pipe()
	p := pair{client: tls.Client(&near, config), server: tls.Server(&far, config), sent: &near.bytes, arrived: &far.bytes}
	done := make(chan error)
	go func() { done <- p.client.Handshake() }()
	must.NoError(t, errors.Join(p.server.Handshake(), <-done))
	near.cut, far.cut = true, true
	return p
}

func TestThisVersionOfGoHasTheFields(t *testing.T) {
	p := connect(t, tls.VersionTLS13)
	chains := verifiedChains(p.server) // a stand-in is new each time
	if rawInput(p.server).Cap() == 0 || hand(p.server).Cap() == 0 || len(*peerCertificates(p.server)) == 0 || chains != verifiedChains(p.server) {
		t.Fatal("crypto/tls has changed, and the gate no longer frees all that it did")
	}
	ForgetHandshake(p.server)
	new(Buffer).TakeFrom(p.server)
	if rawInput(p.server).Cap()+hand(p.server).Cap()+len(p.server.ConnectionState().PeerCertificates) > 0 {
		t.Fatal("something was kept")
	}
}

func TestConnectionsThatShareABufferReadOnlyTheirOwnBytes(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	pairs := []pair{connect(t, tls.VersionTLS13), connect(t, tls.VersionTLS13), connect(t, tls.VersionTLS12)}
	want, got := make([][]byte, len(pairs)), make([][]byte, len(pairs))
	var shared Buffer
	// deliver stops anywhere, and so usually within a record.
	deliver := func(i, n int) {
		p := pairs[i]
		p.arrived.Write(p.sent.Next(n))
		shared.LendTo(p.server)
		read, err := io.ReadAll(p.server)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatal(err)
		}
		got[i] = append(got[i], read...)
		shared.TakeFrom(p.server)
	}
	for _, p := range pairs {
		ForgetHandshake(p.server)
	}
	for range 2000 {
		i, message := random.IntN(len(pairs)), make([]byte, 1<<random.IntN(15))
		_, _ = source.Read(message)
		must.Get(pairs[i].client.Write(message))
		want[i] = append(want[i], message...)
		deliver(i, 1<<random.IntN(17))
	}
	for i, p := range pairs {
		deliver(i, p.sent.Len())
		if !bytes.Equal(got[i], want[i]) || rawInput(p.server).Cap() > 0 {
			t.Errorf("connection %d read %d of %d bytes, and keeps a buffer of %d", i, len(got[i]), len(want[i]), rawInput(p.server).Cap())
		}
	}
}
