package roles

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/drover-iot/drover/internal/cli/cliflags"
	"github.com/drover-iot/drover/internal/dataplane/queue/jetstream"
	"github.com/drover-iot/drover/internal/dataplane/queue/managed"
)

type queueFlags struct {
	roleFlags
	options managed.Options
}

func newQueueCommand() *cobra.Command {
	var f queueFlags
	command := newRoleCommand("queue", "Run a server of the managed JetStream queue", &f.roleFlags, f.run)
	f.addQueueAuth(command)
	command.Flags().StringVar(&f.config, "config", "", "the pipeline's settings file, which says whether to serve profiles")
	cliflags.Required(command, &f.options.DataDir, "data-dir", "directory for the queue's messages")
	command.Flags().StringVar(&f.options.Name, "name", "queue", "this server's name, the same at every start")
	command.Flags().StringVar(&f.options.Listen, "listen", "127.0.0.1:4222", "address for gates and workers")
	command.Flags().StringVar(&f.options.ClusterListen, "cluster-listen", "127.0.0.1:6222", "address for the other servers")
	command.Flags().StringSliceVar(&f.options.Peers, "peers", nil, "host:port of every server, when there are several")
	command.Flags().BoolVar(&f.options.CarryOver, "carry-over", false, "if the data directory is that of a lone server, move its messages and commands to the three")
	return command
}

func (f *queueFlags) run(ctx context.Context) error {
	steerCollector()
	password, err := f.watchQueuePassword(ctx)
	if err != nil {
		return err
	}
	f.options.Password = password()
	if f.options.TLS, err = managed.WatchTLS(ctx, f.queueAuthDir); err != nil {
		return err
	}
	f.options.MessagesIn = jetstream.MessagesIn
	server, err := managed.New(f.options)
	if err != nil {
		return err
	}
	if err := f.serveAdmin(server); err != nil {
		return err
	}
	return server.Run(ctx)
}
