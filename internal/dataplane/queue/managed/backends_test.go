package managed

import (
	"context"
	"fmt"
	"math"
	"sync/atomic"
	"testing"
	"time"

	js "github.com/nats-io/nats.go/jetstream"

	"github.com/drover-iot/drover/internal/dataplane/gate/backlog"
	"github.com/drover-iot/drover/internal/dataplane/queue/managed/streams"
	"github.com/drover-iot/drover/internal/mqtt/packet"
	"github.com/drover-iot/drover/test/must"
)

func TestBackendsStreamsAreCarriedOverAndOutliveAServer(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	nodes := newNodes(t, 3)
	restartWithPeers := lone(nodes)
	c := connect(nodes[0])
	store := must.Get(backlog.Start(ctx, c.commands, backlog.Options{
		Known: func(string) bool { return true }, MayRead: func(string, string) bool { return true },
		Dropped: func(n int) { t.Errorf("dropped %d", n) },
	}))
	arrived := make(chan packet.Publish, 100)
	attach := func(wantPresent bool) *backlog.Session {
		session, present, err := store.Attach(ctx, backlog.Client{
			Backend: "b", ClientID: "c", ExpirySeconds: 3600, Version: packet.V5, MaxPacket: math.MaxInt32, Stop: func(error) {},
			Send: func(wire []byte) (err error) {
				for len(wire) > 0 && err == nil {
					var m packet.Publish
					m, wire, err = packet.CutPublish(wire)
					arrived <- m
				}
				return err
			},
		})
		if err != nil || present != wantPresent {
			t.Fatalf("the session is present: %v, with the error %v", present, err)
		}
		session.Deliver()
		return session
	}
	subscribe := func(s *backlog.Session, filter string) {
		must.NoError(t, s.Subscribe(ctx, []backlog.Subscription{{Filter: filter, Options: 1}}, func([]error) error { return nil }))
	}
	offer := func(from, to int) {
		for n := from; n < to; n++ {
			store.Offer("", packet.Publish{Topic: "live", QoS: 1, Payload: fmt.Append(nil, n)})
			store.Flush(ctx)
		}
	}
	want := func(payload any) {
		t.Helper()
		select {
		case m := <-arrived:
			if string(m.Payload) != fmt.Sprint(payload) {
				t.Fatalf("got %s, want %v", m.Payload, payload)
			}
		case <-ctx.Done():
			t.Fatalf("%v never came", payload)
		}
	}

	session := attach(false)
	subscribe(session, "live")
	session.Leave(ctx)
	store.Offer("", packet.Publish{Topic: "mode", Retain: true, Payload: []byte("retained")})
	must.NoError(t, store.Relay(ctx, packet.Publish{Topic: "news", QoS: 1, Payload: []byte("had")}, func() {}))
	offer(0, 10)
	var cursor backlog.Cursor
	readRelayed := func() {
		for had := cursor; cursor == had && ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			_ = store.FollowRelayed(ctx, cursor, func(messages []packet.Publish, after backlog.Cursor) error {
				arrived <- messages[0]
				cursor = after
				return context.Canceled
			})
		}
	}
	readRelayed()
	want("had")
	must.NoError(t, store.Relay(ctx, packet.Publish{Topic: "news", QoS: 1, Payload: []byte("missed")}, func() {}))
	store.Flush(ctx)

	start(nodes[1:]...)
	awaitReady(nodes[1:]...)
	restartWithPeers()
	offer(10, 20)
	readRelayed()
	want("missed")
	session = attach(true)
	for n := range 20 {
		want(n)
	}
	subscribe(session, "mode")
	want("retained")

	for _, name := range []string{streams.Sessions, streams.Retained, streams.Relayed} {
		c.leader(name, nodes)
	}
	c.leader(streams.Inboxes, nodes).kill()
	offer(20, 30)
	for n := 20; n < 30; n++ {
		want(n)
	}
}

func TestThreeServersDropFromTheBacklogExactlyWhatIsCounted(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	nodes := newNodes(t, 3)
	start(nodes...)
	c := connectSized(64<<20, nodes...)
	var dropped atomic.Int64
	store := must.Get(backlog.Start(ctx, c.commands, backlog.Options{
		Known: func(string) bool { return true }, MayRead: func(string, string) bool { return true },
		Dropped: func(n int) { dropped.Add(int64(n)) },
	}))
	session, _, err := store.Attach(ctx, backlog.Client{Backend: "b", ClientID: "c", ExpirySeconds: 3600, Stop: func(error) {}})
	must.NoError(t, err)
	must.NoError(t, session.Subscribe(ctx, []backlog.Subscription{{Filter: "#", Options: 1}}, func([]error) error { return nil }))
	session.Leave(ctx)
	const sent = 1000
	for range sent {
		store.Offer("", packet.Publish{Topic: "a", QoS: 1, Payload: make([]byte, 10_000)})
	}
	store.Flush(ctx)

	inboxes := must.Get(c.api.Stream(ctx, streams.Inboxes))
	kept, state := 0, inboxes.CachedInfo().State
	for sequence := state.FirstSeq; sequence <= state.LastSeq; sequence++ {
		record := must.Get(inboxes.GetMsg(ctx, sequence, js.WithGetMsgSubject(streams.InboxesPrefix+">")))
		var messages int
		must.Get(fmt.Sscan(record.Header.Get(streams.CountHeader), &messages))
		kept, sequence = kept+messages, record.Sequence
	}
	// Dropped also counts the QoS 0 broadcasts for gates of the first release, which such a burst can overrun.
	eventually(t, func() error {
		if lost := c.awaitLosses(1)[0].Count; kept < 200 || kept+int(lost) != sent || dropped.Load() < lost {
			return fmt.Errorf("of %d, %d are kept, %d counted as dropped and %d reported", sent, kept, dropped.Load(), lost)
		}
		return nil
	})
}
