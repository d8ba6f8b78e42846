package exchange

import (
	"bytes"
	"context"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/drover-iot/drover/internal/dataplane/settings"
	"github.com/drover-iot/drover/internal/mqtt/packet"
	"github.com/drover-iot/drover/test/must"
)

// misroutingConn sends the first request for records to a subject that nobody serves.
type misroutingConn struct {
	net.Conn
	done atomic.Bool
}

func (c *misroutingConn) Dial(network, address string) (_ net.Conn, err error) {
	c.Conn, err = (&net.Dialer{}).DialContext(context.Background(), network, address)
	return c, err
}

func (c *misroutingConn) Write(p []byte) (int, error) {
	pull := []byte("$JS.API.CONSUMER.MSG.NEXT")
	if bytes.Contains(p, pull) && c.done.CompareAndSwap(false, true) {
		p = bytes.Replace(p, pull, bytes.ToLower(pull), 1)
	}
	return c.Conn.Write(p)
}

func startExchange(t *testing.T, options ...nats.Option) *Exchange {
	queue := must.Get(server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true}))
	queue.Start()
	t.Cleanup(queue.WaitForShutdown)
	t.Cleanup(queue.Shutdown)
	if !queue.ReadyForConnections(time.Minute) {
		t.Fatal("the server did not start")
	}
	conn := must.Get(nats.Connect(queue.ClientURL(), options...))
	e := must.Get(New(conn, func() settings.JetStream { return settings.JetStream{Replicas: 1, VolumeBytes: 64 << 20} }))
	t.Cleanup(e.Close)
	return e
}

// requestsDuring counts what work asks of JetStream on one subject of its API.
func requestsDuring(t *testing.T, e *Exchange, subject string, work func()) int {
	requests := must.Get(e.conn.SubscribeSync("$JS.API." + subject))
	work()
	must.NoError(t, e.conn.FlushTimeout(time.Minute))
	count, _, err := requests.Pending()
	must.NoError(t, err)
	must.NoError(t, requests.Unsubscribe())
	return count
}

func TestExpiriesSearchEachRecordOnce(t *testing.T) {
	e := startExchange(t)
	var expiries Expiries
	poll := func() {
		must.NoError(t, expiries.Poll(t.Context(), e, func(device, _ string) { t.Errorf("a command for %s has expired", device) }))
	}
	wire := packet.Publish{Topic: "set"}.AtMostOnce(packet.V5)
	must.NoError(t, e.Put(t.Context(), Command{Device: "a", Topic: "set", Packet: wire, Key: "1", Lifetime: time.Hour}))
	must.NoError(t, e.Put(t.Context(), Command{Device: "b", Topic: "set", Packet: wire, Key: "2", Retained: true}))
	for i, want := range []int{2, 0} {
		if got := requestsDuring(t, e, "STREAM.MSG.GET.*", poll); got != want {
			t.Errorf("poll %d made %d searches, want %d", i, got, want)
		}
	}
}

func TestARequestThatIsCancelledCostsTheNextNothing(t *testing.T) {
	e := startExchange(t)
	next := func() { must.Get(e.Next(t.Context(), "a", 0)) }
	next()
	left, leave := context.WithCancel(t.Context())
	leave()
	if _, err := e.Next(left, "b", 0); err == nil {
		t.Fatal("a cancelled request succeeded")
	}
	if opened := requestsDuring(t, e, "STREAM.INFO.*", next); opened != 0 {
		t.Error("the stream was opened again")
	}
}

func TestAWatchWhoseFirstRequestIsLostEnds(t *testing.T) {
	link := &misroutingConn{}
	e := startExchange(t, nats.SetCustomDialer(link))

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	err := e.Watch(ctx, &Position{}, func(bool) {}, func(string) {})
	if ctx.Err() != nil || !link.done.Load() {
		t.Fatalf("the watch went on though it could hear nothing: %v", err)
	}

	var arrived string
	_ = e.Watch(ctx, &Position{}, func(bool) {
		must.NoError(t, e.Put(ctx, Command{Device: "a.1", Key: "1", Lifetime: time.Hour}))
	}, func(device string) {
		arrived = device
		cancel()
	})
	if arrived != "a.1" {
		t.Errorf("the next watch heard of %q", arrived)
	}
}

func TestAWatchResumesWithTheCommandsThatItMissed(t *testing.T) {
	e := startExchange(t)
	put := func(device string) {
		must.NoError(t, e.Put(t.Context(), Command{Device: device, Key: device, Lifetime: time.Hour}))
	}
	var at Position
	watchUntil := func(last string, wantNew bool, want ...string) {
		t.Helper()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		var heard []string
		_ = e.Watch(ctx, &at, func(newStore bool) {
			if newStore != wantNew {
				t.Errorf("before %s, the store counts as new: %t", last, newStore)
			}
			put(last)
		}, func(device string) {
			heard = append(heard, device)
			if device == last {
				cancel()
			}
		})
		if len(heard) < len(want) || !slices.Equal(heard[len(heard)-len(want):], want) {
			t.Errorf("heard of %v, which should end with %v", heard, want)
		}
	}
	watchUntil("a", true, "a")
	put("missed")
	watchUntil("b", false, "missed", "b")
	must.NoError(t, e.api.DeleteStream(t.Context(), streamName))
	watchUntil("c", true, "c")
}

func TestAWatchKnowsWhetherTheStoreHasCopies(t *testing.T) {
	e := startExchange(t)
	leaveCopy := func() {
		must.NoError(t, e.PutCopy(t.Context(), &Stored{device: "a", Packet: packet.Publish{Topic: "t"}.Encode(packet.V5), Expires: time.Now().Add(time.Hour)}, "session"))
	}
	// Each watch is a new gate's. It ends with the first record that it meets.
	watch := func(atStart bool, then func()) {
		t.Helper()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_ = e.Watch(ctx, new(Position), func(bool) {
			if e.MayHaveCopies() != atStart {
				t.Errorf("at the start, the store may have copies: %t", !atStart)
			}
			then()
		}, func(string) { cancel() })
		if !e.MayHaveCopies() {
			t.Error("the watch has missed the copy")
		}
	}
	watch(false, leaveCopy)
	watch(true, func() {})
}
