package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/postern-mcp/postern/certs"
	"github.com/postern-mcp/postern/internal/config"
)

// A route that takes large bodies or streams, as /mcp does, moves its own deadlines.
const (
	readPatience   = 10 * time.Second
	writePatience  = 2 * time.Minute
	idleConnection = 2 * time.Minute
	maxHeaderBytes = 64 << 10
)

func listen(address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("%s is in use; stop the program that has it, which may be another Postern, or listen on another port", address)
	case errors.Is(err, syscall.EACCES):
		return nil, fmt.Errorf("this user may not listen on %s; use the systemd unit, or run: sudo setcap cap_net_bind_service=+ep \"$(command -v postern)\"", address)
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		return nil, fmt.Errorf("%s is not an address of this machine; leave the address out to listen on all of them", address)
	}
	return listener, err
}

type serveEvent struct {
	Version   string   `json:"version"`
	Policy    string   `json:"policy"`
	Upstreams []string `json:"upstreams"`
}

func (s *server) openHTTP(context.Context) error {
	tlsConfig, err := s.openTLS()
	if err != nil {
		return err
	}
	event := serveEvent{version(), s.policy.Current().Revision(), s.cfg.Upstreams.Names()}
	if err := s.audit.Append("serve", event); err != nil {
		return err
	}
	s.setRoutes()
	s.http = &http.Server{
		Handler:                      s,
		TLSConfig:                    tlsConfig,
		ReadTimeout:                  readPatience,
		WriteTimeout:                 writePatience,
		IdleTimeout:                  idleConnection,
		MaxHeaderBytes:               maxHeaderBytes,
		HTTP2:                        &http.HTTP2Config{WriteByteTimeout: writePatience, SendPingTimeout: idleConnection},
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     log.New(connectionLog{s.log}, "", 0),
	}
	s.limitConnections()
	if err := s.serveMetrics(tlsConfig); err != nil {
		return err
	}
	go func() {
		if tlsConfig != nil {
			s.failed <- s.http.ServeTLS(s.listener, "", "")
		} else {
			s.failed <- s.http.Serve(s.listener)
		}
	}()
	if !s.signIn.Open() {
		s.log.Warn("every client gets 404; set auth.password, run `postern token create`, or undo `postern off`")
	}
	s.log.Info("serving", "url", s.cfg.PublicURL+"/mcp", "listen", s.cfg.Listen, "upstreams", strings.Join(event.Upstreams, ","),
		"policy", event.Policy, "data_dir", s.cfg.DataDir, "version", event.Version)
	return nil
}

// openTLS returns nil for plain HTTP.
func (s *server) openTLS() (*tls.Config, error) {
	switch {
	case s.cfg.TLS == nil:
		return nil, nil
	case s.cfg.TLS.ACME == nil:
		files, err := openCertificateFiles(s.cfg, s.log)
		if err != nil {
			return nil, err
		}
		return files.TLSConfig(), nil
	}
	roots, err := acmeRoots(s.cfg)
	if err != nil {
		return nil, err
	}
	acme := s.cfg.TLS.ACME
	options := certs.ACMEOptions{
		PublicURL: s.cfg.PublicURL, Addr: s.listener.Addr().(*net.TCPAddr), Email: acme.Email, Directory: acme.Directory,
		Roots: roots, Dir: filepath.Join(s.cfg.DataDir, certificatesDir), Log: s.log,
	}
	if s.store.Shared() {
		options.Storage = s.store.Certificates()
	}
	if acme.HTTPListen != config.HTTPOff {
		options.HTTPListen = acme.HTTPListen
	}
	managed, err := certs.StartACME(options)
	if err != nil {
		return nil, err
	}
	s.atClose(managed.Close)
	return managed.TLSConfig(), nil
}

func openCertificateFiles(cfg *config.Config, log *slog.Logger) (*certs.Files, error) {
	files, err := certs.OpenFiles(cfg.TLS.CertFile, cfg.TLS.KeyFile, log)
	if err != nil {
		return nil, cfg.Mistake(err.Error(), "tls", "cert_file")
	}
	return files, nil
}

// acmeRoots returns nil for the system's roots.
func acmeRoots(cfg *config.Config) (*x509.CertPool, error) {
	file := cfg.TLS.ACME.CAFile
	if file == "" {
		return nil, nil
	}
	roots, err := systemRootsWith(file)
	if err != nil {
		return nil, cfg.Mistake(err.Error(), "tls", "acme", "ca_file")
	}
	return roots, nil
}

// connectionLog takes net/http's complaints. Any stranger can cause a failed
// handshake, so only what is the server's own trouble is logged by default.
type connectionLog struct{ log *slog.Logger }

func (c connectionLog) Write(line []byte) (int, error) {
	text, level := strings.TrimSpace(string(line)), slog.LevelDebug
	_, complaint, _ := strings.Cut(text, ": ")
	if strings.HasPrefix(complaint, "panic serving") || strings.HasPrefix(complaint, "Accept error") {
		level = slog.LevelError
	}
	c.log.Log(context.Background(), level, text)
	return len(line), nil
}
