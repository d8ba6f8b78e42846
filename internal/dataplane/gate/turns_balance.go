package gate

import (
	"context"
	"slices"
	"time"

	"github.com/drover-iot/drover/internal/dataplane/settings"
	"github.com/drover-iot/drover/internal/mqtt/packet"
	"github.com/drover-iot/drover/internal/pause"
	"github.com/drover-iot/drover/internal/policy/pacer"
)

const (
	balanceStep = 100 * time.Millisecond
	// searchInterval is the least time between two searches for devices to move.
	searchInterval = 2 * time.Second
	// searchPerConnection spaces them further on a large gate, so that they take a fixed share of its time.
	searchPerConnection = 200 * time.Microsecond
)

var errMoved = closeFor(packet.AdministrativeAction, "moved to even out the brokers")

// balancer moves devices off a broker that has more than its share.
type balancer struct {
	gate *Gate
	// decider is given the time since the gate's start.
	decider pacer.Balancer
	// candidates are what is left of the latest search, so that no device is moved twice before all have been once.
	candidates []*session
	nextSearch time.Duration
}

func (b *balancer) run(ctx context.Context) {
	for pause.For(ctx, balanceStep) {
		b.step(time.Since(b.gate.started))
	}
}

func (b *balancer) step(now time.Duration) {
	g := b.gate
	mode := g.config().limits.Balance
	peers := g.peerLoads.Load()
	if peers == nil || mode == settings.BalanceNone {
		b.candidates = nil
		return
	}
	// A move would make a device send again what waits for the queue.
	_, queueProblem := g.spool.state()
	own := g.Load()
	due := b.decider.Due(now, pacer.Load{
		Own: own.Connections, Total: peers.total, Brokers: peers.ready + 1, Rate: min(own.Rate, peers.rate),
		Busy: own.Busy || !own.Ready || peers.busy || peers.ready+1 < g.config().limits.Replicas || queueProblem != nil,
	})
	rest := max(searchInterval, time.Duration(own.Connections)*searchPerConnection)
	if due > 0 && len(b.candidates) == 0 && now >= b.nextSearch {
		b.candidates = slices.DeleteFunc(g.devices.all(), func(s *session) bool { return !s.movable(mode) })
		b.nextSearch = now + rest
	}
	if due == 0 && now >= b.nextSearch {
		b.candidates = nil // or it would keep connections that have ended in memory
	}
	for ; due > 0 && len(b.candidates) > 0; b.candidates = b.candidates[1:] {
		if s := b.candidates[0]; s.movable(mode) {
			s.stop(plannedMove{error: errMoved})
			g.metrics.moves.Inc()
			b.nextSearch = now + rest
			due--
		}
	}
}

// movable tells whether balance may end the connection. By default that must cost the device nothing:
// it comes back at once, and leaves no session, will or other connection behind.
func (s *session) movable(mode string) bool {
	if !s.connected.Load() || s.reading.Err() != nil {
		return false
	}
	return mode == settings.BalanceAll || s.hello.Turns && !s.hasWill && !s.state.persistent() && len(s.gate.devices.of(s.id)) == 1
}
