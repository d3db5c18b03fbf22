package server

import (
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"net"

	"github.com/postern-mcp/postern/certs"
	"github.com/postern-mcp/postern/internal/config"
)

// openTLS returns nil for plain HTTP.
func (s *Server) openTLS() (*tls.Config, error) {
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
	roots, err := readRoots(s.cfg, s.cfg.TLS.ACME.CAFile, "tls", "acme", "ca_file")
	if err != nil {
		return nil, err
	}
	acme := s.cfg.TLS.ACME
	options := certs.ACMEOptions{
		PublicURL: s.cfg.PublicURL, Addr: s.listener.Addr().(*net.TCPAddr), Email: acme.Email, Directory: acme.Directory,
		Profile: acme.Profile, Roots: roots, Dir: s.cfg.CertificatesDir(), Log: s.log,
	}
	if account := acme.ExternalAccount; account != nil {
		options.Account = &certs.ExternalAccount{KeyID: account.KeyID, MACKey: account.MACKey}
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
	s.acme = managed
	return managed.TLSConfig(), nil
}

func openCertificateFiles(cfg *config.Config, log *slog.Logger) (*certs.Files, error) {
	files, err := certs.OpenFiles(cfg.TLS.CertFile, cfg.TLS.KeyFile, log)
	if err != nil {
		return nil, cfg.Mistake(err.Error(), "tls", "cert_file")
	}
	return files, nil
}

// readRoots reads the ca_file that is written at path in the configuration.
func readRoots(cfg *config.Config, file string, path ...string) (*x509.CertPool, error) {
	roots, err := config.ReadRoots(file)
	if err != nil {
		return nil, cfg.Mistake(err.Error(), path...)
	}
	return roots, nil
}

// certificate is the one that a client would get now, if any. It asks as a handshake does, so it follows renewals.
func (s *Server) certificate(host string) *x509.Certificate {
	if s.tls == nil {
		return nil
	}
	conn, _ := net.Pipe() // certmagic logs its addresses
	defer conn.Close()
	served, err := s.tls.GetCertificate(&tls.ClientHelloInfo{ServerName: host, Conn: conn})
	if err != nil {
		return nil
	}
	return served.Leaf
}
