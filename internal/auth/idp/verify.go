package idp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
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
	Throttle  *auth.Throttle
}

// Verify checks a token by the keys and audience of the issuer that it names,
// and by no other's, and then asks policy whether its holder may enter.
func (v *Verifier) Verify(ctx context.Context, token, address string) (*auth.Pass, error) {
	claimed := auth.ClaimedIssuer(token)
	if claimed == "" {
		return nil, nil
	}
	issuer := v.Issuers.Find(claimed)
	if issuer == nil || issuer.Audience == "" {
		return nil, auth.InvalidToken("unknown-issuer",
			"Access tokens from %.200q are not accepted here. auth.issuers must list exactly that URL, with an audience.", claimed)
	}
	pass, err := issuer.verify(ctx, token, v.PublicURL)
	if err != nil {
		return nil, err
	}
	err = v.Throttle.Ask(ctx, policy.LoginInput{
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
	if i.isIDToken(token, all) {
		return nil, auth.InvalidToken("id-token", "This looks like an ID token. Send the access token, which has a scope and names its client.")
	}
	paths, ok := i.endpoints(all, publicURL)
	if !ok {
		return nil, auth.InvalidToken("wrong-audience", "The token's aud does not include %q. Have the provider put that audience in it.", i.Audience)
	}
	client := all.client()
	if len(i.Clients) > 0 && !slices.Contains(i.Clients, client) {
		return nil, auth.InvalidToken("unlisted-client", "The token was issued to the client %.100q, which is not among this issuer's clients in auth.issuers.", client)
	}
	caller, err := i.caller(all)
	if err != nil {
		return nil, auth.InvalidToken("bad-claims", "The token cannot be used: %v.", err)
	}
	caller.Client.ID = client
	caller.Scopes = slices.Compact(slices.Sorted(slices.Values(append(all.scopes(), i.AddScopes...))))
	return &auth.Pass{Caller: caller, Paths: paths, Expires: expires}, nil
}

func lifetime(c claims) (expires time.Time, err error) {
	var exp, nbf jwt.NumericDate
	now := time.Now()
	switch {
	case json.Unmarshal(c["exp"], &exp) != nil || c["nbf"] != nil && json.Unmarshal(c["nbf"], &nbf) != nil:
		err = auth.InvalidToken("bad-claims", "The token needs an exp claim, and that and any nbf must be numbers.")
	case !now.Before(exp.Time()):
		err = auth.InvalidToken("token-expired", "The token has expired. Refresh it, or sign in again.")
	case nbf.Time().After(now.Add(clockSkew)):
		err = auth.InvalidToken("token-not-yet-valid", "The token is not valid yet. Check the clocks of Postern and the provider.")
	}
	return exp.Time(), err
}

// isIDToken matters where the audience is also a client's id, as it often is
// at Entra. Few providers label their tokens, so it also goes by what only an
// ID token has.
func (i *Issuer) isIDToken(token string, c claims) bool {
	var label string
	if signed, err := jose.ParseSignedCompact(token, fetch.Algorithms); err == nil {
		label, _ = signed.Signatures[0].Header.ExtraHeaders[jose.HeaderType].(string)
	}
	for _, label := range []string{label, c.text("typ", "token_use")} {
		switch strings.TrimPrefix(strings.ToLower(label), "application/") {
		case "at+jwt", "bearer", "access":
			return false
		case "id", "id_token+jwt", "logout+jwt":
			return true
		}
	}
	if c.text("nonce", "at_hash", "c_hash") != "" {
		return true
	}
	// A bare ID token has no scope, and names no client but its audience.
	mayBeClient := !strings.Contains(i.Audience, "://") || slices.Contains(i.Clients, i.Audience) || c.client() == i.Audience
	return mayBeClient && len(c.scopes()) == 0 && (c.client() == "" || c.client() == i.Audience)
}

// endpoints says where a token is good. An audience that is one of our own
// URLs binds as it does in our tokens, and /mcp lets the provider issue for
// each /mcp/NAME too. Any other audience is good everywhere, which is nil.
func (i *Issuer) endpoints(c claims, publicURL string) (paths []string, ok bool) {
	audiences, _ := c.list("aud")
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
