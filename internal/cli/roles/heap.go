package roles

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// leastHeadroom is the garbage that may gather between collections, however little is live.
	// By Go's own rule, a busy role with a small heap collects ten times a second.
	leastHeadroom = 32 << 20
	// leastGCPercent is half of Go's, since a large heap is mostly idle connections, which make little garbage.
	leastGCPercent = 50
)

func gcPercent(live uint64) int {
	const smallestHeap = 4 << 20 // as the runtime has it
	return max(leastGCPercent, int(100*leastHeadroom/max(live, smallestHeap)))
}

// steerCollector sets GOGC anew after each collection, unless the user has set it.
func steerCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(gcPercent(live[0].Value.Uint64()))
	// Nothing refers to this, so the next collection frees it. With a pointer in it, it gets an allocation of its own.
	runtime.AddCleanup(new(*byte), func(struct{}) { steerCollector() }, struct{}{})
}
