package oauth

import (
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"net/http"
	"regexp"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/postern-mcp/postern/internal/auth"
	"github.com/postern-mcp/postern/internal/store"
)

type tokenResponse struct {
	AccessToken  string `json:"access_token"`
	TokenType    string `json:"token_type"`
	ExpiresIn    int64  `json:"expires_in"`
	RefreshToken string `json:"refresh_token,omitempty"`
	Scope        string `json:"scope"`
}

var (
	validVerifier = regexp.MustCompile(`^[A-Za-z0-9._~-]{43,128}$`)

	errBadCode = badRequest(invalidGrant, "bad-code", "The code is unknown, is another client's, or is more than five minutes old. Sign in again.")
)

func (x *exchange) token() error {
	t, err := x.authenticate()
	if err != nil {
		return err
	}
	switch t.form.Get("grant_type") {
	case grantCode:
		return t.redeemCode()
	case grantRefresh:
		x.step = "refresh"
		return t.refresh()
	case grantCredentials:
		return t.signInAgent()
	case "":
		return badRequest(invalidRequest, "no-grant-type", "The request has no grant_type.")
	}
	return badRequest(unsupportedGrantType, "bad-grant-type", "The grant_type must be %s, %s or %s.", grantCode, grantRefresh, grantCredentials)
}

func (t *tokenRequest) redeemCode() error {
	code, verifier, now := t.form.Get("code"), t.form.Get("code_verifier"), time.Now()
	if code == "" {
		return badRequest(invalidRequest, "no-code", "The request has no code.")
	}
	g, err := t.store.GrantByCode(t.ctx, auth.HashSecret(code), now)
	switch redirectURI := t.form.Get("redirect_uri"); {
	case errors.Is(err, store.ErrNotFound) || err == nil && g.ClientID != t.client.ID:
		return errBadCode
	case err != nil:
		return err
	case !validVerifier.MatchString(verifier):
		return badRequest(invalidGrant, "wrong-verifier", "The request needs a code_verifier of 43 to 128 letters, digits and . _ ~ -.")
	case subtle.ConstantTimeCompare([]byte(oauth2.S256ChallengeFromVerifier(verifier)), []byte(g.Challenge)) != 1:
		return badRequest(invalidGrant, "wrong-verifier", "The code_verifier does not match the code_challenge.")
	case redirectURI != "" && redirectURI != g.RedirectURI:
		return badRequest(invalidGrant, "wrong-redirect-uri", "The redirect_uri is not the one that the code was sent to.")
	}
	if err := t.checkGrant(&g, now); err != nil {
		return err
	}
	refreshToken := ""
	g.Used, g.Expires, g.Address = now, now.Add(accessLasts), t.address
	if mayUse(&t.client, grantRefresh) {
		if refreshToken, err = t.newRefreshToken(&g, now); err != nil {
			return err
		}
	}
	err = t.store.RedeemGrant(t.ctx, g, hashUnlessEmpty(refreshToken))
	if errors.Is(err, store.ErrSpent) {
		return t.endStolen(&g, "code-replayed", "The code has been used before, so the tokens made from it are revoked. Sign in again.")
	}
	if err != nil {
		return err
	}
	return t.issue(&g, g.Scopes, refreshToken)
}

func hashUnlessEmpty(secret string) string {
	if secret == "" {
		return ""
	}
	return auth.HashSecret(secret)
}

// checkGrant does the checks that a code and a refresh token share.
func (t *tokenRequest) checkGrant(g *store.Grant, now time.Time) error {
	if resource := t.form.Get("resource"); resource != "" {
		if path, _ := t.resourcePath(resource); path != g.Resource {
			return badRequest(invalidTarget, "other-resource", "This sign-in is for %s%s. For another resource, sign in again.", t.publicURL, g.Resource)
		}
	}
	if !now.Before(t.lapses(g, g.Expires)) {
		return badRequest(invalidGrant, "grant-ended", "The sign-in at the provider is too old, or that provider is no longer used. Sign in again.")
	}
	err := t.mayEnter(t.ctx, g, t.address)
	if denial, ok := errors.AsType[*auth.Refusal](err); ok {
		return badRequest(invalidGrant, denial.Reason, "%s", denial.Description)
	}
	if err != nil {
		return err
	}
	return t.spendAssertion()
}

// endStolen ends a grant whose one-time secret has come twice. One of the two
// who sent it is a thief, and nothing says which.
func (t *tokenRequest) endStolen(g *store.Grant, reason, description string) error {
	if err := t.endGrant(g.ID, reason); err != nil {
		return err
	}
	return badRequest(invalidGrant, reason, "%s", description)
}

func (t *tokenRequest) signInAgent() error {
	if !mayUse(&t.client, grantCredentials) {
		return badRequest(unauthorizedClient, "not-an-agent", "Only agents may use client_credentials. An administrator makes one with `postern client create NAME`.")
	}
	resource, refusal := t.resourcePath(t.form.Get("resource"))
	if refusal != nil {
		return refusal
	}
	if err := t.spendAssertion(); err != nil {
		return err
	}
	now := time.Now()
	g := store.Grant{
		ID: rand.Text(), Stage: store.StageActive, ClientID: t.client.ID, ClientName: t.client.Name,
		Caller: agentPrefix + t.client.ID, Subject: t.client.ID, Rights: t.client.Rights, Resource: resource,
		Created: now, Used: now, Expires: now.Add(accessLasts), Address: t.address,
	}
	g.Scopes = grantable(t.form.Get("scope"), t.client.Scopes)
	err := t.store.AddGrant(t.ctx, g, store.Basis{StoredClient: true})
	if errors.Is(err, store.ErrNotFound) {
		return errUnknownClient
	}
	if err != nil {
		return err
	}
	return t.issue(&g, g.Scopes, "")
}

// issue answers with the tokens of a grant that has just been used.
func (t *tokenRequest) issue(g *store.Grant, scopes []string, refreshToken string) error {
	expires := t.lapses(g, g.Used.Add(accessLasts))
	token, err := t.signAccessToken(g, scopes, g.Used, expires)
	if err != nil {
		return err
	}
	if err := t.audit("token_issued", g, ""); err != nil {
		return err
	}
	return t.writeJSON(http.StatusOK, tokenResponse{
		AccessToken: token, TokenType: "Bearer", ExpiresIn: expires.Unix() - g.Used.Unix(), RefreshToken: refreshToken, Scope: strings.Join(scopes, " "),
	})
}
