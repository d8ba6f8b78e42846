// Package fleet is drover fleet, which runs simulated devices against a pipeline.
package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover-iot/drover/internal/cli/access"
	"github.com/drover-iot/drover/internal/cli/cliflags"
	"github.com/drover-iot/drover/internal/dataplane/postgres"
	"github.com/drover-iot/drover/internal/dataplane/settings"
	"github.com/drover-iot/drover/internal/dev/loadgen"
	"github.com/drover-iot/drover/internal/simulator/report"
)

const maxFleetDevices = 1_000_000

type fleetCommand struct {
	where  access.Flags
	policy cliflags.Policy
	output cliflags.Output
	drill  drillFlags

	devices, noTurns                         int
	prefix, address, serverName              string
	provisionURL, databaseURL                string
	readyFile                                string
	duration, interval, keepAlive, patience  time.Duration
	untilRecovered, verify, enrolling, brief bool
}

// Command returns drover fleet.
func Command() *cobra.Command {
	var f fleetCommand
	command := &cobra.Command{
		Use:   "fleet (--pipeline NAME | --dir DIR) --devices N",
		Short: "Run simulated devices on real connections, and measure the result",
		Long: "Run real agents against a pipeline, following its policy, until the duration ends or an interrupt.\n" +
			"Then wait for the last acknowledgements, and print messages acknowledged, rows stored and time to recover.\n" +
			"With --outage it stages one itself, and reports the same figures and page as drover simulate.\n" +
			"The rows stay in the pipeline's table.",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return f.run(command) },
	}
	f.where.AddTo(command)
	f.output.AddTo(command)
	flags := command.Flags()
	flags.IntVar(&f.devices, "devices", 100, "how many devices")
	flags.IntVar(&f.noTurns, "no-turns", 0, "how many of them take no turns, like older firmware")
	flags.BoolVar(&f.brief, "brief", false, "print progress as the fleet gains or loses a quarter of its devices, not each second")
	flags.StringVar(&f.prefix, "prefix", "sim-", "what the devices' ids start with, before a number")
	flags.DurationVar(&f.duration, "duration", 0, "how long to run (default: until interrupted)")
	flags.DurationVar(&f.interval, "interval", time.Second, "the time between one device's messages; 0 sends none")
	flags.DurationVar(&f.keepAlive, "keep-alive", time.Minute, "MQTT's keep-alive; a device notices a silent broker within twice this")
	flags.DurationVar(&f.patience, "wait", time.Minute, "how long to wait at the end for acknowledgements, and then for rows")
	flags.StringVar(&f.address, "address", "", "the HOST:PORT at which to reach the brokers (default: the pipeline's endpoint)")
	flags.StringVar(&f.serverName, "server-name", "", "the name in the brokers' certificate (default: the endpoint's)")
	flags.StringVar(&f.databaseURL, "database-url", "", "the URL at which to reach the database (default: the pipeline's)")
	flags.StringVarP(&f.policy.File, "filename", "f", "", "a manifest with a ReconnectPolicy to follow in place of the pipeline's")
	flags.StringVar(&f.policy.Name, "name", "", "the policy to use, if the file has several")
	flags.StringVar(&f.readyFile, "ready-file", "", "a file to make when all devices are first online")
	flags.BoolVar(&f.untilRecovered, "until-recovered", false, "end once devices have dropped and all are back, and fail otherwise")
	flags.BoolVar(&f.verify, "verify", false, "fail if an acknowledged message is missing from the table, or doubled")
	flags.BoolVar(&f.enrolling, "enrol", false, "enrol through the provisioner, by derived key")
	flags.StringVar(&f.provisionURL, "provision-url", "", "the URL at which to reach the provisioner (default: the pipeline's)")
	f.drill.addTo(command)
	return command
}

func (f *fleetCommand) check() error {
	switch {
	case f.devices < 1 || f.devices > maxFleetDevices:
		return fmt.Errorf("--devices must be from 1 to %d", maxFleetDevices)
	case f.noTurns < 0 || f.noTurns > f.devices:
		return errors.New("--no-turns must be from 0 to --devices")
	case f.duration < 0 || f.patience < 0:
		return errors.New("--duration and --wait must not be negative")
	case f.interval != 0 && f.interval < time.Millisecond:
		return errors.New("--interval must be at least 1ms, or 0")
	case f.keepAlive < time.Second || f.keepAlive > 18*time.Hour:
		return errors.New("--keep-alive must be from 1s to 18h")
	case f.policy.Name != "" && f.policy.File == "":
		return errors.New("--name needs -f")
	case f.provisionURL != "" && !f.enrolling:
		return errors.New("--provision-url needs --enrol")
	case f.enrolling && (f.policy.File != "" || f.serverName != ""):
		return errors.New("with --enrol the provisioner gives the policy and the brokers' name: leave out -f and --server-name")
	}
	return checkFileLimit(f.devices)
}

