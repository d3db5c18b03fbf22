package certs

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestFilesReloadAndKeepTheLastGoodPair(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		certFile, keyFile := filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
		first, second := time.Now().Add(time.Hour), time.Now().Add(2*time.Hour)
		cert, key := harness.Certificate(t, first)
		write(t, certFile, cert)
		write(t, keyFile, key)
		var log bytes.Buffer
		files, err := OpenFiles(certFile, keyFile, slog.New(slog.NewTextHandler(&log, nil)))
		if err != nil {
			t.Fatal(err)
		}
		serves := func(when string, want time.Time) {
			t.Helper()
			time.Sleep(rereadAfter)
			if got, err := files.TLSConfig().GetCertificate(nil); err != nil || !got.Leaf.NotAfter.Equal(want) {
				t.Errorf("%s: the wrong certificate is served (%v)", when, err)
			}
		}

		cert, key = harness.Certificate(t, second)
		write(t, certFile, cert)
		serves("with only the certificate replaced", first)
		serves("a second later", first)
		if n := strings.Count(log.String(), "keeping the old certificate"); n != 1 {
			t.Errorf("the mismatch was logged %d times", n)
		}
		write(t, keyFile, strings.ReplaceAll(key, "\n", "\r\n"))
		serves("with both replaced", second)

		cert, key = harness.Certificate(t, time.Now().Add(-time.Hour))
		write(t, certFile, cert)
		write(t, keyFile, key)
		serves("with an expired pair", second)
		if _, err := OpenFiles(certFile, keyFile, slog.Default()); err == nil || !strings.Contains(err.Error(), "expired") {
			t.Errorf("opening an expired pair: %v", err)
		}
	})
}
