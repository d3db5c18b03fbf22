package certs

import (
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/netutil"
)

// More wait their turn, so that port 80 cannot use up the open files that HTTPS needs.
const maxPlainConnections = 512

// listenHTTP returns nil if there is to be no HTTP listener.
func listenHTTP(address string, log *slog.Logger) net.Listener {
	if address == "" {
		return nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		log.Warn("carrying on with the TLS-ALPN challenge alone, and no redirect from HTTP", "error", err)
		return nil
	}
	return listener
}

func serveHTTP(listener net.Listener, handler http.Handler, log *slog.Logger) *http.Server {
	server := &http.Server{
		Handler:        handler,
		ReadTimeout:    10 * time.Second,
		WriteTimeout:   10 * time.Second,
		MaxHeaderBytes: 16 << 10,
		ErrorLog:       slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}
	server.SetKeepAlivesEnabled(false)
	go func() {
		if err := server.Serve(netutil.LimitListener(listener, maxPlainConnections)); !errors.Is(err, http.ErrServerClosed) {
			log.Error("the HTTP listener stopped", "error", err)
		}
	}()
	return server
}

// redirect sends a browser to the host that it named if that is served, and otherwise to the public one. A
// request with a body or a credential is refused, since a client that followed
// would work, and go on sending its secrets in the clear.
func redirect(public *url.URL, serves func(host string) bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet && r.Method != http.MethodHead || r.Header.Get("Authorization") != "" {
			http.Error(w, "This request was not encrypted. Use https://"+public.Host+", and replace any secret that it carried.", http.StatusBadRequest)
			return
		}
		target := url.URL{Scheme: "https", Host: public.Host, Path: r.URL.Path, RawPath: r.URL.RawPath, RawQuery: r.URL.RawQuery}
		if named := strings.ToLower((&url.URL{Host: r.Host}).Hostname()); named != public.Hostname() && serves(named) {
			target.Host = strings.TrimSuffix(named+":"+public.Port(), ":")
		}
		http.Redirect(w, r, target.String(), http.StatusPermanentRedirect)
	})
}
