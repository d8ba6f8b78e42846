package roles

import (
	"context"
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/drover-iot/drover/internal/dataplane/gate"
	"github.com/drover-iot/drover/internal/dataplane/health"
	"github.com/drover-iot/drover/internal/dataplane/postgres"
	"github.com/drover-iot/drover/internal/dataplane/presence"
	"github.com/drover-iot/drover/internal/dataplane/reload"
	"github.com/drover-iot/drover/internal/dataplane/settings"
	"github.com/drover-iot/drover/internal/usertext"
)

// recordPassword is read at each use. A pipeline with a source has no such file, and no record.
func (f *roleFlags) recordPassword() string {
	text, _ := os.ReadFile(filepath.Join(f.queueAuthDir, settings.QueuePasswordFile)) // an empty one opens nothing
	return usertext.Line(text)
}

// reportDevices has a gate report until stop is called, which is after it has drained.
func (f *roleFlags) reportDevices(g *gate.Gate, pipeline *reload.Value[settings.Pipeline]) (stop func()) {
	record := func() *settings.Record { return pipeline.Get().Record }
	reporter := g.Reporter()
	reporter.Broker, _ = os.Hostname() // it is only a label
	reporter.Send = presence.NewLink(record, f.recordPassword).Send
	reporter.Enabled = func() bool { return record() != nil }
	f.warning = func() *health.Warning {
		return recordWarning("WorkersUnreachable", "The gate "+reporter.Broker+" cannot report on its devices", reporter.Problem())
	}
	return inBackground(reporter.Run, func(ctx context.Context) { g.RecordExpiries(ctx, reporter.Leads) })
}

// keepRecord has a worker take the gates' reports until stop is called.
func (f *roleFlags) keepRecord(pipeline *reload.Value[settings.Pipeline], target *reload.Value[settings.DatabaseTarget]) (stop func()) {
	store := postgres.NewRecord(func() settings.DatabaseTarget { return *target.Get() })
	keeper := &presence.Keeper{
		Store: store, Record: func() *settings.Record { return pipeline.Get().Record }, Password: f.recordPassword,
		Certificate: func() (*tls.Certificate, error) {
			pair, err := tls.LoadX509KeyPair(filepath.Join(f.queueAuthDir, settings.RecordCertFile), filepath.Join(f.queueAuthDir, settings.RecordKeyFile))
			return &pair, err
		},
	}
	f.warning = func() *health.Warning {
		return recordWarning("RefusedByDatabase", "The workers cannot keep the device record", keeper.Problem())
	}
	return inBackground(func(ctx context.Context) {
		defer store.Close()
		keeper.Run(ctx)
	})
}

func recordWarning(reason, what string, problem error) *health.Warning {
	if problem == nil {
		return nil
	}
	return &health.Warning{Type: health.WarningDeviceRecordFailing, Reason: reason, Message: fmt.Sprintf(
		"%s: %.1000s. Messages do not depend on it. To do without it, set spec.deviceRecord.enabled to false", what, problem)}
}

func inBackground(tasks ...func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var group sync.WaitGroup
	for _, task := range tasks {
		group.Go(func() { task(ctx) })
	}
	return func() {
		cancel()
		group.Wait()
	}
}

// warned is a role whose report has one more warning at times.
type warned struct {
	health.Role
	warning func() *health.Warning
}

func (w warned) Report(ctx context.Context) health.Report {
	report := w.Role.Report(ctx)
	// An outage of the database has its own check, and is no reason to turn the record off.
	databaseDown := slices.ContainsFunc(report.Checks, func(c health.Check) bool { return c.Stage == health.StageDatabase && c.Problem != "" })
	if w.warning == nil || databaseDown {
		return report
	}
	if warning := w.warning(); warning != nil {
		report.Warnings = append(report.Warnings, *warning)
	}
	return report
}
