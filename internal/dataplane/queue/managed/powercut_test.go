package managed

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/drover-iot/drover/internal/dataplane/queue/managed/streams"
	"github.com/drover-iot/drover/test/must"
)

func (n *node) ingestLog() recordLog {
	logs := storeIn(n.DataDir).streams()
	return logs[slices.IndexFunc(logs, func(l recordLog) bool { return l.name == streams.Ingest })]
}

func TestThreeServersThatLoseAllUnsyncedBlocksGoOn(t *testing.T) {
	t.Parallel()
	nodes := newNodes(t, 3)
	start(nodes...)
	c := connect(nodes...)
	c.store(1, 10, 100)
	c.leader(streams.Ingest, nodes)
	for _, n := range nodes {
		n.stop() // which takes a snapshot
	}
	start(nodes...)
	c.store(11, 20, 100)
	c.wantAll(20, 100)
	for _, n := range nodes {
		eventually(t, func() error {
			if freed := n.ingestLog().freed(); freed < 20 {
				return fmt.Errorf("%s has noted %d records as freed", n.Name, freed)
			}
			return nil
		})
	}
	c.store(1, 5, 200)
	for _, n := range nodes {
		n.kill()
	}
	// The blocks from before the snapshot are deleted, and a power cut empties the later ones.
	for _, n := range nodes {
		log := n.ingestLog()
		must.NoError(t, log.dropIndex())
		for _, index := range log.blocks() {
			must.NoError(t, os.Truncate(log.blockPath(index), 0))
		}
	}
	start(nodes...)
	c.store(6, 6, 200)
	c.wantAll(6, 200)
}
