package jetstream

import (
	"encoding/base64"
	"encoding/binary"

	"github.com/nats-io/nats.go"

	"github.com/drover-iot/drover/internal/dataplane/queue"
	"github.com/drover-iot/drover/internal/dataplane/queue/managed/streams"
	"github.com/drover-iot/drover/internal/dataplane/queue/record"
)

// Properties travel in a header of the record, which a worker that has yet to roll ignores. The header is
// base64 of each message's properties, after their length as a uvarint. A record with none has no header.
//
// maxHeaderContent keeps that within the 64 KiB that JetStream allows.
const maxHeaderContent = 45 << 10

// nextRecord packs the first messages: all of them, unless their properties overflow the header. It uses the capacity of room, which is empty.
func nextRecord(room []byte, messages []queue.Message) (packed *nats.Msg, rest []queue.Message) {
	var content []byte
	count, described := 0, 0
	for ; count < len(messages); count++ {
		properties := messages[count].Properties
		if properties == "" {
			continue
		}
		skipped := count - described
		if count > 0 && len(content)+skipped+binary.MaxVarintLen32+len(properties) > maxHeaderContent {
			break
		}
		content = appendField(append(content, make([]byte, skipped)...), string(properties))
		described = count + 1
	}
	packed = &nats.Msg{Subject: subject, Data: appendRecord(room, messages[:count])}
	if content != nil {
		packed.Header = nats.Header{streams.PropertiesHeader: {base64.StdEncoding.EncodeToString(content)}}
	}
	return packed, messages[count:]
}

// addProperties gives a record's messages what its header holds. A bad header costs them only their properties.
func addProperties(messages []queue.Message, header nats.Header) {
	content, err := base64.StdEncoding.DecodeString(header.Get(streams.PropertiesHeader))
	sound := err == nil
	for i := 0; sound && i < len(messages) && len(content) > 0; i++ {
		length, n := binary.Uvarint(content)
		sound = n > 0 && length <= uint64(len(content)-n)
		if sound {
			messages[i].Properties, content = queue.Properties(content[n:n+int(length)]), content[n+int(length):]
			sound = record.IsText(string(messages[i].Properties))
		}
	}
	if !sound || len(content) > 0 {
		lost := queue.PropertyList{Omitted: "the record's header is damaged"}.Encode()
		for i := range messages {
			messages[i].Properties = lost
		}
	}
}
