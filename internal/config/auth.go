package config

import "time"

// Auth says how callers sign in.
type Auth struct {
	// Password is what clients present, as a bearer token or on the sign-in page.
	Password string `yaml:"password"`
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
	Pinned []string `yaml:"pinned"`
}

// Issuer is an outside identity provider. With Audience its access tokens are
// accepted; with Login people sign in through it.
type Issuer struct {
	URL          string   `yaml:"url"` // exactly as in its tokens, with any trailing slash
	Audience     string   `yaml:"audience"`
	Clients      []string `yaml:"clients"`       // if set, the only clients whose tokens are accepted
	Scopes       []string `yaml:"scopes"`        // what clients are told to ask it for
	AddScopes    []string `yaml:"add_scopes"`    // given to all its tokens, where it cannot issue ours
	GroupsClaim  string   `yaml:"groups_claim"`  // default: groups
	SubjectClaim string   `yaml:"subject_claim"` // default: sub
	Login        *Login   `yaml:"login"`
}

// Login is Postern's own registration at an identity provider.
type Login struct {
	Name         string   `yaml:"name"` // on the button; default: the issuer's host
	ClientID     string   `yaml:"client_id"`
	ClientSecret string   `yaml:"client_secret"`
	Scopes       []string `yaml:"scopes"` // default: openid, email and profile
}
