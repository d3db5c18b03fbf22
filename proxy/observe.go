package proxy

import (
	"cmp"
	"slices"

	"github.com/postern-mcp/postern/internal/audit"
	"github.com/postern-mcp/postern/internal/dispatch"
	"github.com/postern-mcp/postern/internal/wire"
)

var traceKeys = []string{"traceparent", "tracestate"}

// observe starts the call's metrics and span, and returns what to do once the call has ended.
func observe(c *call) func() {
	trace, end := c.p.services.Observer(c.params.Value("_meta"), c.header)
	if c.client.Trace = trace; trace != nil && wire.IsRequest(c.message) {
		meta := c.params.Object("_meta").Without(traceKeys...)
		for _, key := range traceKeys {
			if value := trace.Get(key); value != "" {
				meta = meta.With(key, wire.Quote(value))
			}
		}
		c.setParams(c.params.WithObject("_meta", meta))
	}
	return func() {
		summary := summaryOf(&c.request, &c.trail.record)
		if c.trail.listed {
			summary.Tool = c.trail.record.Tool
		}
		end(summary)
	}
}

func summaryOf(r *request, entry *audit.CallRecord) dispatch.Summary {
	summary := dispatch.Summary{
		CallID: entry.CallID, Upstream: entry.Upstream, Method: "other", Rules: entry.Rules, Listens: r.listens(),
		Outcome: cmp.Or(entry.Outcome, audit.OutcomeOK), // a notification that was delivered has no record
	}
	if r.method == methodListen || r.method == methodEnd || slices.Contains(methods, r.method) {
		summary.Method = r.method
	}
	if revision := cmp.Or(r.recordedRevision, r.revision); slices.Contains(wire.Revisions, revision) {
		summary.Revision = revision
	}
	return summary
}
