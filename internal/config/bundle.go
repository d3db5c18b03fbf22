package config

import (
	"cmp"
	"path/filepath"
	"time"
)

// Bundle names a signed OPA bundle that adds to the policy.
type Bundle struct {
	URL       string        `yaml:"url"`
	PublicKey string        `yaml:"public_key,path"` // a PEM file with one key or more
	Scope     string        `yaml:"scope"`           // that the signature must have
	Every     time.Duration `yaml:"every"`
	Token     string        `yaml:"token"` // sent as a bearer token
	CAFile    string        `yaml:"ca_file,path"`
}

// Check implements [Section].
func (b *Bundle) Check(at Position) {
	if u, ok := ParseHTTPURL(b.URL, at.Key("url")); ok && u.Scheme != "https" && !IsLoopback(u.Hostname()) {
		at.Key("url").Fail("a bundle from another machine must come over https")
	}
	if b.PublicKey == "" {
		at.Key("public_key").Fail("this is missing; name the PEM file with the public key of whoever signs the bundle")
	}
	if b.Every = cmp.Or(b.Every, time.Minute); b.Every < time.Second {
		at.Key("every").Fail("this must be at least 1s")
	}
	if b.Token != "" {
		CheckHeader("Authorization", b.Token, at.Key("token"))
	}
}

// BundleFile is where a server keeps the last good bundle.
func (c *Config) BundleFile() string { return filepath.Join(c.DataDir, "policy-bundle.json") }
