package idp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/postern-mcp/postern/internal/fetch"
	"github.com/postern-mcp/postern/policy"
)

// Attempt ties the two halves of one sign-in together.
type Attempt struct {
	RedirectURI string
	Nonce       string
	Verifier    string // for PKCE
}

// ErrDeclined means that the provider sent the person back without signing them in.
var ErrDeclined = errors.New("the provider declined")

// LoginURL is where to send a browser to sign in.
func (i *Issuer) LoginURL(ctx context.Context, attempt Attempt, state string) (string, error) {
	client, _, err := i.oauthClient(ctx, attempt)
	if err != nil {
		return "", err
	}
	return client.AuthCodeURL(state, oidc.Nonce(attempt.Nonce), oauth2.S256ChallengeOption(attempt.Verifier)), nil
}

// FinishLogin takes the query that the browser came back with, and says who signed in.
func (i *Issuer) FinishLogin(ctx context.Context, attempt Attempt, answer url.Values) (policy.Caller, error) {
	client, m, err := i.oauthClient(ctx, attempt)
	if err != nil {
		return policy.Caller{}, err
	}
	// RFC 9207: with several providers, one must not answer for another.
	if iss := answer.Get("iss"); iss != i.URL && (iss != "" || m.SendsIss) {
		return policy.Caller{}, fmt.Errorf("the answer names the issuer %.200q", iss)
	}
	if code := answer.Get("error"); code != "" {
		return policy.Caller{}, fmt.Errorf("%w: %.100q: %.300q", ErrDeclined, code, answer.Get("error_description"))
	}
	ctx = oidc.ClientContext(ctx, i.client.HTTP())
	tokens, err := client.Exchange(ctx, answer.Get("code"), oauth2.VerifierOption(attempt.Verifier))
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok { // whose own text may quote the whole answer
		err = fmt.Errorf("the token endpoint answered %d %.100q; check login.client_id and client_secret", refused.Response.StatusCode, refused.ErrorCode)
	}
	if err != nil {
		return policy.Caller{}, err
	}
	all, err := i.idClaims(ctx, tokens, attempt.Nonce)
	if err != nil {
		return policy.Caller{}, err
	}
	if m.UserInfoEndpoint != "" && (all["email"] == nil || all.find(i.GroupsClaim) == nil) {
		if err := addUserInfo(ctx, all, m.UserInfoEndpoint, tokens); err != nil {
			return policy.Caller{}, fmt.Errorf("the userinfo endpoint: %.300s", err.Error())
		}
	}
	caller, err := i.caller(all)
	if err != nil {
		return policy.Caller{}, fmt.Errorf("the ID token: %w", err)
	}
	return caller, nil
}

func (i *Issuer) oauthClient(ctx context.Context, attempt Attempt) (*oauth2.Config, *metadata, error) {
	m, err := i.knownMetadata(ctx)
	if err != nil {
		return nil, nil, err
	}
	if m.AuthorizationEndpoint == "" || m.TokenEndpoint == "" {
		return nil, nil, errors.New("its metadata has no authorization_endpoint or token_endpoint")
	}
	endpoint := oauth2.Endpoint{AuthURL: m.AuthorizationEndpoint, TokenURL: m.TokenEndpoint}
	if i.Login.ClientSecret == "" || len(m.AuthMethods) > 0 && !slices.Contains(m.AuthMethods, "client_secret_basic") {
		endpoint.AuthStyle = oauth2.AuthStyleInParams
	}
	return &oauth2.Config{
		ClientID: i.Login.ClientID, ClientSecret: i.Login.ClientSecret, Scopes: i.Login.Scopes,
		Endpoint: endpoint, RedirectURL: attempt.RedirectURI,
	}, m, nil
}

func (i *Issuer) idClaims(ctx context.Context, tokens *oauth2.Token, nonce string) (claims, error) {
	raw, _ := tokens.Extra("id_token").(string)
	if raw == "" {
		return nil, errors.New("the provider sent no ID token; it has to speak OpenID Connect")
	}
	verifier := oidc.NewVerifier(i.URL, i.keys, &oidc.Config{ClientID: i.Login.ClientID, SupportedSigningAlgs: fetch.AlgorithmNames()})
	token, err := verifier.Verify(ctx, raw)
	if err != nil {
		return nil, fmt.Errorf("the ID token: %w", err)
	}
	var all claims
	if err := token.Claims(&all); err != nil {
		return nil, err
	}
	if party := all.text("azp"); token.Nonce != nonce || party != "" && party != i.Login.ClientID {
		return nil, errors.New("the ID token was made for another sign-in")
	}
	return all, nil
}

// addUserInfo fills in what the ID token lacks. OpenID Connect lets a provider
// keep the email address and groups for its userinfo endpoint.
func addUserInfo(ctx context.Context, all claims, endpoint string, tokens *oauth2.Token) error {
	provider := (&oidc.ProviderConfig{UserInfoURL: endpoint}).NewProvider(ctx)
	info, err := provider.UserInfo(ctx, oauth2.StaticTokenSource(tokens))
	if err != nil {
		return err
	}
	if info.Subject != all.text("sub") {
		return errors.New("it describes another person than the ID token does")
	}
	var more map[string]json.RawMessage
	if err := info.Claims(&more); err != nil {
		return err
	}
	switch email := all.text("email"); {
	case email != "" && email != info.Email:
		delete(more, "email_verified") // it is about another address
	case email == "" && more["email_verified"] != nil:
		delete(all, "email_verified") // likewise, or about none
	}
	for name, value := range more {
		if all[name] == nil {
			all[name] = value
		}
	}
	return nil
}
