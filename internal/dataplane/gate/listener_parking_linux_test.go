package gate

import (
	"errors"
	"fmt"
	"runtime/pprof"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/drover-iot/drover/internal/mqtt/packet"
	"github.com/drover-iot/drover/test/must"
)

// awaitParked waits until no connection has a reader.
func (h *harness) awaitParked() {
	h.t.Helper()
	eventually(h.t, func() error {
		var stacks strings.Builder
		must.NoError(h.t, pprof.Lookup("goroutine").WriteTo(&stacks, 2))
		for _, s := range h.gate.devices.all() {
			if !s.connected.Load() || strings.Contains(stacks.String(), fmt.Sprintf("Reader(%p", s)) {
				return errors.New("a connection has a reader")
			}
		}
		return nil
	})
}

func TestAParkedConnectionWakesForWhateverHappens(t *testing.T) {
	h := start(t)
	watcher, sender := h.subscriber("a", lastWord), h.connect("a", "sender")
	lost, replaced := h.connect("a", "lost", will(lastWord)), h.connect("b", "c")
	silent := h.connect("c", "c", func(c *packets.Connect) { c.KeepAlive = 6 })
	browser := h.dial("d")
	must.NoError(t, browser.upgrade(""))
	browser.connect("c")
	h.awaitParked()
	browser.wantNothingMore()

	// Several packets in one record, and then one of several records.
	large := strings.Repeat("x", 100_000)
	var wire []byte
	for i, payload := range []string{"1", "2", large} {
		wire = append(wire, packet.Publish{Topic: telemetry, QoS: 1, PacketID: uint16(i + 1), Payload: []byte(payload)}.Encode(packet.V5)...)
	}
	_, err := sender.Write(wire)
	must.NoError(t, err)
	for id := range uint16(3) {
		sender.wantPuback(id+1, 0)
	}
	must.NoError(t, lost.Close())
	watcher.wantMessage(lastWord, "gone")
	h.connect("b", "c")
	replaced.wantDisconnect(0x8E)
	silent.wantDisconnect(0x8D)
	must.NoError(t, errors.Join(silent.Close(), replaced.Close()))

	h.awaitParked()
	h.stopBroker()
	watcher.wantDisconnect(0x88)
}

// A connection parks as its answer leaves, so the next ping comes at about that moment.
func TestNoPacketIsMissedAsAConnectionParks(t *testing.T) {
	h := start(t)
	failures := make(chan error, 20)
	for i := range cap(failures) {
		c := h.connect(fmt.Sprint(i), "c")
		go func() {
			var err error
			for round := 0; round < 300 && err == nil; round++ {
				if _, err = (&packets.Pingreq{}).WriteTo(c); err == nil {
					_, err = packets.ReadPacket(c)
				}
			}
			failures <- err
		}()
	}
	for range cap(failures) {
		must.NoError(t, <-failures)
	}
}
