package metrics

import (
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/net/netutil"
)

const (
	maxScrapers    = 64
	maxScrapes     = 4
	scrapePatience = 30 * time.Second
)

// Serve serves /metrics on the listener, until the server that it returns is closed.
func (m *Metrics) Serve(listener net.Listener, log *slog.Logger) *http.Server {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", localOnly(promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{
		MaxRequestsInFlight: maxScrapes,
		DisableCompression:  true, // it is loopback
	})))
	server := &http.Server{
		Handler:        mux,
		ReadTimeout:    scrapePatience,
		WriteTimeout:   scrapePatience,
		MaxHeaderBytes: 16 << 10,
		ErrorLog:       slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}
	go func() {
		if err := server.Serve(netutil.LimitListener(listener, maxScrapers)); !errors.Is(err, http.ErrServerClosed) {
			log.Error("the metrics listener stopped", "error", err)
		}
	}()
	return server
}

// localOnly keeps out a web page whose name has been pointed at loopback.
func localOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if host := (&url.URL{Host: r.Host}).Hostname(); net.ParseIP(host) == nil && !strings.EqualFold(host, "localhost") {
			http.Error(w, "Scrape by IP address or as localhost.", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}
