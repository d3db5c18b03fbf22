package sites_test

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/consoletest"
	"github.com/postern-mcp/postern/internal/e2e/harness/forms"
)

func TestTheAppSeesABrowserOnItsOwnMachine(t *testing.T) {
	app := newWebApp(t)
	app.HandleFunc("/login", func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Set-Cookie"] = []string{"session=1; Domain=postern.test; Path=/", "theme=dark; secure", "__Host-postern-site=x; Secure; Path=/", "=postern-console=x"}
		w.Header().Set("Clear-Site-Data", `"cookies"`)
		w.Header().Set("Cache-Control", "public, max-age=60, s-maxage=600")
		for _, name := range []string{"CDN-Cache-Control", "Cloudflare-CDN-Cache-Control", "Surrogate-Control", "X-Accel-Expires"} {
			w.Header().Set(name, "max-age=600")
		}
		w.Header().Set("Location", app.URL+"/home?a=1")
		w.WriteHeader(http.StatusCreated)
	})
	s := start(t, consoletest.Auth+app.sites())
	b := s.administrator(t)

	_, header, _ := send(t, b, http.MethodPost, s.site+"/login", nil)
	for name, want := range map[string][]string{
		"Set-Cookie": {"session=1; Path=/; Secure", "theme=dark; secure"}, "Location": {s.site + "/home?a=1"}, "Cache-Control": {"private, max-age=60"}, "Clear-Site-Data": nil,
		"Cdn-Cache-Control": nil, "Cloudflare-Cdn-Cache-Control": nil, "Surrogate-Control": nil, "X-Accel-Expires": nil,
	} {
		if !slices.Equal(header[name], want) {
			t.Errorf("%s is %q, want %q", name, header[name], want)
		}
	}

	app.take()
	const target, size = "/files/a%2Fb%20c?x=1;y=%zz", 20 << 20
	_, _, text := send(t, b, http.MethodPut, s.site+target, strings.NewReader(strings.Repeat("a", size)),
		"Origin", s.site, "Referer", s.site+"/home", "Authorization", "Bearer the-apps-own", "X-Forwarded-For", "192.0.2.1", "X-Forwarded-Port", "443")
	r := app.take()[0]
	if r.RequestURI != target || "http://"+r.Host != app.URL || !strings.Contains(text, fmt.Sprint(size)) {
		t.Errorf("the app got %s at %s: %s", r.RequestURI, r.Host, text)
	}
	for name, want := range map[string]string{
		"Origin": app.URL, "Referer": app.URL + "/home", "Cookie": "session=1; theme=dark", "Authorization": "Bearer the-apps-own", "X-Forwarded-For": "", "X-Forwarded-Port": "",
	} {
		if got := strings.Join(r.Header[name], ", "); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}

	app.Close()
	wantPage(t, b.Open(s.site), http.StatusBadGateway, "The app does not answer")
	s.WaitLog("connection refused")
}

func TestAStreamArrivesAsItIsWrittenAndHoldsUpNoRestart(t *testing.T) {
	app := newWebApp(t)
	app.HandleFunc("/events", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, "data: first\n\n")
		_ = http.NewResponseController(w).Flush() // the read shows a failure
		<-r.Context().Done()
	})
	s := start(t, consoletest.Auth+app.sites())
	response, err := s.administrator(t).Get(s.site + "/events")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if line, err := bufio.NewReader(response.Body).ReadString('\n'); line != "data: first\n" {
		t.Errorf("read %q: %v", line, err)
	}
	s.Stop()
}

func TestALocalSiteOnAUnixSocket(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("", "site") // a test's own folder has too long a name
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	listener, err := net.Listen("unix", filepath.Join(dir, "app.sock"))
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go http.Serve(listener, newWebApp(t).ServeMux) //nolint:errcheck // it ends with the listener
	s := harness.Start(t, harness.Options{Config: consoletest.Auth +
		fmt.Sprintf("sites: {app.localhost: {upstream: app}}\nupstreams: {app: {type: mcp, url: \"unix:%s\"}}", listener.Addr())})
	site := strings.Replace(s.URL, "127.0.0.1", "app.localhost", 1)
	b := forms.New(asTab{&http.Transport{Dial: func(network, _ string) (net.Conn, error) { return net.Dial(network, s.Addr) }}}, s.URL, site)
	defer b.CloseIdleConnections()
	wantPage(t, b.Open(site).Submit("password", consoletest.Password), http.StatusOK, "The app got")
}
