package worker

import (
	"context"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/drover-iot/drover/internal/dataplane/health"
	"github.com/drover-iot/drover/internal/dataplane/queue"
)

type metrics struct {
	registry                                        *prometheus.Registry
	duplicates, rejected, unreadable, writeFailures prometheus.Counter
	writeTime                                       prometheus.Histogram
}

func newMetrics(w *Worker) metrics {
	registry := prometheus.NewRegistry()
	with := promauto.With(registry)
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	gauge := func(name, help string, value func(*status) float64) {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 {
			w.status.mu.Lock()
			defer w.status.mu.Unlock()
			return value(&w.status)
		})
	}
	gauge("drover_messages_lost", "Acknowledged messages that the pipeline is known to have lost in the last seven days.", func(s *status) float64 {
		return float64(countLost(s.losses.with(s.state.Losses)))
	})
	gauge("drover_messages_rejected", "Messages that are set aside because the database refused them.", func(s *status) float64 { return float64(s.state.Rejected) })
	gauge("drover_worker_upkeep_failing", "1 if the last two rounds of this worker's upkeep of the tables have failed.", func(s *status) float64 {
		return float64(len(s.upkeepWarnings()))
	})
	gauge("drover_queue_full_in_seconds", "While no rows can be written, the time until acknowledgements stall. Otherwise +Inf.", func(s *status) float64 {
		return s.filling.secondsLeft()
	})
	registry.MustRegister(fleetMetrics{w})
	ofQueue := func(name, help string, value func(queue.Backlog) float64) {
		gauge(name, help, func(s *status) float64 { return value(s.backlog) })
	}
	ofQueue("drover_queue_bytes", "Size of what waits in the queue.", func(b queue.Backlog) float64 { return float64(b.Bytes) })
	ofQueue("drover_queue_messages", "Messages that wait in Kafka, RabbitMQ or SQS, which tell no size.", func(b queue.Backlog) float64 { return float64(b.Messages) })
	ofQueue("drover_queue_limit_bytes", "Size at which the queue is full, or 0 if unknown.", func(b queue.Backlog) float64 { return float64(b.LimitBytes) })
	ofQueue("drover_queue_age_seconds", "How long the oldest message has been in the queue.", func(b queue.Backlog) float64 {
		if b.Oldest.IsZero() {
			return 0
		}
		return time.Since(b.Oldest).Seconds()
	})
	for _, stage := range []string{health.StageQueue, health.StageDatabase} {
		with.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "drover_worker_stage_up", Help: "1 if this worker can use the stage.", ConstLabels: prometheus.Labels{"stage": stage},
		}, func() float64 {
			if slices.Contains(w.Report(context.Background()).Checks, health.Check{Stage: stage}) {
				return 1
			}
			return 0
		})
	}
	with.NewCounterFunc(prometheus.CounterOpts{Name: "drover_worker_rows_total", Help: "Rows inserted."}, func() float64 { return float64(w.rows.Load()) })
	return metrics{
		registry:      registry,
		duplicates:    counter("drover_worker_duplicates_total", "Messages skipped because their row was there already."),
		rejected:      counter("drover_worker_rejected_total", "Messages that the database refused for their content, and that were set aside."),
		unreadable:    counter("drover_worker_unreadable_records_total", "Queue records that held no message, and were kept beside the table."),
		writeFailures: counter("drover_worker_write_failures_total", "Attempts to write a batch that failed, and were repeated."),
		writeTime:     with.NewHistogram(prometheus.HistogramOpts{Name: "drover_worker_write_seconds", Help: "Time to prepare, insert and commit a batch, with any wait for a connection."}),
	}
}

// Metrics cover the queue too, so every worker reports the same figures for it.
func (w *Worker) Metrics() prometheus.Gatherer { return w.metrics.registry }
