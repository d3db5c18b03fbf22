package proxy

import (
	"context"

	"github.com/postern-mcp/postern/internal/wire"
)

// Clients get a list of tools while an app is down: an adapter's own, or the other upstreams' part of a merged one.
// With this header, which `postern doctor` sends, the list fails instead, and says why.
const headerCheckApps = "Postern-Check-Apps"

func (r *request) checksApps() bool {
	return r.method == wire.ListTools && r.header.Get(headerCheckApps) != "" && r.params.String("cursor") == ""
}

// failedApp returns the failure of the first upstream that is down, of those that the caller may use.
func (m *merged) failedApp(ctx context.Context) (wire.Message, bool) {
	responses := make([]wire.Message, len(m.table.routes))
	m.eachRoute(ctx, 3*mergeTimeout, func(ctx context.Context, i int, to *route) {
		responses[i], _ = m.ask(ctx, to, *m.request) // a failure is in the response
	})
	for _, response := range responses {
		if wire.Code(response) == wire.CodeInternal {
			return response, true
		}
	}
	return wire.Message{}, false
}
