package socket

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/drover-iot/drover/test/must"
)

// onEachNetwork gives test an adopted socket, and an ordinary one at its other end.
func onEachNetwork(t *testing.T, test func(t *testing.T, ours *conn, theirs net.Conn)) {
	for network, address := range map[string]string{"tcp": "127.0.0.1:0", "unix": filepath.Join(must.Get(os.MkdirTemp("", "socket")), "s")} {
		t.Run(network, func(t *testing.T) {
			listener := must.Get(net.Listen(network, address))
			theirs := must.Get(net.Dial(network, listener.Addr().String()))
			ours := Adopt(must.Get(listener.Accept())).(*conn)
			must.NoError(t, listener.Close())
			if network == "unix" {
				must.NoError(t, os.Remove(filepath.Dir(address)))
			}
			defer ours.Close()
			defer theirs.Close()
			test(t, ours, theirs)
		})
	}
}

// readParking reads as the gate does.
func readParking(c *conn, p []byte) (int, error) {
	c.SetWait(false)
	for {
		if n, err := c.Read(p); !errors.Is(err, ErrEmpty) {
			return n, err
		}
		resumed := make(chan struct{})
		c.Park(func() { close(resumed) })
		<-resumed
	}
}

func readWaiting(c *conn, p []byte) (int, error) {
	c.SetWait(true)
	return c.Read(p)
}

func onEachWayToRead(t *testing.T, test func(t *testing.T, read func([]byte) (int, error), ours *conn, theirs net.Conn)) {
	for name, read := range map[string]func(*conn, []byte) (int, error){"parking": readParking, "waiting": readWaiting} {
		t.Run(name, func(t *testing.T) {
			onEachNetwork(t, func(t *testing.T, ours *conn, theirs net.Conn) {
				test(t, func(p []byte) (int, error) { return read(ours, p) }, ours, theirs)
			})
		})
	}
}

func TestAnEchoLosesNothingWhateverThePieces(t *testing.T) {
	sent := make([]byte, 12<<20) // more than the kernel buffers, so that writes wait too
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	onEachWayToRead(t, func(t *testing.T, read func([]byte) (int, error), ours *conn, theirs net.Conn) {
		go func() {
			random := rand.New(rand.NewPCG(1, 1))
			for rest := sent; len(rest) > 0; {
				n, err := theirs.Write(rest[:min(len(rest), 1<<random.IntN(17))])
				if err != nil {
					return
				}
				rest = rest[n:]
			}
			_ = theirs.(interface{ CloseWrite() error }).CloseWrite()
		}()
		echoed := make(chan []byte)
		go func() {
			all, _ := io.ReadAll(theirs)
			echoed <- all
		}()
		var got []byte
		random, buffer := rand.New(rand.NewPCG(2, 2)), make([]byte, 1<<16)
		for {
			n, err := read(buffer[:1<<random.IntN(17)])
			if errors.Is(err, io.EOF) {
				break
			}
			must.NoError(t, err)
			got = append(got, buffer[:n]...)
		}
		must.Get(ours.Write(got))
		must.NoError(t, ours.CloseWrite())
		if back := <-echoed; !bytes.Equal(back, sent) {
			t.Fatalf("%d bytes were sent, and %d others came back", len(sent), len(back))
		}
	})
}

func TestTheEndIsReadWhenItCameWithTheLastBytes(t *testing.T) {
	onEachWayToRead(t, func(t *testing.T, read func([]byte) (int, error), ours *conn, theirs net.Conn) {
		must.Get(theirs.Write([]byte("bye")))
		must.NoError(t, theirs.Close())
		ours.mu.Lock()
		for !ours.hungUp {
			ours.changed.Wait()
		}
		ours.mu.Unlock()
		if n := ours.Unread(); n != 3 {
			t.Errorf("%d bytes are unread", n)
		}
		must.Get(read(make([]byte, 100)))
		if _, err := read(make([]byte, 100)); !errors.Is(err, io.EOF) {
			t.Fatal(err)
		}
	})
}

