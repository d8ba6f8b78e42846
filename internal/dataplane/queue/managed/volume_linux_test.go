//go:build faults

package managed

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/drover-iot/drover/internal/dataplane/health"
	"github.com/drover-iot/drover/internal/dataplane/queue"
	"github.com/drover-iot/drover/internal/dataplane/queue/managed/managedtest"
	"github.com/drover-iot/drover/internal/dataplane/queue/managed/streams"
	"github.com/drover-iot/drover/test/must"
	"github.com/drover-iot/drover/test/stack"
)

const (
	smallVolume = 64 << 20
	large       = 50_000
)

// onSmallVolumes gives each server a filesystem of its own.
func onSmallVolumes(t *testing.T, servers int) []*node {
	t.Parallel()
	nodes := newNodes(t, servers)
	for _, n := range nodes {
		if err := syscall.Mount("tmpfs", n.DataDir, "tmpfs", 0, fmt.Sprint("size=", smallVolume)); err != nil {
			t.Fatalf("filling a volume needs the right to mount one; run make test-faults as root: %v", err)
		}
		t.Cleanup(func() { n.kill(); _ = syscall.Unmount(n.DataDir, syscall.MNT_DETACH) })
	}
	return nodes
}

// fill leaves a volume no byte.
func (n *node) fill() (filler *os.File) {
	filler, err := os.CreateTemp(n.DataDir, "filler")
	must.NoError(n.t, err)
	defer filler.Close()
	for block := make([]byte, 1<<20); err == nil; {
		_, err = filler.Write(block)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		n.t.Fatal(err)
	}
	return filler
}

// storeUntilFull goes on from a message, and returns the last that the queue took.
func (c *client) storeUntilFull(from int) (last int) {
	last = from - 1
	eventually(c.t, func() error {
		err := c.Store(c.t.Context(), []queue.Message{message(last+1, large)})
		for ; err == nil; err = c.Store(c.t.Context(), []queue.Message{message(last+1, large)}) {
			last++
		}
		if _, err := c.Inspect(c.t.Context()); !errors.Is(err, queue.ErrFull) {
			return errors.Join(errors.New("the queue is not full"), err)
		}
		return nil
	})
	return last
}

func TestVolumeWithNoByteLeftStartsAndDrains(t *testing.T) {
	t.Parallel()
	for _, servers := range []int{1, 3} {
		t.Run(fmt.Sprint(servers), func(t *testing.T) {
			nodes := onSmallVolumes(t, servers)
			start(nodes...)
			c := connect(nodes...) // its limit is far above the volume
			c.store(1, 300, large)
			c.putCommands(1, 3)
			for _, n := range nodes {
				n.kill()
				n.fill()
			}
			start(nodes...)
			awaitReady(nodes...)
			// With the database away, publishers take all that they are given.
			last := c.storeUntilFull(301)
			for _, n := range nodes {
				n.kill()
			}
			start(nodes...)
			c.wantAll(last, large)
			c.wantCommands(3)
			c.store(1, 10, large)
			c.wantAll(10, large)
			t.Logf("%d more messages fitted", last-300)
		})
	}
}

func TestVolumeThatMessagesFillRefusesAndDrains(t *testing.T) {
	t.Parallel()
	for _, servers := range []int{1, 3} {
		t.Run(fmt.Sprint(servers), func(t *testing.T) {
			nodes := onSmallVolumes(t, servers)
			start(nodes...)
			c := connect(nodes...)
			for range 2 {
				last := c.storeUntilFull(1)
				if last*large < smallVolume/3 {
					t.Errorf("only %d messages fitted", last)
				}
				c.wantAll(last, large)
				c.store(1, 1, large)
			}
		})
	}
}

func TestVolumeOfOneServerInThreeStopsNothing(t *testing.T) {
	nodes := onSmallVolumes(t, 3)
	start(nodes...)
	c := connect(nodes...)
	c.store(1, 1, large)
	full := c.leader(streams.Ingest, nodes)
	filler := full.fill()
	c.store(2, 400, large) // more than its reserve
	c.wantAll(400, large)
	must.NoError(t, os.Remove(filler.Name()))
	awaitReady(nodes...)
	c.leader(streams.Ingest, nodes)
}

func TestVolumeThatIsFullGoesFromOneServerToThree(t *testing.T) {
	nodes := onSmallVolumes(t, 3)
	restartWithPeers := lone(nodes)
	c := connectSized(smallVolume, nodes[0])
	last := c.storeUntilFull(1)
	start(nodes[1:]...)
	restartWithPeers()
	c.leader(streams.Ingest, nodes)
	c.wantAll(last, large)
}

// With no reserve to give, the writes of all three fail while they replay their logs.
func TestVolumesOnWhichWritesFailLoseNothing(t *testing.T) {
	nodes := onSmallVolumes(t, 3)
	start(nodes...)
	c := connect(nodes...)
	c.store(1, 100, large)
	c.leader(streams.Ingest, nodes)
	var fillers []*os.File
	for _, n := range nodes {
		n.kill()
		// This is what a power cut leaves: only the Raft log is synced before a confirmation.
		for _, block := range managedtest.Blocks(n.DataDir, streams.Ingest) {
			must.NoError(t, os.Remove(block))
		}
		must.NoError(t, os.Remove(filepath.Join(n.DataDir, reserveFile)))
		filler := n.fill()
		info, err := os.Stat(filler.Name())
		must.NoError(t, errors.Join(err, os.Truncate(filler.Name(), info.Size()-2*roomToStart)))
		fillers, n.PeersTime = append(fillers, filler), time.Second
	}
	start(nodes...)
	for _, n := range nodes {
		n.awaitLog("no space left on device")
	}
	holdsAll := func(log recordLog) bool {
		records := 0
		for _, index := range log.blocks() {
			spans, _, _ := log.read(index)
			records += len(spans)
		}
		return records >= 100
	}
	// One sound log would hide the loss of the others.
	for i, n := range nodes {
		n.kill()
		if !slices.ContainsFunc(storeIn(n.DataDir).raftLogs(), holdsAll) {
			t.Errorf("%s has lost its Raft log", n.Name)
		}
		must.NoError(t, os.Remove(fillers[i].Name()))
	}
	start(nodes...)
	c.wantAll(100, large)
}

func TestVolumeThatCannotSyncEachWriteIsARisk(t *testing.T) {
	nodes := onSmallVolumes(t, 3) // tmpfs has no chattr +S
	plain, synced, ext4 := nodes[0], nodes[1], nodes[2]
	must.NoError(t, syscall.Mount("", synced.DataDir, "", syscall.MS_REMOUNT|syscall.MS_SYNCHRONOUS, ""))
	image := filepath.Join(t.TempDir(), "image")
	stack.Run(t, "mkfs.ext4", "-q", image, "64M")
	stack.Run(t, "mount", "-o", "loop", image, ext4.DataDir)
	t.Cleanup(func() { _ = syscall.Unmount(ext4.DataDir, syscall.MNT_DETACH) })
	start(nodes...)
	awaitReady(nodes...)
	for n, want := range map[*node][]string{plain: {health.RiskUnsyncedVolume}, synced: nil, ext4: nil} {
		var reasons []string
		for _, risk := range must.Get(health.Fetch(t.Context(), n.Admin)).Risks {
			reasons = append(reasons, risk.Reason)
		}
		if !slices.Equal(reasons, want) {
			t.Errorf("%s has the risks %v, want %v", n.Name, reasons, want)
		}
	}
}
