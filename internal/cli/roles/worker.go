package roles

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/drover-iot/drover/internal/cli/access"
	"github.com/drover-iot/drover/internal/cli/cliflags"
	"github.com/drover-iot/drover/internal/dataplane/postgres"
	"github.com/drover-iot/drover/internal/dataplane/queue"
	"github.com/drover-iot/drover/internal/dataplane/reload"
	"github.com/drover-iot/drover/internal/dataplane/settings"
	"github.com/drover-iot/drover/internal/dataplane/worker"
)

type workerFlags struct {
	roleFlags
	databaseDir string
}

func newWorkerCommand() *cobra.Command {
	var f workerFlags
	command := newRoleCommand("worker", "Move messages from the queue into PostgreSQL", &f.roleFlags, f.run)
	f.addConfig(command)
	f.addQueueAuth(command)
	cliflags.Required(command, &f.databaseDir, "database-dir", "directory with the database's Secret")
	return command
}

func (f *workerFlags) run(ctx context.Context) error {
	steerCollector()
	pipeline, err := f.watchSettings(ctx)
	if err != nil {
		return err
	}
	target, err := reload.Watch(ctx, func() (settings.DatabaseTarget, error) { return access.MountedDatabase(f.config, f.databaseDir) }, f.config, f.databaseDir)
	if err != nil {
		return err
	}
	consumer, err := f.openQueue(ctx, queue.Consuming, pipeline)
	if err != nil {
		return err
	}
	defer consumer.Close()
	sink := postgres.NewSink(func() settings.DatabaseTarget { return *target.Get() })
	defer sink.Close()
	w := worker.New(consumer, sink)
	w.MaxRowsPerSecond = func() int { return pipeline.Get().Workers.MaxRowsPerSecond }
	defer f.keepRecord(pipeline, target)()
	if err := f.serveAdmin(w); err != nil {
		return err
	}
	w.Run(ctx)
	return nil
}
