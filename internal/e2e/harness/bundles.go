package harness

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

// BundleHost serves one policy bundle over HTTPS, with an ETag, and has a key to sign it with.
type BundleHost struct {
	URL string
	Dir string // has signing.pem, bundle.pem and ca.pem

	t         testing.TB
	mu        sync.Mutex
	archive   []byte
	fetches   map[string]int // since the archive last changed, by the bearer token
	unchanged int
}

// NewBundleHost answers 404 until something is published.
func NewBundleHost(t testing.TB) *BundleHost {
	h := &BundleHost{t: t, Dir: t.TempDir(), fetches: map[string]int{}}
	server := httptest.NewTLSServer(h)
	t.Cleanup(server.Close)
	h.URL = server.URL + "/postern.tar.gz"
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	private, privateErr := x509.MarshalPKCS8PrivateKey(key)
	public, publicErr := x509.MarshalPKIXPublicKey(key.Public())
	write := func(name, kind string, der []byte) error {
		return os.WriteFile(filepath.Join(h.Dir, name), pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600)
	}
	if err := errors.Join(privateErr, publicErr, write("signing.pem", "PRIVATE KEY", private), write("bundle.pem", "PUBLIC KEY", public),
		write("ca.pem", "CERTIFICATE", server.Certificate().Raw)); err != nil {
		t.Fatal(err)
	}
	return h
}

// Config is the policy section of a server that polls each second, and sends the token.
func (h *BundleHost) Config(token string) string {
	return fmt.Sprintf("\npolicy:\n  bundle: {url: %q, public_key: %q, ca_file: %q, every: 1s, token: %q}\n",
		h.URL, filepath.Join(h.Dir, "bundle.pem"), filepath.Join(h.Dir, "ca.pem"), token)
}

// Build returns what `postern policy bundle` makes of some files.
func (h *BundleHost) Build(revision string, files map[string]string) []byte {
	h.t.Helper()
	builder := New(h.t, Options{})
	for name, text := range files {
		builder.WriteFile(filepath.Join("policy", name), text)
	}
	builder.MustRun("policy", "bundle", "--signing-key", filepath.Join(h.Dir, "signing.pem"), "--revision", revision)
	archive, err := os.ReadFile(filepath.Join(builder.Dir, "bundle.tar.gz"))
	if err != nil {
		h.t.Fatal(err)
	}
	return archive
}

// Publish replaces the bundle. With nil there is none.
func (h *BundleHost) Publish(archive []byte) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.archive, h.unchanged = archive, 0
	clear(h.fetches)
}

// Fetches counts the requests with a token since the bundle last changed.
func (h *BundleHost) Fetches(token string) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.fetches["Bearer "+token]
}

// Unchanged counts the requests since then that had its ETag.
func (h *BundleHost) Unchanged() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.unchanged
}

func (h *BundleHost) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.fetches[r.Header.Get("Authorization")]++; h.archive == nil {
		http.NotFound(w, r)
		return
	}
	tag := fmt.Sprintf(`"%x"`, sha256.Sum256(h.archive))
	if r.Header.Get("If-None-Match") == tag {
		h.unchanged++
	}
	w.Header().Set("ETag", tag)
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(h.archive))
}
