package proxy

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/postern-mcp/postern/internal/audit"
	"github.com/postern-mcp/postern/internal/dispatch"
	"github.com/postern-mcp/postern/internal/wire"
)

const maxObservedID = 64 // bytes

var traceKeys = []string{"traceparent", "tracestate"}

// observe starts the call's metrics and span, and returns what to do once the call has ended.
func observe(c *call) func(*outcome) {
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
	return func(out *outcome) {
		summary := summaryOf(&c.request, &c.trail.record)
		if c.trail.listed {
			summary.Tool = c.trail.record.Tool
		}
		if c.method == wire.GetPrompt && out.sent {
			summary.Prompt = c.params.String("name")
		}
		if out.recorded != audit.OutcomeOK {
			response, _ := out.answer(c) // with an error there is no response
			summary.ErrorCode, summary.ToolError = errorCode(response.Error), wire.ObjectOf(response.Result).True("isError")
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
	if id := r.message.ID; len(id) <= maxObservedID && r.own == nil {
		summary.RequestID = cmp.Or(wire.Text(id), string(id))
	}
	return summary
}

// errorCode leaves out a code that is no number, since an app may have put anything there.
func errorCode(rpcError []byte) string {
	code := string(wire.ObjectOf(rpcError).Get("code"))
	if _, err := strconv.ParseInt(code, 10, 32); err != nil {
		return ""
	}
	return code
}
