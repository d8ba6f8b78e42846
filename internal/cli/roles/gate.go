package roles

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover-iot/drover/internal/cli/cliflags"
	"github.com/drover-iot/drover/internal/dataplane/admission"
	"github.com/drover-iot/drover/internal/dataplane/gate"
	"github.com/drover-iot/drover/internal/dataplane/gate/exchange"
	"github.com/drover-iot/drover/internal/dataplane/queue"
	"github.com/drover-iot/drover/internal/dataplane/queue/jetstream"
	"github.com/drover-iot/drover/internal/dataplane/reload"
	"github.com/drover-iot/drover/internal/dataplane/settings"
)

type gateFlags struct {
	roleFlags
	options       gate.Options
	files         gate.Files
	backendListen string
	listen        string
	peersDNS      string
	peers         []string
}

func newGateCommand() *cobra.Command {
	var f gateFlags
	command := newRoleCommand("gate", "Admit devices, and put their messages on the queue", &f.roleFlags, f.run)
	f.addConfig(command)
	f.addQueueAuth(command)
	f.addRevoked(command)
	cliflags.Required(command, &f.files.TLSDir, "tls-dir", "directory with the server's certificate and the devices' authorities")
	cliflags.Required(command, &f.options.BrokerSocket, "broker-socket", "path of Mosquitto's unix socket")
	command.Flags().StringVar(&f.listen, "listen", "127.0.0.1:8883", "address for devices")
	command.Flags().StringVar(&f.backendListen, "backend-listen", "127.0.0.1:8884", "address for backends")
	command.Flags().StringVar(&f.files.PasswordsDir, "passwords-dir", "", "directory with Mosquitto password files")
	command.Flags().StringVar(&f.peersDNS, "peers-dns", "", "name that resolves to the replicas that take devices; without peers, a stopping gate closes all connections at once")
	command.Flags().StringSliceVar(&f.peers, "peers", nil, "the replicas' admin addresses, where no name resolves to them")
	command.MarkFlagsMutuallyExclusive("peers", "peers-dns")
	command.Flags().DurationVar(&f.options.DrainDelay, "drain-delay", 5*time.Second, "how long a stopping gate still admits devices")
	return command
}

func (f *gateFlags) run(ctx context.Context) (err error) {
	steerCollector()
	f.files.Settings, f.files.RevokedDir = f.config, f.revokedDir
	if f.options.Config, err = gate.WatchConfig(ctx, f.files); err != nil {
		return err
	}
	pipeline, err := f.watchSettings(ctx)
	if err != nil {
		return err
	}
	producer, err := f.openQueue(ctx, queue.Producing, pipeline)
	if err != nil {
		return err
	}
	defer producer.Close()
	f.options.Queue = producer
	f.options.OpenExchange = func() (*exchange.Exchange, error) { return f.openExchange(ctx, pipeline) }
	if err := f.findPeers(); err != nil {
		return err
	}
	listener, err := admission.Listen(ctx, f.listen)
	if err != nil {
		return err
	}
	backends, err := admission.Listen(ctx, f.backendListen)
	if err != nil {
		return err
	}
	g := gate.New(f.options)
	defer f.reportDevices(g, pipeline)()
	if err := f.serveAdmin(g); err != nil {
		return err
	}
	slog.Info("listening for devices", "address", listener.Addr().String())
	g.Run(ctx, listener, backends)
	return nil
}

func (f *gateFlags) findPeers() error {
	for _, address := range f.peers {
		if _, _, err := net.SplitHostPort(address); err != nil {
			return fmt.Errorf("--peers: %w", err)
		}
		f.options.PeerAdmins = func(context.Context) []string { return f.peers }
	}
	if f.peersDNS == "" {
		return nil
	}
	_, port, err := net.SplitHostPort(f.adminListen)
	if err != nil {
		return fmt.Errorf("--admin-listen: %w", err)
	}
	f.options.Peers = gate.PeersByDNS(net.DefaultResolver, f.peersDNS)
	f.options.PeerAdmins = gate.AdminsByDNS(net.DefaultResolver, f.peersDNS, port)
	return nil
}

func (f *gateFlags) openExchange(ctx context.Context, pipeline *reload.Value[settings.Pipeline]) (*exchange.Exchange, error) {
	first := pipeline.Get().Exchange
	if first == nil {
		return nil, errors.New("the settings name no server for commands yet")
	}
	password, err := f.watchQueuePassword(ctx)
	if err != nil {
		return nil, err
	}
	server := func() settings.JetStream { return cmp.Or(pipeline.Get().Exchange, first).Server }
	conn, err := jetstream.Connect(first.Server.URL, password, jetstream.Secure(server))
	if err != nil {
		return nil, err
	}
	return exchange.New(conn, server)
}
