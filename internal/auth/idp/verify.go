package idp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/postern-mcp/postern/internal/auth"
	"github.com/postern-mcp/postern/internal/fetch"
	"github.com/postern-mcp/postern/policy"
)

// clockSkew is how far ahead a provider's clock may be. Expiry gets no leeway.
const clockSkew = time.Minute

// Verifier is the auth.Verifier of outside access tokens.
type Verifier struct {
	Issuers   Issuers
	PublicURL string
	Guard     *auth.Guard
}

// Verify checks a token by the keys and audience of the issuer that it names,
// and by no other's, and then asks policy whether its holder may enter.
func (v *Verifier) Verify(ctx context.Context, token, address string) (*auth.Pass, error) {
	claimed := auth.ClaimedIssuer(token)
	if claimed == "" {
		return nil, nil
	}
	issuer := v.Issuers.Find(claimed)
	if issuer == nil && strings.HasPrefix(claimed, "https://sts.windows.net/") && slices.ContainsFunc(v.Issuers, (*Issuer).isEntra) {
		return nil, auth.InvalidToken("unknown-issuer",
			"This is an Entra token of version 1. Set requestedAccessTokenVersion to 2 in the manifest of the API's app registration, and ask for that API's scopes.")
	}
	if issuer == nil || issuer.Audience == "" {
		return nil, auth.InvalidToken("unknown-issuer",
			"Access tokens from %.200q are not accepted here. auth.issuers must list exactly that URL, with an audience.", claimed)
	}
	pass, err := issuer.verify(ctx, token, v.PublicURL)
	if err != nil {
		return nil, err
	}
	err = v.Guard.MayEnter(ctx, policy.LoginInput{
		Kind: auth.KindIssuer, Address: address, Client: pass.Caller.Client, Issuer: issuer.URL, Caller: pass.Caller,
	})
	if err != nil {
		return nil, err
	}
	return pass, nil
}

func (i *Issuer) verify(ctx context.Context, token, publicURL string) (*auth.Pass, error) {
	payload, err := i.keys.VerifySignature(ctx, token)
	if errors.Is(err, fetch.ErrNotSigned) || errors.Is(err, fetch.ErrSignature) || errors.Is(err, fetch.ErrNoKeys) {
		return nil, auth.InvalidToken("bad-signature", "The token cannot be verified as one of %s: %v.", i.URL, err)
	}
	if err != nil {
		return nil, fmt.Errorf("the keys of issuer %s: %w", i.URL, err)
	}
	var all claims
	if json.Unmarshal(payload, &all) != nil {
		return nil, auth.InvalidToken("bad-claims", "The token's claims are not a JSON object.")
	}
	expires, err := lifetime(all)
	if err != nil {
		return nil, err
	}
	kind := i.kindOf(token, all)
	switch {
	case kind == logoutToken:
		return nil, auth.InvalidToken("id-token", "This is a logout token. Send the access token.")
	case kind == idToken && !i.AcceptIDTokens:
		return nil, auth.InvalidToken("id-token", "This looks like an ID token. Send the access token, which has a scope and names its client. "+
			"For a provider that makes both alike, as Dex does, an administrator can set accept_id_tokens in auth.issuers.")
	}
	paths, ok := i.endpoints(all, publicURL)
	if !ok {
		return nil, auth.InvalidToken("wrong-audience",
			"The token's aud does not include %q. Have the provider put that audience in it; for Cognito, list the client in auth.issuers.", i.Audience)
	}
	client := all.client()
	if audiences, _ := all.list("aud"); kind == idToken && client == "" && len(audiences) == 1 {
		client = audiences[0] // an ID token has azp only beside several audiences
	}
	if len(i.Clients) > 0 && !slices.Contains(i.Clients, client) {
		return nil, auth.InvalidToken("unlisted-client", "The token was issued to the client %.100q, which is not among this issuer's clients in auth.issuers.", client)
	}
	caller, err := i.caller(all)
	if err != nil {
		return nil, auth.InvalidToken("bad-claims", "The token cannot be used: %v.", err)
	}
	caller.Client.ID = client
	caller.Scopes = i.scopesOf(all)
	return &auth.Pass{Caller: caller, Paths: paths, Expires: expires}, nil
}

// scopesOf also reads API/mcp:read as mcp:read, since Cognito puts the API's name
// before each scope. That must be our audience, or in a scope that clients are told to ask for.
func (i *Issuer) scopesOf(c claims) []string {
	scopes := c.scopes()
	if i.ScopesClaim != "" {
		scopes = append(scopes, c.words(i.ScopesClaim)...)
	}
	for _, ours := range auth.AllScopes {
		if slices.ContainsFunc(scopes, func(scope string) bool {
			return scope == i.Audience+"/"+ours || strings.HasSuffix(scope, "/"+ours) && slices.Contains(i.Scopes, scope)
		}) {
			scopes = append(scopes, ours)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(append(scopes, i.AddScopes...))))
}

func lifetime(c claims) (expires time.Time, err error) {
	var exp, nbf jwt.NumericDate
	now := time.Now()
	switch {
	case exp.UnmarshalJSON([]byte(c.text("exp"))) != nil || c["nbf"] != nil && nbf.UnmarshalJSON([]byte(c.text("nbf"))) != nil:
		err = auth.InvalidToken("bad-claims", "The token needs an exp claim, and that and any nbf must be numbers.")
	case !now.Before(exp.Time()):
		err = auth.InvalidToken("token-expired", "The token has expired. Refresh it, or sign in again.")
	case nbf.Time().After(now.Add(clockSkew)):
		err = auth.InvalidToken("token-not-yet-valid", "The token is not valid yet. Check the clocks of Postern and the provider.")
	}
	return exp.Time(), err
}

// endpoints says where a token is good. An audience that is one of our own
// URLs binds as it does in our tokens, and /mcp lets the provider issue for
// each /mcp/NAME too. Any other audience is good everywhere, which is nil.
func (i *Issuer) endpoints(c claims, publicURL string) (paths []string, ok bool) {
	audiences, _ := c.list("aud")
	// Cognito labels its access tokens, and gives them no audience unless one was asked for. A listed client stands in.
	if c["aud"] == nil && c.text("token_use") == "access" && slices.Contains(i.Clients, c.client()) {
		audiences = []string{i.Audience}
	}
	ours, isOurs := strings.CutPrefix(strings.TrimSuffix(i.Audience, "/"), publicURL)
	if !isOurs || ours != "/mcp" && !strings.HasPrefix(ours, "/mcp/") {
		return nil, slices.Contains(audiences, i.Audience)
	}
	for _, audience := range audiences {
		path, isOurs := strings.CutPrefix(strings.TrimSuffix(audience, "/"), publicURL)
		if isOurs && (path == ours || strings.HasPrefix(path, ours+"/")) {
			paths = append(paths, path)
		}
	}
	return paths, len(paths) > 0
}
