package jetstream

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/drover-iot/drover/internal/dataplane/queue"
	"github.com/drover-iot/drover/internal/dataplane/queue/managed/streams"
	"github.com/drover-iot/drover/internal/dataplane/queue/record"
)

func TestPropertiesLeaveTheRecordAsOlderWorkersReadIt(t *testing.T) {
	plain, _ := nextRecord(nil, []queue.Message{version1Message})
	described := version1Message
	described.Properties = `{"contentType":"a/b"}`
	packed, _ := nextRecord(nil, []queue.Message{described})
	if fmt.Sprintf("%x", packed.Data) != version1 || packed.Header == nil || plain.Header != nil {
		t.Errorf("got %x with %v, and %v without properties", packed.Data, packed.Header, plain.Header)
	}
}

func TestMorePropertiesThanAHeaderHoldsArriveWithTheirMessages(t *testing.T) {
	o := single(t)
	serve(t, o)
	c := connect(t, password, fixed(o.Listen, 1))
	sent := make([]queue.Message, 60)
	for i := range sent {
		sent[i] = queue.Message{ReceivedAt: time.Unix(1, 0), DeviceID: "d", Topic: "a"}
		if i%3 == 1 {
			sent[i].Properties = queue.PropertyList{User: [][2]string{{fmt.Sprint(i), "\r\n" + strings.Repeat("é", 4000)}}}.Encode()
		}
	}
	eventually(t, func() error { return c.Store(t.Context(), sent) })
	var got []queue.Message
	for len(got) < len(sent) {
		got = append(got, receive(t, c).Messages()...)
	}
	if !slices.EqualFunc(got, sent, func(a, b queue.Message) bool { return a.Properties == b.Properties }) || len(got[1].Properties) < 8000 {
		t.Errorf("%d messages came back, or with other properties", len(got))
	}
}

func FuzzPropertiesHeader(f *testing.F) {
	for _, seed := range []string{"", "AAJ7fQ==", "BXs=", "AQA=", "!"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, header string) {
		messages := make([]queue.Message, 3)
		addProperties(messages, nats.Header{streams.PropertiesHeader: {header}})
		for _, m := range messages {
			if !record.IsText(string(m.Properties)) {
				t.Fatalf("%q is not text", m.Properties)
			}
		}
	})
}
