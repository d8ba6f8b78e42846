// Package gate is the proxy in front of each Mosquitto. It admits devices at a
// bounded rate, binds them to the identity in their certificate, and acknowledges
// an ingest message only once the queue holds it.
//
// Its files are grouped by the start of their names:
//
//	listener  what every client's connection has: reading, writing, keep-alive, memory, draining
//	session   a device's connection and its session in Mosquitto
//	turns     what devices that take turns are told, and balance among the brokers
//	ingest    a message's way to the queue, and its acknowledgement
//	commands  a stored command's way to a device
//	backend   a backend's connection, and the messages between it and Mosquitto
//
// locks.go has the lock order.
package gate

import (
	"cmp"
	"context"
	"crypto/rand"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/drover-iot/drover/internal/auth/revocation"
	"github.com/drover-iot/drover/internal/dataplane/admission"
	"github.com/drover-iot/drover/internal/dataplane/gate/exchange"
	"github.com/drover-iot/drover/internal/dataplane/health"
	"github.com/drover-iot/drover/internal/dataplane/presence"
	"github.com/drover-iot/drover/internal/dataplane/queue"
	"github.com/drover-iot/drover/internal/mqtt/packet"
	"github.com/drover-iot/drover/internal/pause"
)

const (
	// reviewInterval is how often connections are held against the configuration.
	reviewInterval = 2 * time.Second
	// checkTimeout bounds each of the checks behind a report.
	checkTimeout = 2 * time.Second
)

// Options are what a gate needs from outside.
type Options struct {
	Config func() *Config
	Queue  queue.Producer
	// OpenExchange is called once the pipeline has backends or commands.
	OpenExchange func() (*exchange.Exchange, error)
	// BrokerSocket is the path of Mosquitto's unix socket.
	BrokerSocket string
	// DrainDelay is how long a stopping gate still admits devices, while load balancers learn that it is leaving.
	DrainDelay time.Duration
	// Peers counts the other replicas that take devices now. It is nil for a lone gate.
	Peers func(context.Context) int
	// PeerAdmins lists the replicas' admin ports, this one's too if need be. Without it, nothing is balanced.
	// Without Peers, the replicas are counted by asking them.
	PeerAdmins func(context.Context) []string
}

// Gate is one replica's proxy.
type Gate struct {
	config       func() *Config
	openExchange func() (*exchange.Exchange, error)
	brokerSocket string
	dialSocket   func(ctx context.Context, path string) (net.Conn, error)
	drainDelay   time.Duration
	peers        func(context.Context) int
	peerDoubt    peerDoubt
	peerAdmins   func(context.Context) []string
	peerLoads    atomic.Pointer[peerLoads]
	// instance lets the gate know itself among its peers.
	instance string
	// brokerDownUntil is a time since started.
	brokerDownUntil atomic.Int64

	started                   time.Time
	listener, backendListener *admission.Listener
	// guesses paces the wrong passwords for each username.
	guesses  admission.Pacers
	exchange atomic.Pointer[exchangeClient]
	bridge   atomic.Pointer[bridge]
	dials    *semaphore.Weighted
	memory   memory
	spool    *spool
	devices  *devices
	sessions *sessionTable
	keeper   *recordKeeper
	wills    *wills
	retained *retainedQuota
	// searches paces each device's costly SUBSCRIBEs.
	searches   admission.Pacers
	shares     *queueShares
	allowances allowances
	metrics    metrics
	record     *presence.Tracker
	draining   atomic.Bool
	// enforced is the list of revocations that every connection has been held against.
	enforced atomic.Pointer[revocation.List]
}

