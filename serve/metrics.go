package serve

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	registry               *prometheus.Registry
	requests               *prometheus.CounterVec
	queued                 *prometheus.GaugeVec
	latency, waiting, rows *prometheus.HistogramVec
}

type modelMetrics struct {
	queued                 prometheus.Gauge
	latency, waiting, rows prometheus.Observer
}

func newMetrics(held *budget) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with, labels, seconds := promauto.With(registry), []string{"model", "version"}, prometheus.ExponentialBuckets(100e-6, 2, 19)
	histogram := func(name, help string, buckets []float64) *prometheus.HistogramVec {
		return with.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
	}
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "octane_held_bytes", Help: "Memory held by requests and their answers."},
		func() float64 { return float64(held.used.Load()) })
	return &metrics{
		registry: registry,
		requests: with.NewCounterVec(prometheus.CounterOpts{Name: "octane_requests_total", Help: "Inference requests, by outcome."},
			[]string{"model", "version", "code"}),
		queued:  with.NewGaugeVec(prometheus.GaugeOpts{Name: "octane_queued_requests", Help: "Requests that wait for a worker."}, labels),
		latency: histogram("octane_request_seconds", "Time taken by successful requests.", seconds),
		waiting: histogram("octane_queue_seconds", "Time from joining the queue to running.", seconds),
		rows:    histogram("octane_batch_rows", "Rows in each run.", prometheus.ExponentialBuckets(1, 2, 10)),
	}
}

func (m *metrics) of(name, version string) modelMetrics {
	return modelMetrics{
		m.queued.WithLabelValues(name, version), m.latency.WithLabelValues(name, version),
		m.waiting.WithLabelValues(name, version), m.rows.WithLabelValues(name, version),
	}
}
