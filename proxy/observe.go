package proxy

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"

	"github.com/postern-mcp/postern/internal/wire"
)

// Observer is told as each call begins, with the request's _meta and HTTP
// headers, either of which may be nil. What it returns in trace is sent to the
// upstream, in both. It must not block.
type Observer func(meta json.RawMessage, header http.Header) (trace http.Header, end func(Summary))

// Summary is what became of a call. Only policy can put a client's text into it, as the name of a rule.
type Summary struct {
	CallID   string
	Upstream string   // empty if it was refused before one was found
	Method   string   // "other" for one that Postern does not know
	Tool     string   // empty unless the upstream lists it
	Revision string   // empty for one that Postern does not know
	Outcome  string   // as in the audit log
	Rules    []string // likewise
	Listens  bool     // it lasts as long as its client likes
}

var traceKeys = []string{"traceparent", "tracestate"}

// observe returns what to do once the call has ended.
func (c *call) observe() func() {
	trace, end := c.p.options.Observer(c.params.Value("_meta"), c.header)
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
		summary := summaryOf(&c.request, &c.record)
		summary.CallID, summary.Upstream = c.client.ID, c.route.Name
		if c.input.Tool.Status != "" {
			summary.Tool = clip(c.input.Tool.Name)
		}
		end(summary)
	}
}

func (p *Proxy) observeRejection(r *request, entry *record) {
	_, end := p.options.Observer(r.params.Value("_meta"), r.header)
	end(summaryOf(r, entry))
}

func summaryOf(r *request, entry *record) Summary {
	summary := Summary{
		CallID: entry.CallID, Upstream: entry.Upstream, Method: "other", Rules: entry.Rules, Listens: r.listens(),
		Outcome: cmp.Or(entry.Outcome, outcomeOK), // a notification that was delivered has no record
	}
	if r.method == methodListen || r.method == methodEnd || slices.Contains(methods, r.method) {
		summary.Method = r.method
	}
	if revision := cmp.Or(r.recordedRevision, r.revision); slices.Contains(wire.Revisions, revision) {
		summary.Revision = revision
	}
	return summary
}
