package postgres

import (
	"bytes"
	"encoding/binary"
	"slices"
	"time"

	"github.com/drover-iot/drover/internal/dataplane/queue"
	"github.com/drover-iot/drover/internal/mqtt/messageid"
)

// A gate's stamps are a time and a serial number, so those of a batch differ in little but their low bits.
// The high bits are a key of the ledger, and the low ones a mark in that row. Nothing is left out.
const stampTimeBits, stampSerialBits = 24, 6

type stampKey [1 + len(queue.Stamp{})]byte

func splitStamp(s queue.Stamp) (key stampKey, mark int64) {
	micros, serial := binary.BigEndian.Uint64(s[:8]), binary.BigEndian.Uint64(s[8:])
	lowMicros, lowSerial := micros%(1<<stampTimeBits), serial%(1<<stampSerialBits)
	key[0] = keyByStamp
	binary.BigEndian.PutUint64(key[1:], micros-lowMicros)
	binary.BigEndian.PutUint64(key[9:], serial-lowSerial)
	return key, int64(lowMicros<<stampSerialBits | lowSerial)
}

// stampRow has the marks that the ledger knew, followed by the new ones.
type stampRow struct {
	key   stampKey
	marks []int64
	known int
}

// memory is the part of the ledger that bears on one batch, and what the batch adds to it.
type memory struct {
	window time.Duration
	// slots are those that take new keys.
	slots  [shelfCount]int16
	stamps map[stampKey]*stampRow
	// stampRows are in key order.
	stampRows []*stampRow
	// arrivals are the times at which an id arrived.
	arrivals     map[string][]int64
	ranges       map[string]runs
	inKeyedTable map[*entry]bool
}

func newMemory(window time.Duration, entries []*entry) *memory {
	m := &memory{
		window: window, slots: [shelfCount]int16{forgetting.slots()[0], folding.slots()[0]},
		stamps: map[stampKey]*stampRow{}, arrivals: map[string][]int64{}, ranges: map[string]runs{},
	}
	for _, e := range entries {
		if key, _ := splitStamp(e.Stamp); m.stamps[key] == nil {
			row := &stampRow{key: key}
			m.stamps[key], m.stampRows = row, append(m.stampRows, row)
		}
	}
	slices.SortFunc(m.stampRows, func(a, b *stampRow) int { return bytes.Compare(a.key[:], b.key[:]) })
	return m
}

// note takes a row of the ledger that was asked for.
func (m *memory) note(key []byte, marks []int64) {
	if key[0] != keyByStamp {
		m.arrivals[string(key)] = append(m.arrivals[string(key)], marks...)
		return
	}
	row := m.stamps[stampKey(key)]
	row.marks = append(row.marks, marks...)
	row.known = len(row.marks)
}

// minSpan is the number of keys from which one look at their whole range is cheaper than one for each.
const minSpan = 4

// questions are the keys that decide a batch. Each list is in order, which spares PostgreSQL a sort.
type questions struct {
	keys [shelfCount][][]byte
	// A span is the keys of one device. Its ids usually rise, so the ledger has nothing from the first to the last.
	spans  [shelfCount][][][]byte
	blocks [][]byte
	// For each id in windowed, its twins are from earliest to latest.
	windowed, earliest, latest [][]byte
}

func shelfOf(e *entry) shelf {
	if messageid.HasOwnForm(e.MessageID) {
		return folding
	}
	return forgetting
}

// questions takes entries in key order.
func (m *memory) questions(entries []*entry) (q questions) {
	for _, row := range m.stampRows {
		q.keys[forgetting] = append(q.keys[forgetting], row.key[:])
	}
	var ids [shelfCount][][]byte
	for _, e := range entries {
		if !keyedByID(e.Message) {
			continue
		}
		s := shelfOf(e)
		ids[s] = append(ids[s], e.key) // with a window, this finds an arrival from before it was set
		switch {
		case m.window > 0:
			q.windowed = append(q.windowed, e.key)
			q.earliest, q.latest = append(q.earliest, keyAt(e.key, e.ReceivedAt.Add(-m.window))), append(q.latest, keyAt(e.key, e.ReceivedAt.Add(m.window)))
		case s == folding:
			block, _ := splitOwnKey(e.key)
			q.blocks = append(q.blocks, block)
		}
	}
	q.blocks = slices.CompactFunc(q.blocks, bytes.Equal)
	for s, rest := range ids {
		for len(rest) > 0 {
			n := 1
			for n < len(rest) && sameDevice(rest[0], rest[n]) {
				n++
			}
			if n >= minSpan {
				q.spans[s] = append(q.spans[s], rest[:n])
			} else {
				q.keys[s] = append(q.keys[s], rest[:n]...)
			}
			rest = rest[n:]
		}
	}
	return q
}

// admit takes entries in key order. It returns those that are neither a redelivery nor a resend, and remembers their stamps.
func (m *memory) admit(entries []*entry) (fresh []*entry) {
	fresh = make([]*entry, 0, len(entries))
	// These are of the last id, whose twins in the batch come next.
	var key []byte
	var arrivals []int64
	for _, e := range entries {
		// A message with an id has its stamp noted too, since a cloud's record gets its id from today's settings.
		stamp, mark := splitStamp(e.Stamp)
		row := m.stamps[stamp]
		if slices.Contains(row.marks, mark) {
			continue
		}
		row.marks = append(row.marks, mark)
		if m.inKeyedTable[e] {
			continue
		}
		if keyedByID(e.Message) {
			if !bytes.Equal(e.key, key) {
				key, arrivals = e.key, append(arrivals[:0], m.arrivals[string(e.key)]...)
			}
			if m.hasTwin(e, arrivals) {
				continue
			}
			arrivals = append(arrivals, e.ReceivedAt.UnixMicro())
		}
		fresh = append(fresh, e)
	}
	return fresh
}

func (m *memory) hasTwin(e *entry, arrivals []int64) bool {
	switch {
	case m.window > 0:
		return slices.ContainsFunc(arrivals, func(at int64) bool { return e.ReceivedAt.Sub(time.UnixMicro(at)).Abs() <= m.window })
	case len(arrivals) > 0:
		return true
	case len(m.ranges) > 0 && shelfOf(e) == folding:
		block, n := splitOwnKey(e.key)
		return m.ranges[string(block)].contains(n)
	default:
		return false
	}
}

// slotFor is where an entry's id goes.
func (m *memory) slotFor(e *entry) int16 {
	if m.window > 0 {
		return m.slots[forgetting]
	}
	return m.slots[shelfOf(e)]
}
