package credentials

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/oauth2"
)

const (
	// CallbackPath and an upstream's name make the redirect URI. Each has its own, so that no issuer can pass for another's (RFC 9700 section 4.4).
	CallbackPath = "/oauth/callback/"
	// ClientPath and an upstream's name make the URL of Postern's client ID metadata document.
	ClientPath = "/oauth/client/"

	maxPastedBytes = 8 << 10
	// Masking anything shorter would garble its owner's answers.
	minInnerBytes = 8
)

// Pastes reports whether people connect with [Accounts.Paste], and not with [Accounts.Begin].
func (a *Accounts) Pastes() bool { return a.keys.Token != nil }

// Help tells a person what to paste.
func (a *Accounts) Help() string {
	if a.keys.Token.basic() {
		return strings.TrimSpace(a.keys.Token.Help + " Write it as NAME:TOKEN.")
	}
	return a.keys.Token.Help
}

// Paste connects a caller with a token as a person pasted it. Like those of Begin and Finish, its errors are for that person.
func (a *Accounts) Paste(ctx context.Context, caller, email, token string) error {
	token = strings.TrimSpace(token)
	if word, rest, found := strings.Cut(token, " "); found && strings.EqualFold(word, a.keys.Token.Scheme) {
		token = strings.TrimSpace(rest)
	}
	switch {
	case token == "":
		return errors.New("the field is empty. Paste the token into it")
	case len(token) > maxPastedBytes:
		return fmt.Errorf("that is longer than %d KiB. Paste the token alone", maxPastedBytes>>10)
	case a.keys.Token.basic() && !strings.Contains(token, ":"):
		return errors.New("the app needs a name as well. Write NAME:TOKEN")
	case !a.keys.Token.basic() && strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return errors.New("that has a space, or a character that no token has. Copy the token again, and nothing around it")
	}
	_, err := a.put(ctx, caller, email, grant{Access: token, Inner: a.secretInPair(token), Untried: true})
	return err
}

// secretInPair returns the half of a pasted NAME:TOKEN that is the secret, or "". Some apps take it as the name, beside a filler such as X.
func (a *Accounts) secretInPair(pair string) string {
	switch name, password, _ := strings.Cut(pair, ":"); {
	case !a.keys.Token.basic():
		return ""
	case a.looksRandom(name) && !a.looksRandom(password):
		return name
	case len(password) >= minInnerBytes:
		return password
	case len(name) >= 2*minInnerBytes && !strings.Contains(name, "@"):
		return name
	}
	return ""
}

// Attempt is a sign-in at an issuer while the browser is away. It has to be kept secret, and tied to that browser.
type Attempt struct {
	State    string   `json:"s"`
	Verifier string   `json:"v"`
	For      string   `json:"f"`
	Client   client   `json:"c"`
	Scopes   []string `json:"p,omitempty"`
	// NamesIssuer says that the answer has to have iss (RFC 9207).
	NamesIssuer bool `json:"n,omitzero"`
}

// Begin returns where to send a person's browser. With afresh, it registers Postern anew:
// an issuer that has forgotten a client says so only to the browser, which then never comes back.
func (a *Accounts) Begin(ctx context.Context, caller string, afresh bool) (location string, attempt Attempt, err error) {
	found, err := a.issuer.discover(ctx)
	if err != nil {
		return "", attempt, err
	}
	attempt = Attempt{State: rand.Text(), Verifier: oauth2.GenerateVerifier(), For: a.binding, Scopes: found.scopes, NamesIssuer: found.AuthorizationResponseIssParameterSupported}
	if c, err := a.read(ctx, caller); err == nil && len(c.Wanted) > 0 {
		attempt.Scopes = slices.Compact(slices.Sorted(slices.Values(slices.Concat(attempt.Scopes, c.Scopes, c.Wanted))))
	}
	if attempt.Client, err = a.issuer.clientAt(ctx, found, attempt.Scopes, afresh); err != nil {
		return "", attempt, err
	}
	options := []oauth2.AuthCodeOption{oauth2.S256ChallengeOption(attempt.Verifier)}
	if found.resource != "" {
		options = append(options, oauth2.SetAuthURLParam("resource", found.resource))
	}
	for name, value := range a.keys.OAuth.Parameters {
		options = append(options, oauth2.SetAuthURLParam(name, value))
	}
	request := oauth2.Config{ClientID: attempt.Client.ID, Endpoint: oauth2.Endpoint{AuthURL: found.AuthorizationEndpoint}, RedirectURL: a.issuer.redirectURI(), Scopes: attempt.Scopes}
	return request.AuthCodeURL(attempt.State, options...), attempt, nil
}

// Finish connects a caller with the issuer's answer to an attempt, whose state has been compared.
func (a *Accounts) Finish(ctx context.Context, caller, email string, attempt Attempt, answer url.Values) error {
	switch iss := answer.Get("iss"); {
	case attempt.For != a.binding:
		return errors.New("its configuration has changed meanwhile. Try again")
	case (iss != "" || attempt.NamesIssuer) && attempt.Client.Issuer != "" && iss != attempt.Client.Issuer:
		return fmt.Errorf("the answer names the issuer %.200q, not %q, so it is not trusted. Try again", iss, attempt.Client.Issuer)
	case answer.Get("error") == "access_denied":
		return errors.New("access was not allowed there. Try again, and allow it")
	case answer.Has("error") || answer.Get("code") == "":
		return fmt.Errorf("its issuer gave no code (%.60s %.300s). An administrator can check client_id and scopes under per_caller", answer.Get("error"), answer.Get("error_description"))
	}
	g, err := a.issuer.redeem(ctx, attempt.Client, url.Values{
		"grant_type": {"authorization_code"}, "code": {answer.Get("code")}, "code_verifier": {attempt.Verifier}, "redirect_uri": {a.issuer.redirectURI()},
	})
	if err == nil {
		if g.Scopes = attempt.Scopes; g.Refresh == "" {
			g.RenewAt = g.Expires
		}
		_, err = a.put(ctx, caller, email, g)
	}
	return err
}
