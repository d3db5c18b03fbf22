package config

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"net/mail"
	"os"
	"strings"
)

// TLS says where the certificate comes from: ACME, or a pair of files.
type TLS struct {
	ACME     *ACME  `yaml:"acme"`
	CertFile string `yaml:"cert_file,path"`
	KeyFile  string `yaml:"key_file,path"`
}

// ACME gets a certificate for the public host and for each site. Using it accepts the CA's terms.
type ACME struct {
	Email      string `yaml:"email"`
	Directory  string `yaml:"directory"`    // empty for Let's Encrypt
	CAFile     string `yaml:"ca_file,path"` // the roots that the directory's own TLS chains to
	HTTPListen string `yaml:"http_listen"`  // for the HTTP challenge and the redirect; or HTTPOff
	// Profile is the kind of certificate to order. Empty leaves it to the authority, or is Let's Encrypt's for an IP address.
	Profile         string           `yaml:"profile"`
	ExternalAccount *ExternalAccount `yaml:"external_account"`
}

// ExternalAccount ties the ACME account to one that the authority already knows: RFC 8555, section 7.3.4.
type ExternalAccount struct {
	KeyID  string `yaml:"key_id"`
	MACKey string `yaml:"mac_key"` // in unpadded base64url, once checked
}

// Check implements [Section].
func (e *ExternalAccount) Check(at Position) {
	if e.KeyID == "" {
		at.Key("key_id").Fail("this is missing; the authority gives it with the key, as the EAB key ID")
	}
	// Authorities hand the key out in either alphabet, padded or not.
	e.MACKey = strings.NewReplacer("+", "-", "/", "_", "=", "").Replace(strings.TrimSpace(e.MACKey))
	if key, err := base64.RawURLEncoding.DecodeString(e.MACKey); err != nil || len(key) == 0 {
		at.Key("mac_key").Fail("expected the EAB HMAC key in base64, as the authority gives it")
	}
}

// HTTPOff as [ACME.HTTPListen] leaves the TLS-ALPN challenge as the only one.
const HTTPOff = "off"

// Check implements [Section].
func (t *TLS) Check(at Position) {
	switch {
	case t.ACME != nil && (t.CertFile != "" || t.KeyFile != ""):
		at.Fail("there are two sources for the certificate; keep acme, or cert_file and key_file")
	case t.ACME != nil, at.Key("acme").Failed():
	case t.CertFile == "" && t.KeyFile == "":
		at.Fail("there is no source for the certificate; add `acme: {}`, or cert_file and key_file")
	case t.CertFile == "":
		at.Key("cert_file").Fail("this is missing; name the PEM file with the certificate chain")
	case t.KeyFile == "":
		at.Key("key_file").Fail("this is missing; name the PEM file with the private key")
	}
}

// Check implements [Section].
func (a *ACME) Check(at Position) {
	if address, err := mail.ParseAddress(a.Email); a.Email != "" && (err != nil || address.Address != a.Email) {
		at.Key("email").Fail("expected an email address, such as ops@example.com")
	}
	if a.Directory != "" {
		if u, ok := ParseHTTPURL(a.Directory, at.Key("directory")); ok && u.Scheme != "https" {
			at.Key("directory").Fail("an ACME directory starts with https://")
		}
	}
	if a.ExternalAccount != nil && a.Directory == "" {
		at.Key("directory").Fail("this is missing; Let's Encrypt has no external accounts, so give the URL of the authority that has yours")
	}
	switch a.HTTPListen {
	case "":
		a.HTTPListen = ":80"
	case HTTPOff:
	default:
		checkListenAddress(a.HTTPListen, at.Key("http_listen"))
	}
}

// ReadRoots returns the system's roots and those of a ca_file. With no file it returns nil, which means the system's alone.
func ReadRoots(file string) (*x509.CertPool, error) {
	if file == "" {
		return nil, nil
	}
	pem, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	if !roots.AppendCertsFromPEM(bytes.TrimPrefix(pem, []byte("\ufeff"))) {
		return nil, fmt.Errorf("%s has no certificate; give a PEM file, which starts with -----BEGIN CERTIFICATE-----", file)
	}
	return roots, nil
}
