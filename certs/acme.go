package certs

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/caddyserver/certmagic"
	"github.com/mholt/acmez/v3"
	"github.com/mholt/acmez/v3/acme"
)

// ACMEOptions says which certificate to get, and from whom.
type ACMEOptions struct {
	// PublicURL is the server's https origin. The certificate is for its host,
	// and plain HTTP is redirected to it.
	PublicURL string
	// Addr is where the caller already listens, and will serve [ACME.TLSConfig].
	Addr *net.TCPAddr
	// HTTPListen is the address for the HTTP challenge and the redirect. If it
	// is empty or cannot be bound, only the TLS-ALPN challenge is answered.
	HTTPListen string
	Email      string           // optional
	Directory  string           // empty for Let's Encrypt
	Profile    string           // empty for the authority's default, or for what Let's Encrypt needs for an IP address
	Account    *ExternalAccount // for an authority that requires external account binding
	Roots      *x509.CertPool   // for the directory's own TLS; nil for the system's
	Dir        string           // where the account and certificates are kept
	// Storage, if set, takes the place of Dir. Of the servers that share it,
	// one orders the certificate, and any answers the challenge.
	Storage certmagic.Storage
	Log     *slog.Logger

	renewCheck time.Duration // zero for certmagic's ten minutes
	firstPause time.Duration // zero for a minute
	staging    string        // where certmagic rehearses after a failure; empty for Let's Encrypt's, if that is the authority
}

// ExternalAccount is a key ID and a MAC key in unpadded base64url, as RFC 8555, section 7.3.4 has them.
type ExternalAccount = acme.EAB

// ACME has certificates that are obtained and renewed in the background.
type ACME struct {
	config *certmagic.Config
	cache  *certmagic.Cache
	plain  *http.Server // nil without an HTTP listener

	host       string // the public URL's
	firstPause time.Duration
	log        *slog.Logger

	mu       sync.Mutex
	managed  map[string]context.CancelFunc // by host
	failures sync.Map                      // by host, the last error since its last certificate
}

// StartACME starts to obtain a certificate, unless a good one is stored, and
// thereby accepts the authority's terms. Handshakes fail until there is one.
func StartACME(options ACMEOptions) (*ACME, error) {
	public, err := url.Parse(options.PublicURL)
	if err != nil {
		return nil, err
	}
	domain, log := public.Hostname(), options.Log
	logger := zapLogger(log)

	// A cache and storage of our own, because certmagic's defaults are global and under $HOME.
	storage, where := options.Storage, "the shared storage"
	if storage == nil {
		storage, where = &certmagic.FileStorage{Path: options.Dir}, options.Dir
	}
	a := &ACME{host: domain, firstPause: cmp.Or(options.firstPause, time.Minute), log: log, managed: map[string]context.CancelFunc{}}
	configured := make(chan struct{})
	a.cache = certmagic.NewCache(certmagic.CacheOptions{
		GetConfigForCert: func(certmagic.Certificate) (*certmagic.Config, error) {
			<-configured
			return a.config, nil
		},
		RenewCheckInterval: options.renewCheck,
		Logger:             logger,
	})
	a.config = certmagic.New(a.cache, certmagic.Config{
		Storage:           storage,
		DefaultServerName: domain,
		OnEvent:           a.report,
		Logger:            logger,
	})

	// Told our own ports, certmagic finds them taken and leaves the answers to us.
	template := certmagic.ACMEIssuer{
		CA:              cmp.Or(options.Directory, certmagic.LetsEncryptProductionCA),
		TestCA:          options.staging,
		Email:           options.Email,
		Profile:         profile(options, domain),
		ExternalAccount: options.Account,
		Agreed:          true,
		TrustedRoots:    options.Roots,
		AltTLSALPNPort:  options.Addr.Port,
		Logger:          logger,
	}
	if !options.Addr.IP.IsUnspecified() {
		template.ListenHost = options.Addr.IP.String()
	}
	listener := listenHTTP(options.HTTPListen, log)
	if template.DisableHTTPChallenge = listener == nil; listener != nil {
		template.AltHTTPPort = listener.Addr().(*net.TCPAddr).Port
	}
	issuer := certmagic.NewACMEIssuer(a.config, template)
	a.config.Issuers = []certmagic.Issuer{issuer}
	close(configured)
	if listener != nil {
		a.plain = serveHTTP(listener, issuer.HTTPChallengeHandler(redirect(public, a.manages)), log)
	}

	log.Info("managing the certificate by ACME, which accepts the authority's terms of service", "domain", domain, "directory", template.CA)
	if err := a.manage(domain); err != nil {
		a.Close()
		return nil, fmt.Errorf("the certificate for %s in %s cannot be used; remove it to get a new one: %w", domain, where, err)
	}
	return a, nil
}

