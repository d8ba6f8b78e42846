package roles

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// leastHeadroom is the garbage that may gather between collections, however little is live.
// By Go's own rule, a busy role with a small heap collects ten times a second.
const leastHeadroom = 32 << 20

// gcPercent allows garbage in proportion to what a collection costs, which is the memory with pointers in it.
// Buffers earn none. NATS gives up its cached blocks only at a collection, so each would put off the next.
func gcPercent(live, withPointers uint64) int {
	const smallestHeap = 4 << 20 // as the runtime has it
	return max(1, int(100*max(leastHeadroom, withPointers*2/3)/max(live, smallestHeap)))
}

// steerCollector sets GOGC anew after each collection, unless the user has set it.
func steerCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}}
	metrics.Read(heap)
	debug.SetGCPercent(gcPercent(heap[0].Value.Uint64(), heap[1].Value.Uint64()))
	// Nothing refers to this, so the next collection frees it. With a pointer in it, it gets an allocation of its own.
	runtime.AddCleanup(new(*byte), func(struct{}) { steerCollector() }, struct{}{})
}