func (f *fleetCommand) run(command *cobra.Command) error {
	if err := cmp.Or(f.check(), f.drill.check(command)); err != nil {
		return err
	}
	ctx, progress := command.Context(), command.ErrOrStderr()
	pipeline, err := f.where.OpenBrokers(ctx)
	if err != nil {
		return err
	}
	options, target, err := f.plan(command, pipeline)
	if err != nil {
		return err
	}
	options.NoTurns = f.noTurns
	rows, err := f.reachTable(ctx, target, progress)
	if err != nil {
		return err
	}
	staged, err := f.drill.plan(ctx, pipeline, &options)
	if err != nil {
		return err
	}
	fmt.Fprintf(progress, "Starting %d devices\n", f.devices)
	devices, err := loadgen.Start(ctx, options)
	if err != nil {
		return err
	}
	watch := func(ctx context.Context) error { return f.watch(ctx, devices, progress) }
	if staged == nil {
		err = watch(ctx)
	} else {
		err = staged.run(ctx, devices, f.patience, progress, watch)
	}
	if err != nil {
		devices.Close()
		return err
	}
	measured, auditErr := f.finish(devices, rows, progress)
	return errors.Join(f.write(command.OutOrStdout(), measured, staged), auditErr, f.verdict(measured))
}

// write prints the run, and the drill if there was one.
func (f *fleetCommand) write(out io.Writer, measured loadgen.Report, staged *drill) error {
	switch {
	case staged == nil && f.output.JSON:
		return json.NewEncoder(out).Encode(measured)
	case staged == nil:
		return measured.WriteText(out)
	case f.output.JSON:
		return errors.Join(json.NewEncoder(out).Encode(struct {
			loadgen.Report
			Drill report.Figures `json:"drill"`
		}{measured, report.Summarise(staged.runs)}), staged.finish())
	}
	err := measured.WriteText(out)
	fmt.Fprintln(out)
	return errors.Join(err, report.Text(out, staged.runs), staged.finish())
}

// reachTable finds out before the run whether rows can be counted. If not, the result is nil.
func (f *fleetCommand) reachTable(ctx context.Context, target settings.DatabaseTarget, progress io.Writer) (loadgen.Rows, error) {
	rows := func(ctx context.Context, devices, prefixes []string, visit func(string, string)) error {
		return postgres.MessageIDs(ctx, target, devices, prefixes, visit)
	}
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	err := rows(ctx, nil, nil, nil)
	if err == nil {
		return rows, nil
	}
	err = fmt.Errorf("cannot read the table; --database-url names another way to it: %w", err)
	if f.verify {
		return nil, err
	}
	_, err = fmt.Fprintln(progress, "Rows will not be counted:", err)
	return nil, err
}

// watch prints progress until the run should end.
func (f *fleetCommand) watch(ctx context.Context, devices *loadgen.Fleet, progress io.Writer) error {
	ticker := time.NewTicker(100 * time.Millisecond)
	defer ticker.Stop()
	var shown loadgen.Progress
	for announced := false; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		now := devices.Progress()
		if f.worthShowing(now, shown) {
			shown = now
			fmt.Fprintln(progress, now)
		}
		if now.Ready && !announced && f.readyFile != "" {
			announced = true
			if err := os.WriteFile(f.readyFile, nil, 0o644); err != nil {
				return err
			}
		}
		if f.duration > 0 && now.Elapsed >= f.duration || f.untilRecovered && now.Recovered || now.GaveUp == now.Devices {
			return nil
		}
	}
}

// worthShowing allows a line each second. A brief run needs news for it, or a long silence.
func (f *fleetCommand) worthShowing(now, shown loadgen.Progress) bool {
	const longestSilence = 30 * time.Second
	if now.Elapsed.Truncate(time.Second) <= shown.Elapsed {
		return false
	}
	change := max(now.Online-shown.Online, shown.Online-now.Online)
	return !f.brief || 4*change >= now.Devices || change > 0 && now.Online == now.Devices || now.Elapsed-shown.Elapsed >= longestSilence
}

// finish outlives the interrupt that may have ended the run, and ends with a second one.
func (f *fleetCommand) finish(devices *loadgen.Fleet, rows loadgen.Rows, progress io.Writer) (loadgen.Report, error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	fmt.Fprintln(progress, "Waiting for the last acknowledgements and rows")
	draining, cancel := context.WithTimeout(ctx, f.patience)
	defer cancel()
	devices.Drain(draining)
	devices.Close()
	measured := devices.Report()
	if rows == nil {
		return measured, nil
	}
	var err error
	if measured.Audit, err = devices.Audit(ctx, rows, f.patience); err != nil {
		err = fmt.Errorf("count the rows: %w", err)
	}
	return measured, err
}

func (f *fleetCommand) verdict(measured loadgen.Report) error {
	var failures []error
	if f.verify {
		failures = append(failures, measured.Verify())
	}
	switch {
	case measured.Online == 0 && measured.ReadySeconds == nil && measured.Acknowledged == 0:
		failures = append(failures, errors.New("no device is connected"))
	case f.untilRecovered && measured.RecoverySeconds == nil:
		failures = append(failures, errors.New("the run ended before the fleet had dropped and recovered"))
	}
	return errors.Join(failures...)
}
