package credentials

import (
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/postern-mcp/postern/internal/config"
)

// PerCaller says how each caller comes by a credential of its own. One field is set.
type PerCaller struct {
	OAuth    *CallerOAuth `yaml:"oauth"`
	Token    *PastedToken `yaml:"token"`
	Exchange *Exchange    `yaml:"exchange"`
}

// Check implements [config.Section].
func (p *PerCaller) Check(at config.Position) {
	if given := slices.DeleteFunc([]bool{p.OAuth != nil, p.Token != nil, p.Exchange != nil}, func(set bool) bool { return !set }); len(given) != 1 {
		at.Fail("give one of oauth, token and exchange, as in `per_caller: {oauth: {}}`")
	}
}

// Issuer returns the keys that oauth and exchange share, or nil for a pasted token.
func (p *PerCaller) Issuer() *IssuerKeys {
	switch {
	case p.OAuth != nil:
		return &p.OAuth.IssuerKeys
	case p.Exchange != nil:
		return &p.Exchange.IssuerKeys
	}
	return nil
}

// IssuerKeys says who gives out an app's tokens, and what Postern is there.
type IssuerKeys struct {
	Issuer       string   `yaml:"issuer"`
	TokenURL     string   `yaml:"token_url"`
	ClientID     string   `yaml:"client_id"`
	ClientSecret string   `yaml:"client_secret"`
	Scopes       []string `yaml:"scopes"`
	Resource     string   `yaml:"resource"` // or "off"
}

func (k *IssuerKeys) check(at config.Position) {
	checkIssuerURL(k.Issuer, at.Key("issuer"))
	checkIssuerURL(k.TokenURL, at.Key("token_url"))
	if k.ClientID == "" && k.ClientSecret != "" {
		at.Key("client_id").Fail("this is missing; give the id that goes with client_secret")
	}
}

func checkIssuerURL(text string, at config.Position) {
	if text == "" {
		return
	}
	if u, ok := config.ParseHTTPURL(text, at); ok && u.Scheme == "http" && !config.IsLoopback(u.Hostname()) {
		at.Fail("tokens would cross the network in the clear; use https://")
	}
}

// CallerOAuth has each person sign in to the app in a browser.
type CallerOAuth struct {
	IssuerKeys
	AuthorizeURL string            `yaml:"authorize_url"`
	Parameters   map[string]string `yaml:"parameters"` // more for the authorization request
}

var ownParameters = []string{"client_id", "code_challenge", "code_challenge_method", "redirect_uri", "resource", "response_mode", "response_type", "scope", "state"}

// Check implements [config.Section].
func (o *CallerOAuth) Check(at config.Position) {
	o.check(at)
	checkIssuerURL(o.AuthorizeURL, at.Key("authorize_url"))
	switch {
	case (o.AuthorizeURL == "") != (o.TokenURL == ""):
		at.Fail("give both authorize_url and token_url, or neither, which has Postern discover them")
	case o.TokenURL != "" && o.ClientID == "":
		at.Key("client_id").Fail("this is missing; without discovery Postern cannot register itself, so register it there and give the id")
	}
	for _, name := range slices.Sorted(maps.Keys(o.Parameters)) {
		if slices.Contains(ownParameters, name) {
			at.Key("parameters").Key(name).Fail("Postern sets this parameter itself; remove it")
		}
	}
}

// PastedToken has each person paste a token that they made in the app.
type PastedToken struct {
	Header string `yaml:"header"`
	Scheme string `yaml:"scheme"` // the word before the token
	Query  string `yaml:"query"`
	Help   string `yaml:"help"` // shown above the field
}

// Check implements [config.Section].
func (t *PastedToken) Check(at config.Position) {
	if t.Query != "" {
		if t.Header != "" || t.Scheme != "" {
			at.Key("query").Fail("the token goes either in the query or in a header; remove this, or header and scheme")
		}
		return
	}
	if t.Header == "" {
		t.Header = "Authorization"
	}
	if t.Header = http.CanonicalHeaderKey(t.Header); t.Header == "Authorization" && !at.Key("scheme").Given() {
		t.Scheme = "Bearer"
	}
	t.Scheme = strings.TrimSpace(t.Scheme)
	config.CheckHeader(t.Header, t.Scheme, at.Key("header"))
}

func (t *PastedToken) basic() bool { return strings.EqualFold(t.Scheme, "Basic") }

func (t *PastedToken) credential(token string) credential {
	c := credential{secrets: []string{token}}
	if t.Query != "" {
		c.query, c.secrets = url.Values{t.Query: {token}}, append(c.secrets, url.QueryEscape(token))
		return c
	}
	if name, password, _ := strings.Cut(token, ":"); t.basic() {
		token = (&Basic{name, password}).Encoded()
		c.secrets = append(c.secrets, token)
	}
	c.header = http.Header{t.Header: {strings.TrimSpace(t.Scheme + " " + token)}}
	return c
}

// Exchange trades the token with which a caller came for one of the app's.
type Exchange struct {
	IssuerKeys
	Grant    string `yaml:"grant"`
	Audience string `yaml:"audience"`
}

const tokenExchange, onBehalfOf = "token_exchange", "on_behalf_of"

// Check implements [config.Section].
func (e *Exchange) Check(at config.Position) {
	e.check(at)
	if e.Issuer == "" {
		at.Key("issuer").Fail("this is missing; give the url, as in auth.issuers, of the provider whose tokens the callers bring")
	}
	if e.ClientSecret == "" {
		at.Key("client_secret").Fail("this is missing; give client_id and client_secret of the client that may exchange tokens there")
	}
	switch e.Grant = strings.ToLower(e.Grant); e.Grant {
	case "", tokenExchange:
		e.Grant = tokenExchange
	case onBehalfOf:
		if len(e.Scopes) == 0 || e.Audience != "" {
			at.Key("scopes").Fail("Entra ID names the app by a scope, and takes no audience; give one such as api://APP/.default")
		}
	default:
		at.Key("grant").Fail("unknown grant; %s", config.Suggest(e.Grant, []string{tokenExchange, onBehalfOf}))
	}
}
