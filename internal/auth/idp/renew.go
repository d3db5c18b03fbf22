package idp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/fetch"
	"github.com/postern-mcp/postern/policy"
)

// https://openid.net/specs/openid-connect-core-1_0.html#OfflineAccess
const offlineAccess = "offline_access"

// Person is someone whom a provider has just vouched for.
type Person struct {
	policy.Caller
	renewal renewal
}

// renewal is what the provider can be asked with again. At most one is set.
type renewal struct {
	RefreshToken string `json:"r,omitempty"`
	AccessToken  string `json:"a,omitempty"` // that of a GitHub OAuth app, which does not expire
}

var errDisowned = errors.New("the provider no longer accepts the person's token")

func (i *Issuer) renewalOf(tokens *oauth2.Token) renewal {
	if tokens.RefreshToken == "" && i.Type == config.GitHub {
		return renewal{AccessToken: tokens.AccessToken}
	}
	return renewal{RefreshToken: tokens.RefreshToken}
}

// addsOfflineAccess reports whether Postern asks for that scope although login.scopes does not.
func (i *Issuer) addsOfflineAccess(m *metadata, attempt Attempt) bool {
	return i.Login.Rechecks() && !attempt.Online && slices.Contains(m.Scopes, offlineAccess) && !i.asksFor(offlineAccess)
}

// needsConsent reports whether to send prompt=consent, without which the standard lets a provider withhold
// the refresh token. Entra gives one anyway, and would turn away those who may not consent.
func (i *Issuer) needsConsent(scopes []string) bool {
	return i.Login.Rechecks() && (i.URL == google || slices.Contains(scopes, offlineAccess) && !i.isEntra())
}

// askAgain says what the provider now knows of a person. The Caller is empty if it only confirms that they are still there.
// The renewal is the one to keep, even beside an error, since the provider may have replaced it.
func (i *Issuer) askAgain(ctx context.Context, old renewal) (Person, error) {
	person := Person{renewal: old}
	client, m, err := i.oauthClient(ctx, Attempt{Online: true})
	if err != nil {
		return person, err
	}
	ctx = oidc.ClientContext(ctx, i.client.HTTP())
	tokens := &oauth2.Token{AccessToken: old.AccessToken, RefreshToken: old.RefreshToken}
	if old.RefreshToken != "" {
		if tokens, err = client.TokenSource(ctx, tokens).Token(); err != nil {
			return person, refreshFailure(err)
		}
		person.renewal.RefreshToken = cmp.Or(tokens.RefreshToken, old.RefreshToken)
	}
	if raw, _ := tokens.Extra("id_token").(string); raw == "" && i.Type != config.GitHub {
		return person, nil // https://openid.net/specs/openid-connect-core-1_0.html#RefreshTokenResponse
	}
	all, err := i.personOf(ctx, m, tokens, "")
	if i.Type == config.GitHub && errors.Is(err, fetch.StatusError(http.StatusUnauthorized)) {
		err = errDisowned
	}
	if err == nil {
		person.Caller, err = i.caller(all)
	}
	return person, err
}

// notAboutThePerson are the errors of a token endpoint that are Postern's or the provider's own trouble.
// Any other refusal is about the token: providers do not all say invalid_grant.
var notAboutThePerson = []string{
	"", "invalid_client", "unauthorized_client", "incorrect_client_credentials", "unsupported_grant_type", "invalid_scope", "server_error", "temporarily_unavailable",
}

func refreshFailure(err error) error {
	refused, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		return err
	}
	status := refused.Response.StatusCode
	if refused.ErrorCode == "invalid_grant" ||
		slices.Contains([]int{http.StatusOK, http.StatusBadRequest, http.StatusForbidden}, status) && !slices.Contains(notAboutThePerson, refused.ErrorCode) {
		return errDisowned
	}
	return fmt.Errorf("the token endpoint answered %d %.100q", status, refused.ErrorCode) // its own text may quote the whole answer
}
