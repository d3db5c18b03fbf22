package config

import "net/mail"

// TLS says where the certificate comes from: ACME, or a pair of files.
type TLS struct {
	ACME     *ACME  `yaml:"acme"`
	CertFile string `yaml:"cert_file,path"`
	KeyFile  string `yaml:"key_file,path"`
}

// ACME gets a certificate for the public host. Using it accepts the CA's terms.
type ACME struct {
	Email      string `yaml:"email"`
	Directory  string `yaml:"directory"`    // empty for Let's Encrypt
	CAFile     string `yaml:"ca_file,path"` // the roots that the directory's own TLS chains to
	HTTPListen string `yaml:"http_listen"`  // for the HTTP challenge and the redirect; or HTTPOff
}

// HTTPOff as [ACME.HTTPListen] leaves the TLS-ALPN challenge as the only one.
const HTTPOff = "off"

func (t *TLS) check(at place) {
	switch {
	case t.ACME != nil && (t.CertFile != "" || t.KeyFile != ""):
		at.fail("there are two sources for the certificate; keep acme, or cert_file and key_file")
	case t.ACME != nil, at.failed[at.key("acme").path]:
	case t.CertFile == "" && t.KeyFile == "":
		at.fail("there is no source for the certificate; add `acme: {}`, or cert_file and key_file")
	case t.CertFile == "":
		at.key("cert_file").fail("this is missing; name the PEM file with the certificate chain")
	case t.KeyFile == "":
		at.key("key_file").fail("this is missing; name the PEM file with the private key")
	}
}

func (a *ACME) check(at place) {
	if address, err := mail.ParseAddress(a.Email); a.Email != "" && (err != nil || address.Address != a.Email) {
		at.key("email").fail("expected an email address, such as ops@example.com")
	}
	if a.Directory != "" {
		if u, ok := parseHTTPURL(a.Directory, at.key("directory")); ok && u.Scheme != "https" {
			at.key("directory").fail("an ACME directory starts with https://")
		}
	}
	switch a.HTTPListen {
	case "":
		a.HTTPListen = ":80"
	case HTTPOff:
	default:
		checkListenAddress(a.HTTPListen, at.key("http_listen"))
	}
}
