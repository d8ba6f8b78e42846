package gate

import (
	"slices"
	"testing"
	"time"

	"github.com/drover-iot/drover/internal/dataplane/queue"
)

func TestOnlyWhatTheQueueRefusedIsSentAgain(t *testing.T) {
	h := start(t)
	h.queue.full.Store(true)
	h.queue.refusals.Store("second", queue.ErrFull)
	c := h.connect("a", "c")
	c.send(publish("devices/a/telemetry", 1, 1, "first"), publish("devices/a/telemetry", 1, 2, "second"))
	h.awaitUnstored(2)
	h.queue.full.Store(false)
	c.wantPuback(1, 0)
	c.wantNothingMore()
	h.queue.refusals.Clear()
	c.wantPuback(2, 0)
	h.wantStored(2)
}

func TestAMessageOverTheQueuesLimitHoldsUpNobodyElse(t *testing.T) {
	h := start(t)
	h.queue.refusals.Store("large", queue.ErrTooLarge)
	large, other := h.connect("a", "c"), h.connect("b", "c")
	large.send(publish("devices/a/telemetry", 1, 1, "large"))
	large.wantDisconnect(0x95)
	other.send(publish("devices/b/telemetry", 1, 1, "small"))
	other.wantPuback(1, 0)
	h.wantStored(1)
}

func TestOnlySmallBatchesFromSeveralSendersAreSpacedOut(t *testing.T) {
	a, b := &publication{session: &session{}}, &publication{session: &session{}}
	for name, c := range map[string]struct {
		batch []*publication
		want  time.Duration
	}{
		"one sender":  {[]*publication{a, a, a}, 0},
		"two senders": {[]*publication{a, b, a}, batchInterval},
		"a large one": {slices.Repeat([]*publication{a, b}, smallBatch/2), 0},
	} {
		if got := lingerAfter(c.batch); got != c.want {
			t.Errorf("%s: %v", name, got)
		}
	}
}
