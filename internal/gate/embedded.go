package gate

import "net/http"

// Embedded reports whether a browser made the request for a page of another origin, and not to open a page.
// SameSite does not keep a cookie from such a request when both hosts share a domain, as a site and the console do.
func Embedded(r *http.Request) bool {
	from := r.Header.Get("Sec-Fetch-Site")
	return (from == "same-site" || from == "cross-site") && r.Header.Get("Sec-Fetch-Mode") != "navigate"
}
