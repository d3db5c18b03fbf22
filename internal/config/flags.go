package config

import (
	"maps"
	"net"
	"os"
	"reflect"
	"strings"
)

// FlagsUpstream is the name of the one upstream that [Flags] describe.
const FlagsUpstream = "app"

// Flags is a configuration given on the command line, with no file.
type Flags struct {
	Upstream       string
	Command        []string // in place of Upstream
	Env            []string // the names of the variables that the command is given
	NoSandbox      bool
	Profile        string
	Domain         string // turns ACME on
	Listen         string
	PublicURL      string
	DataDir        string
	TrustedProxies []string
	Password       string
	AdminPassword  string
	ACME           ACME
}

var flagNames = map[string]string{
	"listen":               "--listen",
	"public_url":           "--public-url",
	"data_dir":             "--data-dir",
	"trusted_proxies":      "--trusted-proxy",
	"tls":                  "--domain",
	"tls.acme.email":       "--acme-email",
	"tls.acme.directory":   "--acme-directory",
	"tls.acme.ca_file":     "--acme-ca-file",
	"tls.acme.http_listen": "--acme-http-listen",
	"auth.password":        "POSTERN_PASSWORD",
	"auth.admin_password":  "POSTERN_ADMIN",
	"upstreams.app.url":    "--upstream",
}

// Config checks the flags as [Load] checks a file.
func (f Flags) Config(types Types) (*Config, error) {
	dir, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	at := Position{source: newSource("", dir, types)}
	at.flags = flagNames
	c := &Config{Listen: f.Listen, PublicURL: f.PublicURL}

	// Through the decoder, so that sign-in gets the defaults that a file would.
	auth := literals(map[string]string{"password": f.Password, "admin_password": f.AdminPassword})
	decode(auth, reflect.ValueOf(&c.Auth).Elem(), at.Key("auth"), false)

	if f.DataDir != "" {
		if err := setPath(reflect.ValueOf(&c.DataDir).Elem(), f.DataDir, dir); err != nil {
			at.Key("data_dir").Fail("%v", err)
		}
	}
	for _, text := range f.TrustedProxies {
		var network Network
		if err := network.UnmarshalText([]byte(text)); err != nil {
			at.Key("trusted_proxies").Fail("%v", err)
		}
		c.TrustedProxies = append(c.TrustedProxies, network)
	}
	f.applyDomain(c, at)

	var app Upstream
	app.decode(f.upstream(), at.Key("upstreams").Key(FlagsUpstream))
	c.Upstreams = Upstreams{FlagsUpstream: app}
	c.complete(at)
	if err := at.err(); err != nil {
		return nil, err
	}
	return c, nil
}

func (f Flags) upstream() *node {
	n := literals(map[string]string{"type": "mcp", "url": f.Upstream, "profile": f.Profile})
	if len(f.Command) == 0 {
		return n
	}
	command, env := &node{kind: list}, &node{kind: mapping}
	for _, word := range f.Command {
		command.items = append(command.items, literal(word))
	}
	for _, name := range f.Env {
		env.entries = append(env.entries, entry{key: name, value: &node{kind: scalar, text: "${" + name + "}"}})
	}
	n.entries = append(n.entries, entry{key: "command", value: command}, entry{key: "env", value: env})
	if f.NoSandbox {
		n.entries = append(n.entries, entry{key: "sandbox", value: literal("off")})
	}
	return n
}

// Escape keeps a ${ in a value from starting a variable.
func Escape(text string) string { return strings.ReplaceAll(text, "${", "$${") }

func literal(text string) *node { return &node{kind: scalar, text: Escape(text)} }

// literals is a mapping of the values that are not empty, in which ${ starts no variable.
func literals(values map[string]string) *node {
	n := &node{kind: mapping}
	for key, text := range values {
		if text != "" {
			n.entries = append(n.entries, entry{key: key, value: literal(text)})
		}
	}
	return n
}

func (f Flags) applyDomain(c *Config, at Position) {
	if f.Domain == "" {
		if f.ACME != (ACME{}) {
			at.Key("tls").Fail("this is missing, and the --acme flags need it")
		}
		return
	}
	if f.PublicURL != "" {
		at.Key("public_url").Fail("--domain sets the public URL too; keep one")
	}
	c.TLS = &TLS{ACME: &f.ACME}
	c.TLS.ACME.Check(at.Key("tls").Key("acme"))

	c.PublicURL = DomainURL(f.Domain, f.Listen)
	at.flags = maps.Clone(flagNames)
	at.flags["public_url"] = "--domain"
}

// DomainURL is the public URL of a server that listens at an address under a name, which may have been given as a URL.
func DomainURL(domain, listen string) string {
	if _, rest, found := strings.Cut(domain, "://"); found {
		domain = rest
	}
	host, _, _ := strings.Cut(domain, "/")
	if _, port, err := net.SplitHostPort(listen); err == nil && !strings.Contains(host, ":") {
		host = net.JoinHostPort(host, port)
	}
	return "https://" + host
}
