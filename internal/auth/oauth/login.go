package oauth

import (
	"crypto/rand"
	"errors"
	"net/http"
	"strings"

	"golang.org/x/oauth2"

	"github.com/postern-mcp/postern/internal/auth"
	"github.com/postern-mcp/postern/internal/auth/idp"
	"github.com/postern-mcp/postern/internal/htmlpage"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/policy"
)

func (x *exchange) showLogin() error {
	f, err := x.loadFlow(x.r.URL.Query().Get("flow"))
	if err != nil {
		return err
	}
	x.writeLogin(f, nil, x.r.URL.Query().Has("another"))
	return nil
}

func (x *exchange) login() error {
	f, form, err := x.readFlowForm()
	if err != nil {
		return err
	}
	if form.Has("provider") {
		x.step, f.Online = "provider", false
		return x.leaveForProvider(f, form.Get("provider"), form.Has("another"))
	}
	// No password has a space at one end, and a pasted one often does.
	password := strings.TrimSpace(form.Get("password"))
	if password == "" {
		x.writeLogin(f, badRequest(invalidRequest, "", "Enter the password."), false)
		return nil
	}
	if f.Visit != nil {
		if caller, err := x.holderOf(password); err != nil {
			x.writeLogin(f, x.refuse(err), false)
			return nil
		} else if caller != nil {
			return x.admitVisitor(f, *caller)
		}
	}
	hash, err := x.guard.CheckPassword(x.ctx, password, x.address, f.client())
	if err == nil && hash == "" {
		wait := x.guard.Throttle.Wait(x.ctx, auth.KindPassword, x.address, f.client())
		if err = refusal(http.StatusForbidden, accessDenied, "wrong-password", "That password is wrong.%s", wait); f.Visit != nil {
			err = refusal(http.StatusForbidden, accessDenied, "wrong-password", "That is neither the password nor a token.%s", wait)
		}
	}
	if err != nil {
		x.writeLogin(f, x.refuse(err), false)
		return nil
	}
	return x.awaitConsent(f, store.Grant{Caller: store.PasswordCaller}, hash)
}

func (x *exchange) attempt(f *flow) idp.Attempt {
	return idp.Attempt{RedirectURI: x.publicURL + callbackPath, Nonce: f.Nonce, Verifier: f.Verifier, Online: f.Online}
}

// provider finds a provider for a step that will send it a request, and counts that.
func (x *exchange) provider(f *flow) (*idp.Issuer, error) {
	issuer := x.logins().Find(f.Issuer)
	if issuer == nil {
		return nil, badRequest(invalidRequest, "unknown-provider", "That way of signing in is not offered here.")
	}
	return issuer, x.guard.Throttle.Count(x.ctx, policy.LoginInput{Kind: auth.KindToken, Address: x.address, Client: f.client()})
}

func (x *exchange) leaveForProvider(f *flow, url string, another bool) error {
	f.Issuer, f.Nonce, f.Verifier = url, rand.Text(), oauth2.GenerateVerifier()
	issuer, err := x.provider(f)
	if err != nil {
		return err
	}
	location, err := issuer.LoginURL(x.ctx, x.attempt(f), f.ID, another)
	if err != nil {
		x.providerFailed(f, issuer, err)
		return nil
	}
	if err := x.saveFlow(f); err != nil {
		return err
	}
	htmlpage.Redirect(x.w, location)
	return nil
}

// callback is where a provider sends the browser back to.
func (x *exchange) callback() error {
	answer, err := parseParams(x.r.URL.RawQuery)
	if err != nil {
		return err
	}
	f, err := x.loadFlow(answer.Get("state"))
	if err != nil {
		return err
	}
	issuer, err := x.provider(f)
	if err != nil {
		return err
	}
	caller, err := issuer.FinishLogin(x.ctx, x.attempt(f), answer)
	if errors.Is(err, idp.ErrOnlineOnly) {
		f.Online = true
		return x.leaveForProvider(f, f.Issuer, false)
	}
	if err != nil {
		x.providerFailed(f, issuer, err)
		return nil
	}
	g := store.Grant{
		Caller: caller.ID, Issuer: issuer.URL, Subject: caller.Subject, Email: caller.Email, ClientID: f.ClientID, ClientName: f.ClientName,
		Rights: store.Rights{Scopes: f.Scopes, Groups: caller.Groups, Attributes: caller.Attributes},
	}
	if err := x.mayEnter(x.ctx, &g, x.address); err != nil {
		refusal := *x.refuse(err)
		x.warn("a block or policy kept a person out", "caller", caller.ID, "email", caller.Email, "groups", caller.Groups, "rule", refusal.Reason)
		refusal.Description = "You signed in as " + accountOf(&g) + ". " + refusal.Description
		x.writeLogin(f, &refusal, true)
		return nil
	}
	if err := x.roster.SignedIn(x.ctx, issuer, &caller); err != nil {
		return err
	}
	return x.awaitConsent(f, g, "")
}

func (x *exchange) providerFailed(f *flow, issuer *idp.Issuer, err error) {
	x.warn("signing in through a provider failed", "issuer", issuer.URL, "error", err)
	failure := refusal(http.StatusServiceUnavailable, temporarilyUnavailable, "provider-failed",
		"Signing in with %s did not work. Try again; the cause is in Postern's log.", issuer.Login.Name)
	if errors.Is(err, idp.ErrDeclined) {
		failure = refusal(http.StatusForbidden, accessDenied, "provider-declined", "%s did not sign you in.", issuer.Login.Name)
	}
	x.writeLogin(f, x.refuse(failure), errors.Is(err, idp.ErrDeclined))
}
