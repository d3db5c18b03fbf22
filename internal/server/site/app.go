package site

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/postern-mcp/postern/internal/config"
)

const connectWithin = 10 * time.Second

// app relays requests so that the app sees what a browser on its own machine would send: its own Host and
// Origin, and no sign of a proxy. Apps that were made for loopback refuse anything else.
type app struct {
	httputil.ReverseProxy
	transport    *http.Transport
	inner, outer string // the app's origin, and the site's
	log          *slog.Logger
	failures     rate.Sometimes // a page retries
}

func newApp(site *config.Site, roots *x509.CertPool, log *slog.Logger) *app {
	dialer := &net.Dialer{Timeout: connectWithin}
	a := &app{inner: site.URL, outer: site.Origin, log: log, failures: rate.Sometimes{Interval: 10 * time.Second}}
	a.transport = &http.Transport{
		DialContext: dialer.DialContext, TLSClientConfig: &tls.Config{RootCAs: roots}, TLSHandshakeTimeout: connectWithin,
		DisableCompression: true, MaxIdleConnsPerHost: 32, IdleConnTimeout: time.Minute,
	}
	if site.Socket != "" {
		a.transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return dialer.DialContext(ctx, "unix", site.Socket)
		}
	}
	a.ReverseProxy = httputil.ReverseProxy{
		Transport: a.transport, Rewrite: a.inward, ModifyResponse: a.outward, ErrorHandler: a.fail,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}
	return a
}

func (a *app) inward(r *httputil.ProxyRequest) {
	target, _ := url.Parse(a.inner) // the configuration has checked it
	r.SetURL(target)
	r.Out.URL.RawQuery = r.In.URL.RawQuery // nothing here reads it, so it need not be made unambiguous
	header := r.Out.Header
	deleteHeaders(header, forwardedHeader) // ReverseProxy drops only three of those that a proxy in front adds
	// Another page's Origin stays as it is, for the app to refuse if policy has not.
	moveOrigin(header, "Origin", a.outer, a.inner)
	moveOrigin(header, "Referer", a.outer, a.inner)
	if strings.Contains(header.Get("Referer"), arrivalPath) {
		header.Del("Referer")
	}
	cookies := strings.Split(strings.Join(header["Cookie"], "; "), ";")
	header.Del("Cookie")
	if kept := strings.TrimSpace(strings.Join(slices.DeleteFunc(cookies, posternCookie.MatchString), ";")); kept != "" {
		header.Set("Cookie", kept)
	}
}

var (
	// A cookie without a name is sent back as its value alone, so "=postern-site=x" is one of these too.
	posternCookie = regexp.MustCompile(`(?i)^[\s=]*(__Host-)?postern-`)
	cookieDomain  = regexp.MustCompile(`(?i);\s*domain\s*=[^;]*`)
	cookieSecure  = regexp.MustCompile(`(?i);\s*secure\s*(;|$)`)
	sharedCaching = regexp.MustCompile(`(?i)^\s*(public|private|s-maxage\s*=.*)?\s*$`)

	forwardedHeader = regexp.MustCompile(`(?i)^X-Forwarded-`)
	// CDNs (RFC 9213), Varnish and nginx obey these in place of Cache-Control.
	sharedCachingHeader = regexp.MustCompile(`(?i)-Cache-Control$|^(Surrogate-Control|Edge-Control|X-Accel-Expires)$`)
)

func (a *app) outward(response *http.Response) error {
	header := response.Header
	moveOrigin(header, "Location", a.inner, a.outer)
	moveOrigin(header, "Content-Location", a.inner, a.outer)

	// The site and the console usually share a domain, and these would reach all of it.
	header.Del("Clear-Site-Data")
	cookies := slices.DeleteFunc(header["Set-Cookie"], posternCookie.MatchString)
	header.Del("Set-Cookie")
	for _, cookie := range cookies {
		if cookie = cookieDomain.ReplaceAllString(cookie, ""); strings.HasPrefix(a.outer, "https:") && !cookieSecure.MatchString(cookie) {
			cookie += "; Secure"
		}
		header.Add("Set-Cookie", cookie)
	}

	header.Add("Content-Security-Policy", "frame-ancestors 'self'") // it only adds to the app's own

	// A CDN in front would otherwise give what it has kept to anyone.
	deleteHeaders(header, sharedCachingHeader)
	caching := slices.DeleteFunc(strings.Split(strings.Join(header["Cache-Control"], ","), ","), sharedCaching.MatchString)
	header.Set("Cache-Control", strings.Join(append([]string{"private"}, caching...), ","))
	return nil
}

func deleteHeaders(header http.Header, names *regexp.Regexp) {
	maps.DeleteFunc(header, func(name string, _ []string) bool { return names.MatchString(name) })
}

// moveOrigin changes the origin of a header's URL, if it is from.
func moveOrigin(header http.Header, name, from, to string) {
	if rest, ok := strings.CutPrefix(header.Get(name), from); ok && (rest == "" || strings.ContainsAny(rest[:1], "/?#")) {
		header.Set(name, to+rest)
	}
}

func (a *app) fail(w http.ResponseWriter, r *http.Request, err error) {
	if r.Context().Err() == nil {
		a.failures.Do(func() { a.log.Error("a site's app does not answer", "error", err) })
	}
	showProblem(w, http.StatusBadGateway, problem{
		Title: "The app does not answer", Text: "Check that it is running. The cause is in Postern's log.", Link: a.outer + "/", Action: "Try again",
	})
}
