package config

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/postern-mcp/postern/internal/wire"
)

const (
	defaultRefreshGrace = 5 * time.Minute
	defaultLoginLasts   = 30 * 24 * time.Hour
	maxPasswordBytes    = 1024
	maxIssuers          = 32
)

// Auth says how callers sign in.
type Auth struct {
	// Password is what clients present, as a bearer token or on the sign-in page.
	Password string `yaml:"password"`
	// AdminPassword opens the console, and nothing else.
	AdminPassword string `yaml:"admin_password"`
	// RefreshGrace is how long a refresh token still works after its first
	// use, for clients that race. Nil means five minutes.
	RefreshGrace   *time.Duration `yaml:"refresh_grace"`
	ClientMetadata ClientMetadata `yaml:"client_metadata"`
	Issuers        []Issuer       `yaml:"issuers"`
}

// ClientMetadata is about clients whose id is the URL of a metadata document.
type ClientMetadata struct {
	// Enabled false neither advertises nor fetches documents, so that clients
	// register instead. Nil means true.
	Enabled *bool `yaml:"enabled"`
	// Pinned files are used in place of the documents that their client_id names.
	Pinned []string `yaml:"pinned,path"`
}

// Issuer is an outside identity provider. With Audience its access tokens are
// accepted; with Login people sign in through it.
type Issuer struct {
	URL          string   `yaml:"url"`  // exactly as in its tokens, with any trailing slash
	Type         string   `yaml:"type"` // [OIDC], or [GitHub], which is the default for github.com
	Audience     string   `yaml:"audience"`
	Clients      []string `yaml:"clients"`       // if set, the only clients whose tokens are accepted
	Scopes       []string `yaml:"scopes"`        // what clients are told to ask it for
	AddScopes    []string `yaml:"add_scopes"`    // given to all its tokens, where it cannot issue ours
	GroupsClaim  string   `yaml:"groups_claim"`  // default: groups
	SubjectClaim string   `yaml:"subject_claim"` // default: sub
	EmailClaim   string   `yaml:"email_claim"`   // default: email
	ScopesClaim  string   `yaml:"scopes_claim"`  // read besides scope and scp
	// AcceptIDTokens is for an issuer whose access tokens cannot be told from its ID tokens.
	AcceptIDTokens bool   `yaml:"accept_id_tokens"`
	Login          *Login `yaml:"login"`
}

// The types of an [Issuer].
const (
	OIDC   = "oidc"
	GitHub = "github"
)

// Login is Postern's own registration at an identity provider.
type Login struct {
	Name         string   `yaml:"name"` // on the button; default: the issuer's host
	ClientID     string   `yaml:"client_id"`
	ClientSecret string   `yaml:"client_secret"`
	Scopes       []string `yaml:"scopes"` // default: openid, email and profile
	// Lasts is how long a sign-in is good for. Default: 30 days.
	Lasts time.Duration `yaml:"lasts"`
	// Recheck asks the provider about each person again, every 20 minutes. Default: true.
	Recheck *bool `yaml:"recheck"`
	// AdminGroups are the provider's groups whose members may open the console.
	AdminGroups []string `yaml:"admin_groups"`
}

// Grace is RefreshGrace, or its default.
func (a *Auth) Grace() time.Duration {
	if a.RefreshGrace == nil {
		return defaultRefreshGrace
	}
	return *a.RefreshGrace
}

// Rechecks is Recheck, or its default.
func (l *Login) Rechecks() bool { return l.Recheck == nil || *l.Recheck }

// Fetches is Enabled, or its default.
func (m *ClientMetadata) Fetches() bool {
	return m.Enabled == nil || *m.Enabled
}

// SharedAdminPassword is the mistake of an admin password that clients can present too.
const SharedAdminPassword = "clients sign in with this too, so an agent could approve its own calls; choose another"

func checkPassword(password string, at Position) {
	switch {
	case password == "" && at.Given():
		at.Fail("the password is empty; give one, or remove the key")
	case len(password) > maxPasswordBytes:
		at.Fail("the password is longer than %d bytes; use a shorter one", maxPasswordBytes)
	case password != strings.TrimSpace(password) || strings.ContainsFunc(password, unicode.IsControl):
		at.Fail("the password has a line break or control character in it, or a space at one end, which no header can carry; take it out")
	}
}

// Check implements [Section].
func (a *Auth) Check(at Position) {
	checkPassword(a.Password, at.Key("password"))
	checkPassword(a.AdminPassword, at.Key("admin_password"))
	if a.AdminPassword != "" && a.AdminPassword == a.Password {
		at.Key("admin_password").Fail(SharedAdminPassword)
	}
	if a.Grace() > 24*time.Hour {
		at.Key("refresh_grace").Fail("a stolen refresh token goes unnoticed for this long; use 24h at most")
	}
	if len(a.Issuers) > maxIssuers {
		at.Key("issuers").Fail("there are more than %d issuers; list fewer", maxIssuers)
		return
	}
	for i, issuer := range a.Issuers {
		if slices.ContainsFunc(a.Issuers[:i], func(other Issuer) bool { return other.URL == issuer.URL }) {
			at.Key("issuers").Index(i).Key("url").Fail("this issuer is listed twice; put audience and login in one entry")
		}
	}
}

