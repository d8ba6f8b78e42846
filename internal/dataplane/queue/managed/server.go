// Package managed runs the NATS server behind the managed queue.
package managed

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/errgroup"

	"github.com/drover-iot/drover/internal/dataplane/health"
	"github.com/drover-iot/drover/internal/pause"
)

const (
	// maxRecordBytes holds a full batch followed by the largest packet that a pipeline can allow.
	maxRecordBytes = 8 << 20
	// The stream sets the real limit. Left alone, the server would derive one from the space
	// that is free at start, and refuse to open a stream that has filled its volume.
	maxStoreBytes = 1 << 60

	clusterName = "drover"
)

// Options describe one server.
type Options struct {
	Name     string
	DataDir  string
	Password string
	// Listen and ClusterListen are host:port. Without Peers there is no cluster.
	Listen        string
	ClusterListen string
	Peers         []string
	// CarryOver lets a server that has been alone join its Peers, with all that it holds.
	CarryOver bool
	// MessagesIn counts the messages in a damaged record. If it is nil, a record counts as one.
	MessagesIn func(record []byte) int
	// TLS is nil for a server whose links are all plain.
	TLS func() *TLS
}

// Server is a NATS server that syncs every write before it confirms it.
type Server struct {
	options Options
	base    *server.Options
	reserve reserve
	// losses and risks change only before the server serves.
	losses *losses
	risks  []health.Risk

	peersTime, scrubInterval time.Duration

	step    atomic.Pointer[string]
	serving atomic.Pointer[instance]
	// recovered is set once the server has been healthy, and joining while it only waits for a last peer.
	recovered, joining atomic.Bool
	trapped            chan error
}

// New prepares a server.
func New(o Options) (*Server, error) {
	if o.Password == "" {
		return nil, errors.New("the queue's password is empty")
	}
	options := &server.Options{
		ServerName:        o.Name,
		Authorization:     o.Password,
		JetStream:         true,
		StoreDir:          o.DataDir,
		JetStreamMaxStore: maxStoreBytes,
		SyncAlways:        true,
		MaxPayload:        maxRecordBytes,
		NoSigs:            true,
	}
	var err error
	if options.Host, options.Port, err = splitAddress(o.Listen); err != nil {
		return nil, err
	}
	if len(o.Peers) > 0 {
		options.Cluster = server.ClusterOpts{Name: clusterName, Username: clusterName, Password: o.Password, NoAdvertise: true}
		advertise(options, ownHost(o.Name, o.Peers))
		if options.Cluster.Host, options.Cluster.Port, err = splitAddress(o.ClusterListen); err != nil {
			return nil, err
		}
		for _, peer := range o.Peers {
			options.Routes = append(options.Routes, &url.URL{Scheme: "nats", User: url.UserPassword(clusterName, o.Password), Host: peer})
		}
	}
	s := &Server{
		options: o, base: options, reserve: reserve{o.DataDir, filepath.Join(o.DataDir, reserveFile)},
		peersTime: peersTime, scrubInterval: scrubInterval, trapped: make(chan error, 1),
	}
	s.begin("starting")
	return s, nil
}

func (s *Server) clustered() bool { return len(s.options.Peers) > 0 }

// begin names the step that keeps the server from being ready.
func (s *Server) begin(step string) { s.step.Store(&step) }

// Run serves until ctx ends. It fails where only a new process can go on, and that must then end:
// NATS may be stuck in the middle of reading a damaged file.
func (s *Server) Run(ctx context.Context) error {
	ended := make(chan error, 1)
	go func() {
		for _, step := range []func(context.Context) error{s.recover, s.carryOver, s.serve} {
			if err := step(ctx); err != nil {
				ended <- err
				return
			}
		}
		ended <- nil
	}()
	select {
	case err := <-s.trapped:
		return err
	case err := <-ended:
		if errors.Is(err, context.Canceled) {
			return nil
		}
		return err
	}
}

func (s *Server) serve(ctx context.Context) error {
	s.begin("opening the queue's files")
	s.risks = s.volumeRisks()
	i, err := s.prepare(func(*server.Options) {})
	if err != nil {
		return err
	}
	defer i.stop()
	// The first publishers must not get the room that is for draining.
	if err := errors.Join(i.refuse(s.reserve.adjust(true)), i.start(s.options.Password)); err != nil {
		return err
	}
	if !s.clustered() {
		if err := i.reopenStreams(ctx, storeIn(s.options.DataDir)); err != nil {
			return err
		}
	}
	s.serving.Store(i)
	defer s.serving.Store(nil)
	group, ctx := errgroup.WithContext(ctx)
	for _, task := range []func(context.Context, *instance) error{s.supervise, s.tendRoom, s.scrub, s.watchSkips, s.prepareForPowerCut, s.keepStreamsWide} {
		group.Go(func() error { return task(ctx, i) })
	}
	return group.Wait()
}

func (s *Server) supervise(ctx context.Context, i *instance) error {
	for waited := time.Duration(0); pause.For(ctx, time.Second); {
		if err := i.check(); err != nil {
			return err
		}
		if !s.recovered.Load() {
			s.recovered.Store(i.nats.Healthz(nil).Error == "")
		}
		waited += time.Second
		if !i.awaitsLastPeer(len(s.options.Peers)) {
			waited = 0
		}
		s.joining.Store(waited >= joinTime)
	}
	return nil
}

// Ready fails until the server has recovered its data and caught up with its peers. Two new servers that
// wait for the third are ready, because Kubernetes gives a lone server its peers only once they are.
func (s *Server) Ready(context.Context) error {
	i := s.serving.Load()
	if i == nil {
		return errors.New(*s.step.Load())
	}
	if problem := i.nats.Healthz(nil).Error; problem != "" && !s.joining.Load() {
		return errors.New(problem)
	}
	return nil
}

// Report is Ready, as a report, with the risks of the volume.
func (s *Server) Report(ctx context.Context) health.Report {
	err := s.Ready(ctx)
	report := health.Report{Ready: err == nil, Checks: []health.Check{health.NewCheck(health.StageQueue, err)}}
	if s.serving.Load() != nil {
		report.Risks = s.risks
	}
	return report
}

// Metrics are the server's own. Workers report on the stream.
func (s *Server) Metrics() prometheus.Gatherer {
	registry := prometheus.NewRegistry()
	promauto.With(registry).NewGaugeFunc(prometheus.GaugeOpts{Name: "drover_queue_clients", Help: "Gates and workers connected to this queue server."},
		func() float64 {
			if i := s.serving.Load(); i != nil {
				return float64(i.nats.NumClients() - 1) // one is the server's own
			}
			return 0
		})
	return registry
}

// ownHost finds a pod's DNS name among its peers', or returns "".
func ownHost(name string, peers []string) string {
	for _, peer := range peers {
		if host, _, err := net.SplitHostPort(peer); err == nil && strings.HasPrefix(host, name+".") {
			return host
		}
	}
	return ""
}

// advertise has the servers tell their clients of this one. A gate that started when there was one server knows no other.
func advertise(options *server.Options, host string) {
	if host != "" {
		options.ClientAdvertise, options.Cluster.NoAdvertise = net.JoinHostPort(host, strconv.Itoa(options.Port)), false
	}
}

func splitAddress(address string) (string, int, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return "", 0, err
	}
	number, err := strconv.Atoi(port)
	if err != nil {
		return "", 0, fmt.Errorf("address %q: %w", address, err)
	}
	return host, number, nil
}
