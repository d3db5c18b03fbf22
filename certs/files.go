package certs

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"sync"
	"time"
)

// Reading again at a handshake, unlike watching, also follows the swapped
// symbolic links of certbot and Kubernetes.
const rereadAfter = time.Second

// Files is a certificate and key in PEM files. When they change the new pair is
// served; while they are broken or do not match, the last good pair is.
type Files struct {
	certFile, keyFile string
	log               *slog.Logger

	mu      sync.Mutex
	current *tls.Certificate
	readAt  time.Time
	failure string // as last logged
}

// OpenFiles reads the pair, and fails unless it can be served now.
func OpenFiles(certFile, keyFile string, log *slog.Logger) (*Files, error) {
	f := &Files{certFile: certFile, keyFile: keyFile, log: log, readAt: time.Now()}
	var err error
	if f.current, err = f.read(); err != nil {
		return nil, err
	}
	return f, nil
}

// TLSConfig serves the current pair, over HTTP/2 or HTTP/1.1.
func (f *Files) TLSConfig() *tls.Config {
	return serverConfig(f.certificate)
}

func (f *Files) read() (*tls.Certificate, error) {
	pair, err := tls.LoadX509KeyPair(f.certFile, f.keyFile)
	if err != nil {
		return nil, fmt.Errorf("%s and %s must be a PEM certificate chain and its key, readable by this user: %w", f.certFile, f.keyFile, err)
	}
	if time.Now().After(pair.Leaf.NotAfter) {
		return nil, fmt.Errorf("the certificate in %s expired on %s; renew it", f.certFile, pair.Leaf.NotAfter.Format(time.DateOnly))
	}
	return &pair, nil
}

func (f *Files) certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.readAt) >= rereadAfter {
		f.reread()
	}
	return f.current, nil
}

func (f *Files) reread() {
	f.readAt = time.Now()
	pair, err := f.read()
	if err != nil {
		if err.Error() != f.failure {
			f.log.Error("keeping the old certificate", "error", err)
		}
		f.failure = err.Error()
		return
	}
	if !pair.Leaf.Equal(f.current.Leaf) {
		f.log.Info("certificate reloaded", "file", f.certFile, "expires", pair.Leaf.NotAfter)
	}
	f.current, f.failure = pair, ""
}
