package gate

import (
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// originOf is the Origin that policy judges. Under Referrer-Policy: no-referrer
// a browser sends "null" for a page's own forms; Sec-Fetch-Site, which no page
// can set, tells that apart from a sandboxed frame, and it counts as no origin.
func originOf(r *http.Request) string {
	origin := strings.Join(r.Header["Origin"], ", ")
	if origin == "null" && r.Header.Get("Sec-Fetch-Site") == "same-origin" {
		return ""
	}
	return origin
}

var requestHeaders = []string{"accept", "authorization", "content-type", "last-event-id", "traceparent", "tracestate", "baggage"}

// answerCORS lets an origin that policy has allowed read the response, and
// reports whether the request was a preflight, which it has then answered.
// Credentials are never allowed, so no other origin can use a cookie of ours.
func answerCORS(w http.ResponseWriter, r *http.Request, origin string) bool {
	header := w.Header()
	header.Set("Access-Control-Allow-Origin", origin)
	header.Add("Vary", "Origin")
	if r.Method != http.MethodOptions || r.Header.Get("Access-Control-Request-Method") == "" {
		header.Set("Access-Control-Expose-Headers", "Mcp-Session-Id, Mcp-Protocol-Version, WWW-Authenticate, Retry-After")
		return false
	}
	// Each tool names its own Mcp-Param-* headers, and CORS has no patterns.
	var allowed []string
	for name := range strings.SplitSeq(strings.Join(r.Header["Access-Control-Request-Headers"], ","), ",") {
		name = strings.ToLower(strings.TrimSpace(name))
		if slices.Contains(requestHeaders, name) || strings.HasPrefix(name, "mcp-") && httpguts.ValidHeaderFieldName(name) {
			allowed = append(allowed, name)
		}
	}
	if len(allowed) > 0 {
		header.Set("Access-Control-Allow-Headers", strings.Join(allowed, ", "))
	}
	header.Add("Vary", "Access-Control-Request-Headers")
	header.Set("Access-Control-Allow-Methods", "GET, POST, DELETE")
	header.Set("Access-Control-Max-Age", "600")
	w.WriteHeader(http.StatusNoContent)
	return true
}
