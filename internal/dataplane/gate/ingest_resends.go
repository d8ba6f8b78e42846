package gate

import (
	"hash/maphash"
	"slices"
	"time"

	"github.com/drover-iot/drover/internal/mqtt/packet"
)

// Some clients, ESP-MQTT among them, send a packet again every second until it is
// acknowledged. Those copies can cross the acknowledgement, or pile up unread while
// the queue is down. So a connection remembers its last few stored packets, and
// many more for a while after it has been kept waiting.
//
// Older ESP-MQTT leaves DUP unset, and then a resend looks like a new message that reuses the id
// and says the same. But a client cannot reuse an id before it is answered, so a packet that had
// arrived by then is a resend. Once a connection has shown that habit, so is one just after.
const (
	fewRemembered  = 8
	manyRemembered = 2048
	rememberMany   = 30 * time.Second
	crossingTime   = 2 * time.Second
	slowAnswer     = 500 * time.Millisecond
)

var resendSeed = maphash.MakeSeed()

type storedPacket struct {
	id     uint16
	digest uint64
	// For a packet that was answered after a wait: how far the connection's bytes had come by then, and the time in nanoseconds.
	arrived, answered int64
}

type resends struct {
	stored   []storedPacket // oldest first
	lastSlow time.Time
	// unmarked is how many of the latest still need their arrived.
	unmarked int
	omitsDUP bool
}

func packetDigest(pkt packet.Publish, messageID string) uint64 {
	return maphash.Comparable(resendSeed, [...]uint64{
		maphash.String(resendSeed, pkt.Topic), maphash.String(resendSeed, messageID), maphash.Bytes(resendSeed, pkt.Payload),
	})
}

func (r *resends) remember(pkt packet.Publish, messageID string, arrived, now time.Time) {
	if pkt.QoS != 1 {
		return // QoS 2 has its own record
	}
	if now.Sub(arrived) > slowAnswer {
		r.lastSlow = now
	}
	limit, stored := fewRemembered, storedPacket{id: pkt.PacketID, digest: packetDigest(pkt, messageID)}
	if now.Sub(r.lastSlow) < rememberMany {
		limit, stored.answered = manyRemembered, now.UnixNano()
		r.unmarked++
	}
	switch {
	case len(r.stored) == 2*limit && cap(r.stored) == 2*limit:
		r.stored = slices.Delete(r.stored, 0, limit)
	case len(r.stored) >= 2*limit:
		// A new array, so that a large one is freed.
		r.stored = append(make([]storedPacket, 0, 2*limit), r.stored[len(r.stored)-limit:]...)
	}
	r.stored = append(r.stored, stored)
}

// answering must come before the answers to the packets just remembered are sent.
func (r *resends) answering(mark func() int64) {
	if r.unmarked == 0 {
		return
	}
	arrived := mark()
	for i := max(0, len(r.stored)-r.unmarked); i < len(r.stored); i++ {
		r.stored[i].arrived = arrived
	}
	r.unmarked = 0
}

// repeats reports whether a packet, read by position, is a resend of the last one stored with its id.
func (r *resends) repeats(pkt packet.Publish, messageID string, position int64, now func() time.Time) bool {
	if pkt.QoS != 1 {
		return false
	}
	// Without DUP it must be older than the latest mark, which spares a busy connection the search.
	if !pkt.Duplicate && !r.omitsDUP && (len(r.stored) == 0 || position > r.stored[len(r.stored)-1].arrived) {
		return false
	}
	for _, stored := range slices.Backward(r.stored) {
		if stored.id == pkt.PacketID {
			resent := pkt.Duplicate || position <= stored.arrived || r.omitsDUP && now().UnixNano()-stored.answered < int64(crossingTime)
			return resent && stored.digest == packetDigest(pkt, messageID)
		}
	}
	return false
}
