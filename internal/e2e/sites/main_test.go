// Package sites_test opens apps' own pages through the built binary.
package sites_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/consoletest"
	"github.com/postern-mcp/postern/internal/e2e/harness/forms"
)

func TestMain(m *testing.M) { harness.Main(m) }

const (
	consoleName = "mcp.postern.test"
	siteName    = "app.postern.test"
	otherName   = "other.postern.test"

	upstreamPath = "/upstream" // where Postern itself looks for the app's tools
)

// webApp notes the requests that reach it. Like an app made for loopback, it refuses a WebSocket of another origin.
type webApp struct {
	*httptest.Server
	*http.ServeMux
	mu   sync.Mutex
	seen []*http.Request
}

func newWebApp(t *testing.T) *webApp {
	app := &webApp{ServeMux: http.NewServeMux()}
	app.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		size, _ := io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "text/html")
		fmt.Fprintf(w, "<link rel=icon href=data:,><p>The app got %d bytes.", size)
	})
	app.HandleFunc("/ws", func(w http.ResponseWriter, r *http.Request) {
		conn, err := websocket.Accept(w, r, nil)
		if err != nil {
			return
		}
		stream := websocket.NetConn(r.Context(), conn, websocket.MessageText)
		defer stream.Close()
		_, _ = io.Copy(stream, stream) // until either side hangs up
	})
	app.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		app.mu.Lock()
		if r.URL.Path != upstreamPath {
			app.seen = append(app.seen, r.Clone(context.Background()))
		}
		app.mu.Unlock()
		app.ServeHTTP(w, r)
	}))
	t.Cleanup(app.Close)
	return app
}

// take returns the requests since it was last called.
func (a *webApp) take() (seen []*http.Request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	seen, a.seen = a.seen, nil
	return seen
}

func (a *webApp) sawNothing(t *testing.T) {
	t.Helper()
	for _, r := range a.take() {
		t.Errorf("the app got %s %s", r.Method, r.URL)
	}
}

// sites gives the app two names.
func (a *webApp) sites() string {
	return fmt.Sprintf("\nsites: {%s: {upstream: app}, %s: {url: %q}}\nupstreams: {app: {type: mcp, url: %q}}\n", siteName, otherName, a.URL, a.URL+upstreamPath)
}

// server is a Postern with one certificate for all the names.
type server struct {
	*harness.Server
	console, site, other string // origins
	base                 string // of its configuration
	transport            *http.Transport
}

func newServer(t *testing.T, addr, config string) *server {
	_, port, _ := net.SplitHostPort(addr)
	origin := func(name string) string { return "https://" + net.JoinHostPort(name, port) }
	certificate, key := harness.Certificate(t, time.Now().Add(time.Hour), consoleName, siteName, otherName)
	s := &server{console: origin(consoleName), site: origin(siteName), other: origin(otherName)}
	s.base = "public_url: " + s.console + "\ntls: {cert_file: cert.pem, key_file: key.pem}\n"
	s.Server = harness.New(t, harness.Options{Addr: addr, Config: s.base + config, Files: map[string]string{"cert.pem": certificate, "key.pem": key}})
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(certificate))
	s.transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DialContext: func(ctx context.Context, network, target string) (net.Conn, error) {
		if strings.Contains(target, ".postern.test:") {
			target = addr
		}
		return new(net.Dialer).DialContext(ctx, network, target)
	}}
	s.URL, s.HTTP.Transport = s.console, s.transport
	return s
}

func start(t *testing.T, config string) *server {
	t.Parallel()
	s := newServer(t, harness.FreeAddr(t), config)
	s.Start()
	return s
}

// asTab has a request accept a page, as a browser's tab does, unless it says otherwise.
type asTab struct{ http.RoundTripper }

func (a asTab) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Header.Get("Accept") == "" {
		r = r.Clone(r.Context())
		r.Header.Set("Accept", "text/html")
	}
	return a.RoundTripper.RoundTrip(r)
}

func (s *server) browser(more ...string) *forms.Browser {
	return forms.New(asTab{s.transport}, append(more, s.console, s.site, s.other)...)
}

func (s *server) administrator(t *testing.T) *forms.Browser {
	t.Helper()
	b := s.browser()
	wantPage(t, b.Open(s.site).Submit("password", consoletest.Password), http.StatusOK, "The app got")
	return b
}

func wantPage(t *testing.T, page *forms.Page, status int, text string) {
	t.Helper()
	if page.Status != status || !strings.Contains(page.Text(), text) {
		t.Errorf("got %d %q at %v, want %d with %q", page.Status, page.Text(), page.URL, status, text)
	}
}

// send makes a request as a page's script would. Its headers are names and values in turn.
func send(t *testing.T, b *forms.Browser, method, url string, body io.Reader, headers ...string) (status int, header http.Header, text string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, body)
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Accept", "*/*")
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := b.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body)
	return response.StatusCode, response.Header, string(answer)
}

// echoing opens a WebSocket, and sees a message come back.
func (s *server) echoing(t *testing.T, b *forms.Browser) *websocket.Conn {
	t.Helper()
	conn, _, err := websocket.Dial(t.Context(), s.site+"/ws", &websocket.DialOptions{HTTPClient: b.Client, HTTPHeader: http.Header{"Origin": {s.site}}}) //nolint:bodyclose // the connection owns it
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.CloseNow() })
	wantEcho(t, conn)
	return conn
}

func wantEcho(t *testing.T, conn *websocket.Conn) {
	t.Helper()
	_ = conn.Write(t.Context(), websocket.MessageText, []byte("hi")) // the read shows a failure
	if _, text, err := conn.Read(t.Context()); string(text) != "hi" {
		t.Fatalf("the echo is %q: %v", text, err)
	}
}

func wantEnd(t *testing.T, conn *websocket.Conn) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	if _, _, err := conn.Read(ctx); err == nil || ctx.Err() != nil {
		t.Errorf("the WebSocket stayed open: %v", err)
	}
}
