package process

import (
	"testing"

	"github.com/drover-iot/drover/test/must"
)

// Two of a test's NATS clusters that share a port become one, and take each other's messages.
func TestNoPortIsGivenOutTwice(t *testing.T) {
	given := map[int]bool{}
	for range 1000 {
		port := must.Get(FreePorts(0))[0]
		if given[port] {
			t.Fatalf("port %d came again after %d others", port, len(given))
		}
		given[port] = true
	}
}
