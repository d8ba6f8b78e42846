package managed

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/drover-iot/drover/internal/dataplane/queue/managed/streams"
	"github.com/drover-iot/drover/test/must"
)

func (n *node) ingestLog() recordLog {
	logs := storeIn(n.DataDir).streams()
	return logs[slices.IndexFunc(logs, func(l recordLog) bool { return l.name == streams.Ingest })]
}

func (n *node) awaitNoted(records uint64) {
	eventually(n.t, func() error {
		if freed := n.ingestLog().freed(); freed < records {
			return fmt.Errorf("%s has noted %d records as freed", n.Name, freed)
		}
		return nil
	})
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
		n.awaitNoted(20)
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

func TestServerStartsAfterACrashInAPurge(t *testing.T) {
	t.Parallel()
	nodes := newNodes(t, 3)
	start(nodes...)
	c := connect(nodes...)
	c.store(1, 10, 100)
	c.wantAll(10, 100)
	n := nodes[0]
	n.awaitNoted(10)
	n.kill()
	// NATS moves the last block aside, renames the directory away, and then puts the new one in its place.
	log := n.ingestLog()
	last, fresh := log.blockPath(slices.Max(log.blocks())), filepath.Join(log.dir, "__new_msgs__")
	must.NoError(t, os.Mkdir(fresh, 0o700))
	must.NoError(t, os.Rename(last, filepath.Join(fresh, filepath.Base(last))))
	must.NoError(t, os.Rename(filepath.Dir(last), filepath.Join(log.dir, "__msgs__")))
	start(n)
	awaitReady(nodes...)
	nodes[1].kill()
	c.store(1, 5, 200)
	c.wantAll(5, 200)
}