func TestAReadEndsForEachCause(t *testing.T) {
	soon := func(f func()) { time.AfterFunc(20*time.Millisecond, f) }
	for name, c := range map[string]struct {
		cause func(*conn)
		want  error
	}{
		"a deadline": {func(c *conn) { _ = c.SetReadDeadline(time.Now().Add(20 * time.Millisecond)) }, os.ErrDeadlineExceeded},
		"an interruption": {func(c *conn) {
			_ = c.SetReadDeadline(time.Now().Add(time.Hour))
			soon(func() { _ = c.SetReadDeadline(time.Unix(1, 0)) })
		}, os.ErrDeadlineExceeded},
		"a deadline after the one that the timer has": {func(c *conn) {
			c.change(func() { c.wakeBy(time.Now().Add(10 * time.Millisecond)) })
			_ = c.SetReadDeadline(time.Now().Add(50 * time.Millisecond))
		}, os.ErrDeadlineExceeded},
		"closing": {func(c *conn) { soon(func() { _ = c.Close() }) }, net.ErrClosed},
	} {
		t.Run(name, func(t *testing.T) {
			onEachWayToRead(t, func(t *testing.T, read func([]byte) (int, error), ours *conn, _ net.Conn) {
				c.cause(ours)
				if _, err := read(make([]byte, 1)); !errors.Is(err, c.want) {
					t.Fatal(err)
				}
			})
		})
	}
}

func TestWhatHasArrivedIsReadAfterTheDeadline(t *testing.T) {
	onEachWayToRead(t, func(t *testing.T, read func([]byte) (int, error), ours *conn, theirs net.Conn) {
		must.Get(theirs.Write([]byte("x")))
		ours.mu.Lock()
		for n := 0; n < 1; n, _, _ = syscall.Recvfrom(ours.fd, make([]byte, 1), syscall.MSG_PEEK) {
		}
		// As in a process that was frozen, the timer has come before the event.
		ours.drained, ours.readDeadline = true, time.Unix(1, 0)
		ours.mu.Unlock()
		must.Get(read(make([]byte, 2)))
	})
}

// TLS and WebSocket read on by themselves through records and frames that hold no data.
func TestAPeerThatKeepsSendingDoesNotOutlastTheDeadline(t *testing.T) {
	onEachWayToRead(t, func(t *testing.T, read func([]byte) (int, error), ours *conn, theirs net.Conn) {
		arrive := func(text string) {
			had := ours.Unread()
			must.Get(theirs.Write([]byte(text)))
			for ours.Unread() == had {
				runtime.Gosched()
			}
		}
		for deadline := range int64(2) {
			arrive("early")
			early, got := int(ours.Unread()), 0
			var err error
			for ; err == nil && got < 100; arrive("x") {
				must.NoError(t, ours.SetReadDeadline(time.Unix(1+deadline, 0)))
				var n int
				n, err = read(make([]byte, 1))
				got += n
			}
			if !errors.Is(err, os.ErrDeadlineExceeded) || got < early {
				t.Fatalf("%d bytes came in time, and %d were read: %v", early, got, err)
			}
		}
	})
}

func TestAWriteEndsForEachCause(t *testing.T) {
	for name, c := range map[string]struct {
		cause func(ours *conn, theirs net.Conn)
		want  []error
	}{
		"a deadline":       {func(ours *conn, _ net.Conn) { _ = ours.SetWriteDeadline(time.Now().Add(20 * time.Millisecond)) }, []error{os.ErrDeadlineExceeded}},
		"closing":          {func(ours *conn, _ net.Conn) { _ = ours.Close() }, []error{net.ErrClosed}},
		"the peer leaving": {func(_ *conn, theirs net.Conn) { _ = theirs.Close() }, []error{syscall.EPIPE, syscall.ECONNRESET}},
	} {
		t.Run(name, func(t *testing.T) {
			onEachNetwork(t, func(t *testing.T, ours *conn, theirs net.Conn) {
				time.AfterFunc(20*time.Millisecond, func() { c.cause(ours, theirs) })
				var err error
				for piece := make([]byte, 1<<20); err == nil; {
					_, err = ours.Write(piece)
				}
				failure, _ := errors.AsType[*net.OpError](err)
				if !errors.Is(err, c.want[0]) && !errors.Is(err, c.want[len(c.want)-1]) || failure.Net != theirs.LocalAddr().Network() {
					t.Fatal(err)
				}
			})
		})
	}
}
