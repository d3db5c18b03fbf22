// Package credentials is what Postern presents to an app that it reaches over HTTP: credentials
// of its own, or with per_caller those of each caller, which are kept in the [Vault].
package credentials

import (
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/upstream"
)

// Keys are the keys of an upstream that say what goes with each request.
type Keys struct {
	Headers      map[string]string `yaml:"headers"`
	Query        map[string]string `yaml:"query"`
	Basic        *Basic            `yaml:"basic"`
	OAuth        *OAuth            `yaml:"oauth"`
	CallerHeader *CallerHeader     `yaml:"caller_header"`
	PerCaller    *PerCaller        `yaml:"per_caller"`
}

// Basic is a name and password for HTTP's Basic scheme. Some apps take a key as either, and nothing as the other.
type Basic struct {
	Username string `yaml:"username"`
	Password string `yaml:"password"`
}

// Check implements [config.Section].
func (b *Basic) Check(at config.Position) {
	switch {
	case b.Username == "" && b.Password == "":
		at.Fail("give a username and a password, the second as ${VARIABLE}")
	case strings.Contains(b.Username, ":"):
		at.Key("username").Fail("the Basic scheme ends a name at its first colon; give the rest as password")
	}
}

// Encoded is what follows "Basic " in the header.
func (b *Basic) Encoded() string {
	return base64.StdEncoding.EncodeToString([]byte(b.Username + ":" + b.Password))
}

// CheckKeys reports a header that cannot be sent, or that two keys set.
func (k *Keys) CheckKeys(at config.Position) {
	if k.OAuth != nil && k.PerCaller != nil {
		at.Key("per_caller").Fail("oauth signs Postern in with one account for all callers; keep one of the two")
	}
	taken := map[string]string{}
	take := func(header, by string, at config.Position) {
		header = http.CanonicalHeaderKey(header)
		if other := taken[header]; other != "" {
			at.Fail("%s sets this header too; keep one", other)
		}
		taken[header] = by
	}
	for _, h := range k.madeHeaders() {
		take(h.name, h.key, at.Key(h.key))
	}
	for _, name := range slices.Sorted(maps.Keys(k.Headers)) {
		at := at.Key("headers").Key(name)
		config.CheckHeader(name, k.Headers[name], at)
		take(name, name, at)
	}
	if name := k.pastedQuery(); name != "" && k.Query[name] != "" {
		at.Key("query").Key(name).Fail("per_caller sets this parameter too; keep one")
	}
}

func (k *Keys) pastedQuery() string {
	if k.PerCaller == nil || k.PerCaller.Token == nil {
		return ""
	}
	return k.PerCaller.Token.Query
}

// madeHeader is a header that a key other than `headers` sets.
type madeHeader struct{ key, name string }

func (k *Keys) madeHeaders() (made []madeHeader) {
	if k.OAuth != nil {
		made = append(made, madeHeader{"oauth", "Authorization"})
	}
	if k.Basic != nil {
		made = append(made, madeHeader{"basic", "Authorization"})
	}
	if k.CallerHeader != nil {
		made = append(made, madeHeader{"caller_header", k.CallerHeader.Name})
	}
	if p := k.PerCaller; p != nil && p.Token == nil {
		made = append(made, madeHeader{"per_caller", "Authorization"})
	} else if p != nil && p.Token.Header != "" {
		made = append(made, madeHeader{"per_caller", p.Token.Header})
	}
	return made
}

// HeaderNames lists the headers that Postern sets, in canonical form. No argument can change them.
func (k *Keys) HeaderNames() (names []string) {
	for _, h := range k.madeHeaders() {
		names = append(names, http.CanonicalHeaderKey(h.name))
	}
	for name := range k.Headers {
		names = append(names, http.CanonicalHeaderKey(name))
	}
	return slices.Sorted(slices.Values(names))
}

// QueryNames is [Keys.HeaderNames] for the parameters of the query.
func (k *Keys) QueryNames() []string {
	names := slices.Sorted(maps.Keys(k.Query))
	if name := k.pastedQuery(); name != "" {
		names = append(names, name)
	}
	return names
}

// Options describes one app.
type Options struct {
	Name   string
	URL    string
	Socket string // a Unix socket in place of the URL's host, if any
	Keys   Keys
	Roots  *x509.CertPool // nil for the system's

	// These are for per_caller.
	Vault     *Vault // nil for an app that will not be called
	SpeaksMCP bool
	// LooksRandom reports whether a text would be taken for a credential by its shape alone.
	LooksRandom func(string) bool
}

// Presenter adds the credentials to the requests for one app.
type Presenter struct {
	name   string
	origin *url.URL
	header http.Header
	query  url.Values
	caller *CallerHeader
	source source // nil if no credential changes
}

// New reaches neither the app nor its issuer.
func New(o Options) (*Presenter, error) {
	origin, err := url.Parse(o.URL)
	if err != nil {
		return nil, fmt.Errorf("the url of %s is not valid", o.Name)
	}
	p := &Presenter{name: o.Name, origin: origin, header: http.Header{}, query: url.Values{}, caller: o.Keys.CallerHeader}
	for name, value := range o.Keys.Headers {
		p.header.Set(name, value)
	}
	for name, value := range o.Keys.Query {
		p.query.Set(name, value)
	}
	if o.Keys.Basic != nil {
		p.header.Set("Authorization", "Basic "+o.Keys.Basic.Encoded())
	}
	if o.Keys.OAuth != nil {
		p.source = newTokenSource(o.Keys.OAuth, o.URL, o.Roots)
	}
	if o.Keys.PerCaller != nil {
		p.source = newAccounts(o, *p)
	}
	return p, nil
}

// Guard is given the adapter whose requests pass [Presenter.Transport], and returns the upstream for the proxy.
func (p *Presenter) Guard(adapter upstream.Upstream) upstream.Upstream {
	if accounts, perCaller := p.source.(*Accounts); perCaller {
		return &guard{adapter, accounts, accounts.issuer.speaksMCP}
	}
	return adapter
}
