package server

import (
	"context"
	"encoding/json"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/audit"
	"github.com/postern-mcp/postern/internal/dispatch"
	"github.com/postern-mcp/postern/internal/policytool"
	"github.com/postern-mcp/postern/internal/telemetry/metrics"
	"github.com/postern-mcp/postern/internal/telemetry/tracing"
)

// openObservers comes before the parts that they are told of.
func (s *Server) openObservers(ctx context.Context) error {
	if s.cfg.Metrics != nil {
		s.metrics = metrics.New(s.version)
	}
	collector := s.cfg.Tracing
	if collector == nil {
		return nil
	}
	roots, err := readRoots(s.cfg, collector.CAFile, "tracing", "ca_file")
	if err != nil {
		return err
	}
	s.tracer, err = tracing.New(ctx, tracing.Options{
		Endpoint: collector.Endpoint, Headers: collector.Headers, Roots: roots, Sample: float64(*collector.Sample), Version: s.version, Log: s.log,
	})
	if err == nil {
		s.atClose(s.tracer.Close)
	}
	return err
}

// observer is nil unless metrics or traces are on.
func (s *Server) observer() dispatch.Observer {
	if s.metrics == nil && s.tracer == nil {
		return nil
	}
	return func(meta json.RawMessage, header http.Header) (trace http.Header, end func(dispatch.Summary)) {
		began, endSpan := time.Now(), func(dispatch.Summary) {}
		if s.tracer != nil {
			trace, endSpan = s.tracer.Begin(meta, header)
		}
		return trace, func(call dispatch.Summary) {
			s.metrics.Call(&call, time.Since(began))
			endSpan(call)
		}
	}
}

// countedAudit is the audit log, with its refusals of strangers counted in the metrics too, and the time noted at which each rule fired.
type countedAudit struct {
	*audit.Log
	metrics *metrics.Metrics
	monitor *policytool.Monitor
}

func (a countedAudit) Refused(address, reason string) {
	a.Log.Refused(address, reason)
	a.metrics.Refused(reason)
	a.monitor.NoteRules(reason[strings.LastIndex(reason, " ")+1:]) // it may start with the step of signing in
}

func (a countedAudit) Sum(record *audit.CallRecord, extraBytes int) bool {
	summed := a.Log.Sum(record, extraBytes)
	if summed {
		a.monitor.NoteCall(record)
	}
	return summed
}

func (a countedAudit) Append(event string, fields any) error {
	switch record := fields.(type) {
	case *audit.CallRecord:
		if event == "call" {
			a.monitor.NoteCall(record)
		}
	case interface{ FiredRules() []string }:
		a.monitor.NoteRules(record.FiredRules()...)
	}
	return a.Log.Append(event, fields)
}

func (s *Server) countedAudit() countedAudit { return countedAudit{s.audit, s.metrics, s.monitor} }

// serveMetrics comes after the parts that its gauges read.
func (s *Server) serveMetrics() error {
	m := s.metrics
	if m == nil {
		return nil
	}
	m.Gauge("postern_requests_in_flight", "HTTP requests under way, open streams among them.", func() float64 { return float64(s.open.Load()) })
	m.Gauge("postern_message_memory_bytes", "What the messages in flight are charged against limits.memory.", func() float64 { return float64(s.proxy.MemoryUsed()) })
	m.Gauge("postern_connections", "Open connections from clients.", func() float64 { return float64(s.connections.Open()) })
	m.Gauge("postern_audit_writable", "0 while the audit log cannot be written.", func() float64 { return metrics.Truth(s.audit.Ready() == nil) })
	m.Gauge("postern_holds_pending", "Calls that wait for approval; NaN while the store cannot be read.", s.pendingHolds)
	if s.tls != nil {
		host := s.cfg.PublicHost()
		m.Gauge("postern_certificate_expiry_timestamp_seconds", "When the served certificate expires; 0 while there is none.", func() float64 {
			if served := s.certificate(host); served != nil {
				return float64(served.NotAfter.Unix())
			}
			return 0
		})
	}
	listener, err := Listen(s.cfg.Metrics.Listen)
	if err != nil {
		return s.cfg.Mistake(err.Error(), "metrics", "listen")
	}
	s.atClose(m.Serve(listener, s.log).Close)
	s.log.Info("metrics are on", "url", "http://"+s.cfg.Metrics.Listen+"/metrics")
	return nil
}

func (s *Server) pendingHolds() float64 {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	n, err := s.approvals.CountPending(ctx)
	if err != nil {
		return math.NaN()
	}
	return float64(n)
}