// profile knows that Let's Encrypt certifies an IP address only under its six-day profile: https://letsencrypt.org/docs/profiles/
func profile(options ACMEOptions, host string) string {
	directory := cmp.Or(options.Directory, certmagic.LetsEncryptProductionCA)
	if options.Profile == "" && certmagic.SubjectIsIP(host) && strings.Contains(directory, ".api.letsencrypt.org/") {
		return "shortlived"
	}
	return options.Profile
}

// SetOtherHosts names the hosts that get a certificate besides the public one. Each gets its own,
// so that a name whose DNS is wrong keeps none of the others waiting.
func (a *ACME) SetOtherHosts(hosts []string) {
	a.mu.Lock()
	for host, stop := range a.managed {
		if host != a.host && !slices.Contains(hosts, host) {
			stop()
			delete(a.managed, host)
			a.cache.RemoveManaged([]certmagic.SubjectIssuer{{Subject: host}})
		}
	}
	a.mu.Unlock()
	for _, host := range hosts {
		if a.manages(host) {
			continue
		}
		if err := a.manage(host); err != nil {
			a.log.Error("the stored certificate cannot be used; remove it to get a new one", "domain", host, "error", err)
		}
	}
}

func (a *ACME) manages(host string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.managed[host] != nil
}

// manage loads a stored certificate, so that it serves from the next handshake on, and keeps one there from then on.
func (a *ACME) manage(host string) (err error) {
	ctx, stop := context.WithCancel(context.Background())
	a.mu.Lock()
	a.managed[host] = stop
	a.mu.Unlock()
	if a.config.Storage.Exists(ctx, certmagic.StorageKeys.SiteCert(a.config.Issuers[0].IssuerKey(), host)) {
		err = a.config.ManageAsync(ctx, []string{host})
	}
	go a.keepTrying(ctx, host)
	return err
}

// keepTrying obtains a certificate whenever there is none. certmagic renews one that it has, but gives up
// on getting one: after 30 days, when the storage fails, and when staging succeeds and production does not.
func (a *ACME) keepTrying(ctx context.Context, domain string) {
	for pause := a.firstPause; ; {
		wait := a.firstPause
		if err := a.ensure(ctx, domain); err == nil {
			pause = a.firstPause
		} else if ctx.Err() == nil {
			a.failures.Store(domain, err)
			wait, pause = pause, min(4*pause, time.Hour) // authorities limit failed orders
			a.log.Error("there is still no certificate", "domain", domain, "next_try_in", wait.String(), "error", err)
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return
		}
	}
}

// ensure uses the calls named Async, because the others can prompt on standard input. The first blocks all the same.
func (a *ACME) ensure(ctx context.Context, domain string) error {
	if len(a.cache.AllMatchingCertificates(domain)) > 0 {
		return nil
	}
	if err := a.config.ObtainCertAsync(ctx, domain); err != nil {
		return err
	}
	return a.config.ManageAsync(ctx, []string{domain})
}

// TLSConfig serves the certificate over HTTP/2 or HTTP/1.1, and answers the TLS-ALPN challenge.
func (a *ACME) TLSConfig() *tls.Config {
	config := serverConfig(a.config.GetCertificate)
	config.NextProtos = append(config.NextProtos, acmez.ACMETLS1Protocol)
	return config
}

// Close stops renewal and the HTTP listener.
func (a *ACME) Close() error {
	a.mu.Lock()
	for _, stop := range a.managed {
		stop()
	}
	a.mu.Unlock()
	a.cache.Stop()
	if a.plain == nil {
		return nil
	}
	return a.plain.Close()
}

// Failure is why the last attempt to obtain or renew a host's certificate failed. It is nil once one has succeeded.
func (a *ACME) Failure(host string) error {
	stored, _ := a.failures.Load(host)
	err, _ := stored.(error)
	return err
}

func (a *ACME) report(ctx context.Context, event string, data map[string]any) error {
	switch {
	case event == "cert_obtained":
		a.failures.Delete(data["identifier"])
		a.log.Info("certificate obtained", "domain", data["identifier"], "renewal", data["renewal"])
	case event == "cert_failed" && ctx.Err() == nil:
		a.failures.Store(data["identifier"], data["error"])
		a.log.Error("could not get a certificate, and will try again; check that the domain's DNS points at this machine and that port 443 or 80 is open to the internet",
			"domain", data["identifier"], "error", data["error"])
	}
	return nil
}
