//go:build faults

package faults

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/drover-iot/drover/internal/dataplane/queue/managed/managedtest"
	"github.com/drover-iot/drover/internal/dataplane/queue/managed/streams"
	"github.com/drover-iot/drover/internal/dev/process/processtest"
	"github.com/drover-iot/drover/test/must"
)

// TestSevereFaults causes, one at a time, the faults that are too long or too final to overlap at random.
func TestSevereFaults(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	l := startLoad(t, r, 40*time.Millisecond) // so that the backlog of a long stall is soon stored
	crowd := startCrowd(t, r)
	random := rand.New(rand.NewPCG(*seed, 1))
	var steps []func()
	for range max(1, *count/50) {
		steps = append(steps, r.cutPower, func() { r.damageQueueFile(l, random) })
	}
	for _, step := range append(steps, r.stallPastEveryTimeout, func() { r.promoteStandby(l) }) {
		l.awaitMore(1000)
		time.Sleep(randomTime(random))
		step()
	}
	l.awaitMore(1000)
	crowd.faultsOver()
	l.wantNothingLostOrDoubled()
	crowd.wantPresenceRight()
}

// cutPower takes every part down at one instant.
func (r *rig) cutPower() {
	eventually(r.t, func() error {
		if prepared := r.ingestFiles("freed"); len(prepared) < queueNodes {
			return fmt.Errorf("only these queue servers are prepared: %v", prepared)
		}
		return nil
	})
	r.t.Log("cut the power")
	stateless := []string{"gate", "mosquitto", "worker"}
	for name := range r.servers {
		signalAll(r.processes(name), syscall.SIGSTOP)
	}
	for _, s := range r.servers {
		s.disk.cutPower()
	}
	r.kill(stateless...)
	for _, s := range r.servers {
		r.stop(s)
	}
	for _, s := range r.servers {
		s.disk.restorePower()
	}
	// A stream without any record has forgotten its last number.
	holding := map[string]bool{}
	for _, block := range r.ingestFiles("msgs/*.blk") {
		if must.Get(os.Stat(block)).Size() > 0 {
			holding[filepath.Dir(block)] = true
		}
	}
	if len(holding) < queueNodes {
		r.t.Errorf("only %d queue servers have a record left", len(holding))
	}
	for _, s := range r.servers {
		r.start(s)
	}
}

// ingestFiles searches each queue server's directory of the stream of messages.
func (r *rig) ingestFiles(pattern string) (paths []string) {
	for _, s := range r.servers {
		paths = append(paths, must.Get(filepath.Glob(filepath.Join(s.disk.dir, "data/jetstream/$G/streams", streams.Ingest, pattern)))...)
	}
	return paths
}

// damageQueueFile spoils a waiting record in the leader's copy, beyond what it can correct alone.
func (r *rig) damageQueueFile(l *load, random *rand.Rand) {
	resume := r.freeze("worker")
	defer resume()
	l.awaitMore(2000)
	leader := r.servers[r.queueLeader()]
	r.t.Log("damage a file of", leader.name)
	// The worker may hold older messages already, so take one that came after it stopped.
	device := 2 * random.IntN(devices/2)
	before := l.acknowledged[device].Load()
	eventually(r.t, func() error {
		if l.acknowledged[device].Load() < before+2*inFlight {
			return fmt.Errorf("%s gets no acknowledgements", deviceID(device))
		}
		return nil
	})
	r.stop(leader)
	if !managedtest.Garble(r.t, filepath.Join(leader.disk.dir, "data"), string(payload(device, int(before)+inFlight+1))) {
		r.t.Fatal("the message is not in the leader's files")
	}
	r.start(leader)
}

// stallPastEveryTimeout holds up the database for longer than a transaction may take, and meanwhile
// each other link for longer than its own timeouts.
func (r *rig) stallPastEveryTimeout() {
	r.t.Log("stall past every timeout")
	defer r.databaseLinks.stall()()
	for _, step := range []struct {
		causes []func() (heal func())
		length time.Duration
	}{
		{[]func() func(){r.queueLinks.stall, func() func() { return r.freeze("mosquitto") }}, 35 * time.Second},
		{[]func() func(){r.deviceLinks.stall, func() func() { return r.freeze("worker") }}, 65 * time.Second},
		{nil, 25 * time.Second},
	} {
		var heals []func()
		for _, cause := range step.causes {
			heals = append(heals, cause())
		}
		time.Sleep(step.length)
		for _, heal := range heals {
			heal()
		}
	}
}

// promoteStandby loses the primary while it has commits that its synchronous standby never got.
func (r *rig) promoteStandby(l *load) {
	r.t.Log("promote a standby")
	standby := processtest.StartStandby(r.t, r.stack.Env["DATABASE_URL"])
	end, err := r.session("ALTER SYSTEM SET synchronous_standby_names = '*'", "SELECT pg_reload_conf()")
	end()
	must.NoError(r.t, err)
	r.stack.AwaitCount(1, `SELECT count(*) FROM pg_stat_replication WHERE sync_state = 'sync' AND state = 'streaming'`)
	l.awaitMore(1000)
	standby.Stop()
	// Each commit whose wait is cut short stays on the primary, where the worker's next try finds it.
	for _, interrupt := range []string{"pg_terminate_backend", "pg_cancel_backend", "pg_terminate_backend"} {
		r.stack.AwaitCount(1, `SELECT sign(count(`+interrupt+`(pid)))::int FROM pg_stat_activity WHERE wait_event = 'SyncRep'`)
		l.awaitMore(1000)
	}
	r.stop(r.servers["postgres"])
	standby.Start()
	standby.Promote()
	r.stack.Env["DATABASE_URL"] = standby.URL
	r.databaseAddress.Store(&must.Get(url.Parse(standby.URL)).Host)
}
