package jetstream

import (
	"encoding/hex"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/drover-iot/drover/internal/dataplane/queue"
)

// Queues hold records of this form across upgrades.
const version1 = "445256" + "01" + "07000000000000000000000000000009" + "40420f0000000000" + "0164" + "0137" + "03612f62" + "0200ff"

var version1Message = queue.Message{
	Stamp: queue.Stamp{0: 7, 15: 9}, ReceivedAt: time.Unix(1, 0), DeviceID: "d", MessageID: "7", Topic: "a/b", Payload: []byte{0, 0xFF},
}

func TestRecordVersion1(t *testing.T) {
	record := appendRecord(nil, []queue.Message{version1Message})
	if got := hex.EncodeToString(record); got != version1 {
		t.Errorf("got %s", got)
	}
	if got, err := decodeRecord(record); err != nil || !reflect.DeepEqual(got, []queue.Message{version1Message}) {
		t.Errorf("got %+v, %v", got, err)
	}
	for n := len(recordMagic) + 2; n < len(record); n++ {
		if _, err := decodeRecord(record[:n]); err == nil {
			t.Errorf("accepted the first %d bytes", n)
		}
	}
	record[len(recordMagic)] = 2
	if _, err := decodeRecord(record); err == nil || !strings.Contains(err.Error(), "version 2") {
		t.Errorf("got %v", err)
	}
}

func TestALabelChangesOneBitOfTheRecord(t *testing.T) {
	labelled := version1Message
	labelled.IDIsLabel = true
	record := appendRecord(nil, []queue.Message{labelled})
	if got := hex.EncodeToString(record); got != strings.Replace(version1, "0107", "0187", 1) {
		t.Errorf("got %s", got)
	}
	if got, err := decodeRecord(record); err != nil || !reflect.DeepEqual(got, []queue.Message{labelled}) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func FuzzRecord(f *testing.F) {
	f.Add(appendRecord(nil, []queue.Message{version1Message, {ReceivedAt: time.Unix(0, 0)}}))
	f.Fuzz(func(t *testing.T, record []byte) {
		messages, err := decodeRecord(record)
		if err != nil {
			return
		}
		if again, err := decodeRecord(appendRecord(nil, messages)); err != nil || !reflect.DeepEqual(again, messages) {
			t.Fatalf("%+v became %+v, %v", messages, again, err)
		}
	})
}
