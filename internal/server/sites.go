package server

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"
	"net/http"
	"strings"

	"github.com/postern-mcp/postern/certs"
	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/gate"
	"github.com/postern-mcp/postern/internal/seal"
	"github.com/postern-mcp/postern/internal/server/site"
)

func (s *Server) openSites(ctx context.Context) error {
	key, err := s.store.Key(ctx, "sites")
	if err != nil {
		return err
	}
	box, err := seal.New(key)
	if err != nil {
		return err
	}
	s.sites = site.New(site.Parts{PublicURL: s.cfg.PublicURL, Console: s.console, Audit: s.countedAudit(), Box: box, Log: s.log, Off: s.store.Off})
	return nil
}

// shieldConsole keeps the pages of a site, or any others, from making requests with the console's cookie.
func (s *Server) shieldConsole(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/console") && gate.Embedded(r) {
			s.countedAudit().Refused(gate.Address(r), "console: embedded")
			http.Error(w, "Only the console's own pages may use it.", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// siteFiles is what the sites' files hold, by the site's name.
type siteFiles struct {
	certificates map[string]*tls.Config
	roots        map[string]*x509.CertPool
}

func readSiteFiles(cfg *config.Config, log *slog.Logger) (files siteFiles, mistakes error) {
	files = siteFiles{map[string]*tls.Config{}, map[string]*x509.CertPool{}}
	for _, name := range cfg.Sites.Names() {
		entry := cfg.Sites[name]
		var rootsErr, certificateErr error
		files.roots[name], rootsErr = readRoots(cfg, entry.CAFile, "sites", name, "ca_file")
		switch {
		case entry.CertFile != "":
			if files.certificates[name], certificateErr = openCertificateFor(name, entry.CertFile, entry.KeyFile, log); certificateErr != nil {
				certificateErr = cfg.Mistake(certificateErr.Error(), "sites", name, "cert_file")
			}
		case cfg.TLS != nil && cfg.TLS.ACME == nil:
			// Any other mistake in those files is reported under tls.
			if _, err := openCertificateFor(name, cfg.TLS.CertFile, cfg.TLS.KeyFile, log); errors.As(err, new(x509.HostnameError)) {
				certificateErr = cfg.Mistake("tls.cert_file is not for this name; get one for both names, or give the site cert_file and key_file", "sites", name)
			}
		}
		mistakes = errors.Join(mistakes, rootsErr, certificateErr)
	}
	return files, mistakes
}

func openCertificateFor(name, certFile, keyFile string, log *slog.Logger) (*tls.Config, error) {
	files, err := certs.OpenFiles(certFile, keyFile, log)
	if err != nil {
		return nil, err
	}
	served := files.TLSConfig()
	certificate, err := served.GetCertificate(nil)
	if err != nil {
		return nil, err
	}
	return served, certificate.Leaf.VerifyHostname(name)
}

// applySites serves the configured sites, and asks for the certificates that they lack. An error changes nothing.
func (s *Server) applySites(cfg *config.Config) error {
	files, err := readSiteFiles(cfg, s.log)
	if err != nil {
		return err
	}
	s.siteCertificates.Store(&files.certificates)
	s.sites.Configure(cfg.Sites, files.roots)
	if s.acme != nil {
		var uncertified []string
		for _, name := range cfg.Sites.Names() {
			if files.certificates[name] == nil {
				uncertified = append(uncertified, name)
			}
		}
		s.acme.SetOtherHosts(uncertified)
	}
	return nil
}

// preferSiteCertificates serves a site's own certificate, where it has one.
func (s *Server) preferSiteCertificates(served *tls.Config) {
	others := served.GetCertificate
	served.GetCertificate = func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		if own := (*s.siteCertificates.Load())[site.HostName(hello.ServerName)]; own != nil {
			return own.GetCertificate(hello)
		}
		return others(hello)
	}
}
