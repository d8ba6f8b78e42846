package jetstream

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/drover-iot/drover/internal/dataplane/queue"
)

// A record packs many messages, because each record costs a sync. It is the
// magic, a version byte, and then for each message: the 16-byte stamp, the time
// as little-endian int64 microseconds since 1970, and the device id, message id,
// topic and payload, each after its length as a uvarint.
const (
	recordMagic   = "DRV"
	recordVersion = 1

	// labelBit, in the first byte of a stamp, stands for Message.IDIsLabel. A gate's stamp starts with
	// a time, so the bit is free. A new version would make the record unreadable to a worker that has yet to roll.
	labelBit = 0x80

	fixedFields = len(queue.Stamp{}) + 8
)

var errTruncated = errors.New("the record is truncated")

// PostgreSQL cannot store every int64 as a time.
var latestTime = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro()

func appendRecord(record []byte, messages []queue.Message) []byte {
	record = append(append(record, recordMagic...), recordVersion)
	for i := range messages {
		m := &messages[i]
		stamp := m.Stamp
		if m.IDIsLabel {
			stamp[0] |= labelBit
		}
		record = binary.LittleEndian.AppendUint64(append(record, stamp[:]...), uint64(m.ReceivedAt.UnixMicro()))
		record = appendField(record, m.DeviceID)
		record = appendField(record, m.MessageID)
		record = appendField(record, m.Topic)
		record = appendField(record, m.Payload)
	}
	return record
}

func appendField[T string | []byte](record []byte, field T) []byte {
	return append(binary.AppendUvarint(record, uint64(len(field))), field...)
}

// decodeRecord returns messages whose payloads point into record.
func decodeRecord(record []byte) ([]queue.Message, error) { return appendDecoded(nil, record) }

// appendDecoded adds all of a record's messages, or none.
func appendDecoded(before []queue.Message, record []byte) ([]queue.Message, error) {
	rest, ours := bytes.CutPrefix(record, []byte(recordMagic))
	if !ours || len(rest) == 0 {
		return before, errors.New("the record was not written by a gate")
	}
	if rest[0] != recordVersion {
		return before, fmt.Errorf("the record has format version %d; this worker reads version %d", rest[0], recordVersion)
	}
	messages := before
	for rest = rest[1:]; len(rest) > 0; {
		message, after, err := decodeMessage(rest)
		if err != nil {
			return before, err
		}
		messages, rest = append(messages, message), after
	}
	return messages, nil
}

func decodeMessage(data []byte) (m queue.Message, rest []byte, err error) {
	if len(data) < fixedFields {
		return m, nil, errTruncated
	}
	micros := int64(binary.LittleEndian.Uint64(data[copy(m.Stamp[:], data):]))
	if micros < 0 || micros > latestTime {
		return m, nil, errors.New("the record holds an impossible time")
	}
	m.ReceivedAt = time.UnixMicro(micros)
	rest = data[fixedFields:]
	var fields [4][]byte
	for i := range fields {
		length, n := binary.Uvarint(rest)
		if n <= 0 || length > uint64(len(rest)-n) {
			return m, nil, errTruncated
		}
		fields[i], rest = rest[n:n+int(length)], rest[n+int(length):]
	}
	for _, text := range fields[:3] {
		if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
			return m, nil, errors.New("the record holds an id or topic that is not text")
		}
	}
	// One allocation holds all three.
	var scratch [128]byte
	texts := string(append(append(append(scratch[:0], fields[0]...), fields[1]...), fields[2]...))
	id, topic := len(fields[0]), len(fields[0])+len(fields[1])
	m.DeviceID, m.MessageID, m.Topic, m.Payload = texts[:id], texts[id:topic], texts[topic:], fields[3]
	if m.MessageID != "" && m.Stamp[0]&labelBit != 0 {
		m.IDIsLabel, m.Stamp[0] = true, m.Stamp[0]&^labelBit
	}
	return m, rest, nil
}
