package idp

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/fetch"
)

// Attempt ties the two halves of one sign-in together.
type Attempt struct {
	RedirectURI string
	Nonce       string
	Verifier    string // for PKCE
	Online      bool   `json:",omitempty"` // after [ErrOnlineOnly]
}

// ErrDeclined means that the provider sent the person back without signing them in.
var ErrDeclined = errors.New("the provider declined")

// ErrOnlineOnly means that the provider refuses the scope offline_access, which Postern added. Start over with [Attempt.Online].
var ErrOnlineOnly = errors.New("the provider gives no offline access")

const selectAccount = "select_account"

// LoginURL is where to send a browser to sign in. With another, the provider
// is told not to go straight on with the account that is signed in there.
func (i *Issuer) LoginURL(ctx context.Context, attempt Attempt, state string, another bool) (string, error) {
	client, m, err := i.oauthClient(ctx, attempt)
	if err != nil {
		return "", err
	}
	options := []oauth2.AuthCodeOption{oidc.Nonce(attempt.Nonce), oauth2.S256ChallengeOption(attempt.Verifier)}
	var prompts []string
	if another {
		// Some providers refuse or ignore select_account, and all must know login:
		// https://openid.net/specs/openid-connect-core-1_0.html#ServerMTI
		prompt := "login"
		if slices.Contains(m.Prompts, selectAccount) || i.URL == google || i.isEntra() {
			prompt = selectAccount
		}
		prompts = append(prompts, prompt)
	}
	if i.needsConsent(client.Scopes) {
		prompts = append(prompts, "consent")
	}
	if len(prompts) > 0 {
		options = append(options, oauth2.SetAuthURLParam("prompt", strings.Join(prompts, " ")))
	}
	if i.URL == google && i.Login.Rechecks() { // its word for offline_access
		options = append(options, oauth2.AccessTypeOffline)
	}
	return client.AuthCodeURL(state, options...), nil
}

// FinishLogin takes the query that the browser came back with, and says who signed in.
func (i *Issuer) FinishLogin(ctx context.Context, attempt Attempt, answer url.Values) (Person, error) {
	client, m, err := i.oauthClient(ctx, attempt)
	if err != nil {
		return Person{}, err
	}
	// RFC 9207: with several providers, one must not answer for another.
	if iss := answer.Get("iss"); iss != m.Issuer && (iss != "" || m.SendsIss) {
		return Person{}, fmt.Errorf("the answer names the issuer %.200q", iss)
	}
	if code := answer.Get("error"); code == "invalid_scope" && i.addsOfflineAccess(m, attempt) {
		return Person{}, ErrOnlineOnly
	} else if code != "" {
		return Person{}, fmt.Errorf("%w: %.100q: %.300q", ErrDeclined, code, answer.Get("error_description"))
	}
	ctx = oidc.ClientContext(ctx, i.client.HTTP())
	tokens, err := client.Exchange(ctx, answer.Get("code"), oauth2.VerifierOption(attempt.Verifier))
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok { // whose own text may quote the whole answer
		// Keycloak says not_allowed, and only now, to someone who lacks the role offline_access.
		if (refused.ErrorCode == "invalid_scope" || refused.ErrorCode == "not_allowed") && i.addsOfflineAccess(m, attempt) {
			return Person{}, ErrOnlineOnly
		}
		err = fmt.Errorf("the token endpoint answered %d %.100q; check login.client_id and client_secret", refused.Response.StatusCode, refused.ErrorCode)
	}
	if err != nil {
		return Person{}, err
	}
	all, err := i.personOf(ctx, m, tokens, attempt.Nonce)
	if err != nil {
		return Person{}, err
	}
	caller, err := i.caller(all)
	if err != nil {
		return Person{}, fmt.Errorf("what the provider says of the person: %w", err)
	}
	return Person{caller, i.renewalOf(tokens)}, nil
}

// personOf takes no nonce for tokens that come from a refresh.
func (i *Issuer) personOf(ctx context.Context, m *metadata, tokens *oauth2.Token, nonce string) (claims, error) {
	if i.Type == config.GitHub {
		return i.githubClaims(ctx, tokens.AccessToken)
	}
	all, err := i.idClaims(ctx, tokens, nonce)
	if err != nil {
		return nil, err
	}
	lacks := func(path string) bool { return all.find(path) == nil || string(all.find(path)) == "null" }
	// Zitadel leaves out email_verified when it is false. So from a provider that has the claim, silence is a no.
	unconfirmed := func() bool {
		return i.EmailClaim == "email" && lacks("email_verified") && slices.Contains(m.Claims, "email_verified")
	}
	if m.UserInfoEndpoint != "" && (unconfirmed() || lacks(i.EmailClaim) || lacks(i.GroupsClaim) || lacks(i.SubjectClaim)) {
		if err := i.addUserInfo(ctx, all, m.UserInfoEndpoint, tokens.AccessToken); err != nil {
			return nil, fmt.Errorf("the userinfo endpoint: %.300s", err.Error())
		}
	}
	if unconfirmed() {
		all["email_verified"] = []byte("false")
	}
	return all, nil
}

func (i *Issuer) oauthClient(ctx context.Context, attempt Attempt) (*oauth2.Config, *metadata, error) {
	m, err := i.loginMetadata(ctx)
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
	scopes := i.Login.Scopes
	if i.addsOfflineAccess(m, attempt) {
		scopes = append(slices.Clip(scopes), offlineAccess)
	}
	return &oauth2.Config{
		ClientID: i.Login.ClientID, ClientSecret: i.Login.ClientSecret, Scopes: scopes,
		Endpoint: endpoint, RedirectURL: attempt.RedirectURI,
	}, m, nil
}

func (i *Issuer) idClaims(ctx context.Context, tokens *oauth2.Token, nonce string) (claims, error) {
	raw, _ := tokens.Extra("id_token").(string)
	if raw == "" {
		return nil, errors.New("the provider sent no ID token; it has to speak OpenID Connect, or be given type: github")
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
	if party := all.text("azp"); nonce != "" && token.Nonce != nonce || party != "" && party != i.Login.ClientID {
		return nil, errors.New("the ID token was made for another sign-in")
	}
	return all, nil
}

func (i *Issuer) loginMetadata(ctx context.Context) (*metadata, error) {
	if i.Type == config.GitHub {
		return githubMetadata(i.URL), nil
	}
	return i.knownMetadata(ctx)
}
