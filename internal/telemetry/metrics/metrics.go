// Package metrics counts what a server does, for Prometheus.
package metrics

import (
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/postern-mcp/postern/internal/dispatch"
)

// From Postern's own share of a call to the default call_timeout.
var durationBuckets = []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300, 1800}

// Metrics is one server's series. A nil Metrics counts nothing.
type Metrics struct {
	registry *prometheus.Registry

	calls          *prometheus.CounterVec
	durations      *prometheus.HistogramVec
	refusals       *prometheus.CounterVec
	signInFailures *prometheus.CounterVec
	reloaded       *prometheus.GaugeVec

	// Apart, so that strangers cannot use up the names that calls need.
	callRules, httpRules, signInReasons labelValues
}

// New returns the series of a server that has just started.
func New(version string) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	add := promauto.With(registry)
	add.NewGauge(prometheus.GaugeOpts{
		Name: "postern_build_info", Help: "Always 1.", ConstLabels: prometheus.Labels{"version": version},
	}).Set(1)
	m := &Metrics{
		registry: registry,
		calls: add.NewCounterVec(prometheus.CounterOpts{
			Name: "postern_calls_total", Help: "Calls that have ended, with the outcome that the audit log gives them.",
		}, []string{"upstream", "method", "outcome"}),
		durations: add.NewHistogramVec(prometheus.HistogramOpts{
			Name: "postern_call_duration_seconds", Help: "How long calls took, but for listening streams.", Buckets: durationBuckets,
		}, []string{"upstream", "method"}),
		refusals: add.NewCounterVec(prometheus.CounterOpts{
			Name: "postern_refusals_total", Help: "Refusals before sign-in (stage http) and after it (stage call), by rule.",
		}, []string{"stage", "rule"}),
		signInFailures: add.NewCounterVec(prometheus.CounterOpts{
			Name: "postern_sign_in_failures_total", Help: "Refusals at a step of signing in.",
		}, []string{"step", "reason"}),
		reloaded: add.NewGaugeVec(prometheus.GaugeOpts{
			Name: "postern_last_reload_successful", Help: "0 while an edit of the configuration or the policy has been refused.",
		}, []string{"what"}),
	}
	m.Reloaded("configuration", true)
	return m
}

// Call counts a call that has ended.
func (m *Metrics) Call(call *dispatch.Summary, took time.Duration) {
	if m == nil {
		return
	}
	m.calls.WithLabelValues(call.Upstream, call.Method, call.Outcome).Inc()
	if !call.Listens {
		m.durations.WithLabelValues(call.Upstream, call.Method).Observe(took.Seconds())
	}
	if call.Outcome == "denied" {
		for _, rule := range call.Rules {
			m.refusals.WithLabelValues("call", m.callRules.admit(rule)).Inc()
		}
	}
}

// Refused counts a refusal of someone who has not signed in, by its reason in
// the audit log: a rule, or "step: reason" where signing in failed.
func (m *Metrics) Refused(reason string) {
	if m == nil {
		return
	}
	if !strings.Contains(reason, ": ") {
		m.refusals.WithLabelValues("http", m.httpRules.admit(reason)).Inc()
		return
	}
	step, cause, named := strings.Cut(m.signInReasons.admit(reason), ": ")
	if !named {
		cause = other
	}
	m.signInFailures.WithLabelValues(step, cause).Inc()
}

// Reloaded notes how a reload of the "configuration" or the "policy" went.
func (m *Metrics) Reloaded(what string, ok bool) {
	if m == nil {
		return
	}
	m.reloaded.WithLabelValues(what).Set(Truth(ok))
	if ok && what == "configuration" {
		m.reloaded.WithLabelValues("policy").Set(1) // a configuration is read with its policies
	}
}

// Gauge adds a series that is read at each scrape.
func (m *Metrics) Gauge(name, help string, read func() float64) {
	m.registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, read))
}

// Truth is a gauge's value for yes or no.
func Truth(yes bool) float64 {
	if yes {
		return 1
	}
	return 0
}