// New returns a gate that is ready to Run.
func New(o Options) *Gate {
	g := &Gate{
		config:       o.Config,
		openExchange: o.OpenExchange,
		started:      time.Now(),
		brokerSocket: o.BrokerSocket,
		dialSocket:   dialSocket,
		drainDelay:   o.DrainDelay,
		peers:        o.Peers,
		peerAdmins:   o.PeerAdmins,
		instance:     rand.Text(),
		dials:        semaphore.NewWeighted(maxDials),
		memory:       newMemory(),
		devices:      newDevices(),
		retained:     newRetainedQuota(o.Config),
		shares:       newQueueShares(),
	}
	g.enforced.Store(o.Config().revoked())
	if g.peers == nil && g.peerAdmins != nil {
		g.peers = func(ctx context.Context) int { return g.askPeers(ctx).ready }
	}
	g.peerDoubt.expected = o.Config().limits.Replicas > 1
	g.metrics = newMetrics(g)
	g.keeper, g.wills = newRecordKeeper(g), newWills()
	g.sessions = newSessionTable(g.keeper.erase)
	g.spool = newSpool(o.Queue, time.Now, g.metrics)
	g.listener = admission.NewListener(func() admission.Policy { return o.Config().devicePolicy }, g.metrics.registry)
	g.listener.GiveTurns(g.turnHorizon)
	g.backendListener = g.listener.Beside(func() admission.Policy { return o.Config().backendPolicy })
	g.startRecord()
	return g
}

// Run serves until ctx ends, and then drains. It closes the listeners.
func (g *Gate) Run(ctx context.Context, devices, backends net.Listener) {
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	g.startExchange(running)
	g.startBackends(running)
	go g.spool.run(running)
	go g.keeper.run(running)
	go g.shares.watch(running, g.spool.producer)
	go g.listener.WatchLatency(running)
	if g.peerAdmins != nil {
		go g.watchPeers(running)
		go (&balancer{gate: g}).run(ctx)
	}
	go g.listener.Serve(devices, g.serveDevice)
	go g.backendListener.Serve(backends, g.serveBackend)
	go func() {
		for ingest := g.config().topics.Ingest; pause.For(running, reviewInterval); {
			if now := g.config().topics.Ingest; !slices.Equal(now, ingest) {
				// Subscriptions were judged by the old filters.
				ingest = now
				g.sessions.reviewAll(g.config().topics)
			}
			g.startExchange(running)
			g.startBackends(running)
			g.closeRevoked()
			g.closeRemovedBackends()
		}
	}()
	<-ctx.Done()
	g.drain(running, devices, backends)
	g.flushBackends(running)
}

// closeRevoked ends the connections that a new list revokes. An unchanged list takes no lock.
func (g *Gate) closeRevoked() {
	list := g.config().revoked()
	if list != g.enforced.Load() {
		for _, s := range g.devices.all() {
			if err := list.Check(s.credential); err != nil {
				s.stop(closeFor(packet.NotAuthorized, "%w", err))
			}
		}
		g.enforced.Store(list)
	}
}

func (g *Gate) closeRemovedBackends() {
	config := g.config()
	for _, b := range g.exchange.Load().allBackends() {
		if _, known := config.backends[b.id]; !known {
			b.stop(closeFor(packet.NotAuthorized, "the backend has been removed"))
		}
	}
}

// Report says whether a message sent now would reach the queue.
func (g *Gate) Report(ctx context.Context) health.Report {
	notReady := g.Ready(ctx)
	unstored, queueProblem := g.spool.state()
	var backlog queue.Backlog
	if queueProblem == nil {
		ctx, cancel := context.WithTimeout(ctx, checkTimeout)
		defer cancel()
		backlog, queueProblem = g.spool.producer.Inspect(ctx)
	}
	pace := g.listener.Pace()
	return health.Report{
		Ready:          notReady == nil,
		Checks:         []health.Check{health.NewCheck(health.StageBroker, notReady), health.NewCheck(health.StageQueue, cmp.Or(queueProblem, g.exchange.Load().trouble(), g.backendTrouble()))},
		Connections:    g.devices.connections(),
		DeclaredRate:   pace.Ceiling,
		MeasuredRate:   pace.Measured,
		Unacknowledged: unstored,
		Risks:          backlog.Risks,
		Revocations:    g.enforced.Load().Digest(),
	}
}
