package policybundle

import (
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/policy"
)

// world is a web server with one bundle, and a Postern that follows it.
type world struct {
	*testing.T
	cfg     *config.Config
	private []byte
	feed    *Feed
	used    []string // revisions

	mu        sync.Mutex
	served    []byte
	downloads int
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newWorld(t *testing.T) *world {
	w, dir := &world{T: t}, t.TempDir()
	web := httptest.NewTLSServer(w)
	t.Cleanup(web.Close)
	public, private, _ := ed25519.GenerateKey(nil)
	w.private = pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(private))})
	write := func(name, kind string, der []byte) string {
		name = filepath.Join(dir, name)
		return must(name, os.WriteFile(name, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
	}
	w.cfg = &config.Config{DataDir: dir, Policy: config.Policy{Bundle: &config.Bundle{
		URL: web.URL + "/b.tar.gz?sig=hush", Token: "let-me-in", CAFile: write("ca.pem", "CERTIFICATE", web.Certificate().Raw),
		PublicKey: write("bundle.pem", "PUBLIC KEY", must(x509.MarshalPKIXPublicKey(public))),
	}}}
	return w
}

func (w *world) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	w.mu.Lock()
	defer w.mu.Unlock()
	etag := fmt.Sprintf(`"%x"`, sha256.Sum256(w.served))
	switch {
	case w.served == nil || r.Header.Get("Authorization") != "Bearer let-me-in":
		out.WriteHeader(http.StatusNotFound)
	case r.Header.Get("If-None-Match") == etag:
		out.WriteHeader(http.StatusNotModified)
	default:
		w.downloads++
		out.Header().Set("ETag", etag)
		out.Header().Set("Content-Encoding", "gzip")
		_, _ = out.Write(w.served)
	}
}

func (w *world) serve(archive []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.served = archive
}

func (w *world) build(revision string, at time.Time) []byte {
	dir := w.TempDir()
	must(0, os.WriteFile(filepath.Join(dir, "a.rego"), []byte("package postern.request"), 0o600))
	archive, _, err := policy.BuildBundle(dir, revision, at, w.private)
	return must(archive, err)
}

func (w *world) use(b *policy.Bundle) error {
	if b.Revision == "broken" {
		return errors.New("it does not compile")
	}
	w.used = append(w.used, b.Revision)
	return nil
}

func (w *world) start() error {
	w.feed = must(Open(w.cfg))
	return errors.Join(w.feed.Start(w.Context(), w.use), w.feed.Save())
}

// poll serves an archive, and checks what the status then says.
func (w *world) poll(archive []byte, inForce, trouble string) {
	w.Helper()
	w.serve(archive)
	_ = w.feed.Poll(w.Context(), w.use)
	w.wantStatus(inForce, trouble)
}

func (w *world) wantStatus(inForce, trouble string) {
	w.Helper()
	text, err := w.feed.Status(w.Context())
	text = fmt.Sprint(text, err)
	if w.used[len(w.used)-1] != inForce || !strings.Contains(text, "revision "+inForce+" is in force") ||
		(err == nil) != (trouble == "") || !strings.Contains(text, trouble) || strings.Contains(text, "hush") {
		w.Errorf("after %v the status is %q; want %s and %q", w.used, text, inForce, trouble)
	}
}

var longAgo = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

func TestTheLastGoodBundleStaysInForce(t *testing.T) {
	w := newWorld(t)
	if err := w.start(); err == nil || !strings.Contains(err.Error(), "no policy bundle to serve with") {
		t.Fatalf("it started without a bundle: %v", err)
	}
	one := w.build("one", longAgo)
	w.serve(one)
	must(0, w.start())
	if w.poll(one, "one", ""); w.downloads != 1 || len(w.used) != 1 {
		t.Errorf("an unchanged bundle took %d downloads and %d loads", w.downloads, len(w.used))
	}
	for trouble, archive := range map[string][]byte{
		"answered 404":     nil,
		"not a whole":      []byte("<html>Sign in</html>"),
		"not by a key":     newWorld(t).build("foreign", longAgo.Add(time.Hour)),
		"does not compile": w.build("broken", longAgo.Add(time.Hour)),
		"in the future":    w.build("early", time.Now().AddDate(1, 0, 0)),
	} {
		w.poll(archive, "one", trouble)
		must(0, w.start())
		w.wantStatus("one", trouble)
	}
	w.poll(w.build("two", longAgo.Add(time.Minute)), "two", "")

	w.serve(nil)
	if b, err := must(Open(w.cfg)).Peek(t.Context()); err != nil || b.Revision != "two" {
		t.Errorf("a command sees %v, %v", b, err)
	}
	w.cfg.Policy.Bundle.URL = strings.Replace(w.cfg.Policy.Bundle.URL, "b.tar", "other.tar", 1)
	if w.start() == nil {
		t.Error("it started with the bundle of another URL")
	}
}

func TestAKeptBundleIsVerifiedAgain(t *testing.T) {
	w := newWorld(t)
	w.serve(w.build("one", longAgo))
	must(0, w.start())
	w.cfg.Policy.Bundle.PublicKey = newWorld(t).cfg.Policy.Bundle.PublicKey
	if err := w.start(); err == nil || !strings.Contains(err.Error(), "the one that was kept is refused") {
		t.Errorf("got %v", err)
	}
}

func TestAnOlderBundleIsRefused(t *testing.T) {
	w := newWorld(t)
	undated := w.build("undated", time.Time{})
	w.serve(undated)
	must(0, w.start())
	w.poll(w.build("three", longAgo.Add(3*time.Hour)), "three", "")
	for range 2 {
		w.poll(w.build("two", longAgo.Add(2*time.Hour)), "three", "before one that has been in force")
		w.poll(undated, "three", "it was in force before")
		must(0, w.start())
	}
	w.poll(w.build("two", longAgo.Add(4*time.Hour)), "two", "")
}

func TestARedirectKeepsTheTokenAtItsOrigin(t *testing.T) {
	for target, want := range map[string]string{
		"https://a.example/new": "Bearer x", "https://files.a.example/b": "", "https://a.example:444/b": "", "http://a.example/b": "refused",
	} {
		next := httptest.NewRequest(http.MethodGet, target, nil)
		next.Header = http.Header{"Authorization": {"Bearer x"}, "Referer": {"https://a.example/b?sig=hush"}}
		got := "refused"
		if checkRedirect(next, []*http.Request{httptest.NewRequest(http.MethodGet, "https://a.example/b", nil)}) == nil {
			got = next.Header.Get("Authorization") + next.Referer()
		}
		if got != want {
			t.Errorf("%s: %q", target, got)
		}
	}
}
