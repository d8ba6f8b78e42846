package postgres

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"time"

	"github.com/drover-iot/drover/internal/dataplane/queue"
)

// The first byte of a deduplication key says how the rest is made.
const (
	keyByStamp     = 1
	keyByMessageID = 2

	keyDeviceBytes  = 6
	keyIDBytes      = 36
	keyContentBytes = 12
)

// dedupKey is equal for two messages that must be one row. Keys are stored, so
// this can never change. They are not plain hashes, which would touch a random
// page of the index for every row: a stamp rises with time, and a device's ids
// usually rise too, so inserts go to one page for each device that is active.
func dedupKey(m *queue.Message) []byte { return appendDedupKey(nil, m) }

func appendDedupKey(key []byte, m *queue.Message) []byte {
	if !keyedByID(m) {
		return append(append(key, keyByStamp), m.Stamp[:]...)
	}
	var scratch [256]byte
	device := sha256.Sum256(append(scratch[:0], m.DeviceID...))
	content := scratch[:0]
	for _, field := range []string{m.DeviceID, m.MessageID, m.Topic} {
		content = append(binary.AppendUvarint(content, uint64(len(field))), field...)
	}
	hash := sha256.New()
	hash.Write(content)
	hash.Write(m.Payload)
	digest := hash.Sum(scratch[:0])

	id := m.MessageID[:min(len(m.MessageID), keyIDBytes)]
	key = slices.Grow(key, 2+keyDeviceBytes+len(id)+keyContentBytes)
	key = append(append(key, keyByMessageID), device[:keyDeviceBytes]...)
	key = append(append(key, byte(len(id))), id...) // the length first, so that 10 sorts after 9
	return append(key, digest[:keyContentBytes]...)
}

// sameDevice takes the keys of two messages with ids.
func sameDevice(a, b []byte) bool { return bytes.Equal(a[:1+keyDeviceBytes], b[:1+keyDeviceBytes]) }

// keyAt tells apart the arrivals of one id, of which a deduplication window allows many.
func keyAt(key []byte, at time.Time) []byte {
	return binary.BigEndian.AppendUint64(slices.Clip(key), uint64(max(0, at.UnixMicro())))
}

func keyedByID(m *queue.Message) bool { return m.MessageID != "" && !m.IDIsLabel }

// restoreKey gives a message that was read back from a table what dedupKey needs to make its key again.
func restoreKey(m *queue.Message, key []byte) {
	if stamp, byStamp := bytes.CutPrefix(key, []byte{keyByStamp}); byStamp {
		copy(m.Stamp[:], stamp)
		m.IDIsLabel = m.MessageID != ""
	}
}
