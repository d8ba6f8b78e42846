package roles

import (
	"fmt"
	"runtime"
	"runtime/metrics"
	"testing"

	"github.com/drover-iot/drover/internal/dev/process/processtest"
)

func TestTheCollectorIsSteeredAsTheHeapGrowsAndShrinks(t *testing.T) {
	t.Setenv("GOGC", "")
	steerCollector()
	await := func(want func(percent uint64) bool) {
		processtest.Eventually(t, func() error {
			runtime.GC()
			percent := []metrics.Sample{{Name: "/gc/gogc:percent"}}
			if metrics.Read(percent); !want(percent[0].Value.Uint64()) {
				return fmt.Errorf("GOGC is %d", percent[0].Value.Uint64())
			}
			return nil
		})
	}
	buffer := make([]byte, 8*leastHeadroom)
	await(func(percent uint64) bool { return percent <= 100/8 })
	runtime.KeepAlive(buffer)
	pointers := make([]*byte, leastHeadroom)
	await(func(percent uint64) bool { return percent > 50 && percent < 70 })
	runtime.KeepAlive(pointers)
	await(func(percent uint64) bool { return percent > 100 })
}