// Check implements [Section].
func (i *Issuer) Check(at Position) {
	i.GroupsClaim = cmp.Or(i.GroupsClaim, "groups")
	i.SubjectClaim = cmp.Or(i.SubjectClaim, "sub")
	i.EmailClaim = cmp.Or(i.EmailClaim, "email")
	i.checkType(at)
	if u, ok := ParseHTTPURL(i.URL, at.Key("url")); ok {
		switch {
		case u.Scheme == "http" && !IsLoopback(u.Hostname()):
			at.Key("url").Fail("http:// is for loopback only; start this with https://")
		case strings.ContainsAny(i.URL, "?#") || strings.Contains(u.Path, "/.well-known/"):
			at.Key("url").Fail("give the issuer as its tokens do in iss, with no /.well-known part, query or fragment")
		case i.Login != nil:
			i.Login.Name = cmp.Or(i.Login.Name, u.Host)
		}
	}
	switch {
	case i.Audience == "" && i.Login == nil:
		at.Key("audience").Fail("this is missing; give the aud of the access tokens to accept, or add login to sign people in through this issuer")
	case i.Audience == "" && (len(i.Clients)+len(i.Scopes)+len(i.AddScopes) > 0 || i.ScopesClaim != "" || i.AcceptIDTokens):
		at.Key("audience").Fail("this is missing, and clients, scopes, add_scopes, scopes_claim and accept_id_tokens are about the access tokens that it selects")
	case len(i.Clients) == 0 && at.Key("clients").Given():
		at.Key("clients").Fail("this list is empty, which would accept every client; list some, remove the key to accept all, or remove audience to accept none")
	case len(i.Clients) == 0 && (len(i.AddScopes) > 0 || i.AcceptIDTokens || i.Audience == "authenticated"):
		at.Key("clients").Fail("this is missing, so tokens that were issued to any other app would work here; list the ids of the clients to accept")
	}
	checkScopes(i.Scopes, at.Key("scopes"))
	checkScopes(i.AddScopes, at.Key("add_scopes"))
}

// checkPeople keeps a stranger's organization at GitHub from passing for another provider's group.
func (c *Config) checkPeople(at Position) {
	logins := slices.DeleteFunc(slices.Clone(c.Auth.Issuers), func(i Issuer) bool { return i.Login == nil })
	if len(logins) < 2 || !slices.ContainsFunc(logins, func(i Issuer) bool { return i.Type == GitHub }) {
		return
	}
	for i, text := range wire.Elements(wire.ObjectOf(c.Policy.Settings).Object("login").Get("people")) {
		if entry := wire.ObjectOf(text); entry.Get("groups") != nil && entry.Get("issuer") == nil {
			at.Key("policy").Key("settings").Key("login").Key("people").Index(i).Key("groups").Fail(
				"anyone can give a GitHub organization the name of another provider's group; add issuer, with the url of the provider that is meant")
		}
	}
}

// checkType also fills in the defaults that depend on the type.
func (i *Issuer) checkType(at Position) {
	if site := strings.TrimSuffix(strings.TrimSuffix(i.URL, "/"), "/login/oauth"); i.Type == GitHub || i.Type == "" && site == "https://github.com" {
		i.Type, i.URL = GitHub, site
	}
	switch i.Type = cmp.Or(i.Type, OIDC); {
	case i.Type != OIDC && i.Type != GitHub:
		at.Key("type").Fail("this must be %s or %s", OIDC, GitHub)
	case i.Type == GitHub && i.Audience != "":
		at.Key("audience").Fail("GitHub's access tokens cannot be checked here; remove this, and sign people in with login")
	case i.Login == nil:
	case i.Type == GitHub:
		if i.Login.Name = cmp.Or(i.Login.Name, "GitHub"); len(i.Login.Scopes) == 0 {
			i.Login.Scopes = []string{"read:org", "user:email"}
		}
		if i.Login.ClientSecret == "" {
			at.Key("login").Key("client_secret").Fail("this is missing; generate one in the OAuth app's settings at GitHub")
		}
	case len(i.Login.Scopes) == 0:
		i.Login.Scopes = []string{"openid", "email", "profile"}
	case !slices.Contains(i.Login.Scopes, "openid"):
		i.Login.Scopes = slices.Insert(i.Login.Scopes, 0, "openid")
	}
}

// Check implements [Section].
func (l *Login) Check(at Position) {
	if l.ClientID == "" {
		at.Key("client_id").Fail("this is missing; register Postern at the provider, with the redirect URI PUBLIC_URL/oauth/callback")
	}
	if i := slices.Index(l.AdminGroups, ""); i >= 0 {
		at.Key("admin_groups").Index(i).Fail("this is empty; give the group's name as the provider sends it")
	}
	l.Lasts = cmp.Or(l.Lasts, defaultLoginLasts)
	checkScopes(l.Scopes, at.Key("scopes"))
}

func checkScopes(scopes []string, at Position) {
	for i, scope := range scopes {
		if scope == "" || strings.ContainsFunc(scope, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' || r == '\\' }) {
			at.Index(i).Fail("a scope is one word of ASCII without quotes; list each on its own")
		}
	}
}
