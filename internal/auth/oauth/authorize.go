package oauth

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/auth"
	"github.com/postern-mcp/postern/internal/htmlpage"
	"github.com/postern-mcp/postern/internal/store"
)

// authorize checks the request, and sends the browser on to sign in. Until the
// redirect URI is known to be the client's, errors are shown and never sent
// there (RFC 6749 section 4.1.2.1).
func (x *exchange) authorize() error {
	query, err := parseParams(x.r.URL.RawQuery)
	if err != nil {
		return err
	}
	client, err := x.findClient(query.Get("client_id"))
	if err != nil {
		return err
	}
	if !mayUse(&client, grantCode) {
		return badRequest(unauthorizedClient, "agent-at-authorize",
			"This client is an agent, which signs in with client_credentials. For an app that people sign in to, create a client with --redirect-uri.")
	}
	redirectURI, ok := matchRedirectURI(client.RedirectURIs, query.Get("redirect_uri"))
	if !ok {
		return badRequest(invalidRequest, "unregistered-redirect-uri",
			"The app asked to be answered at %.200q, which is not a redirect_uri that it registered. Remove this server from the app and add it again.", query.Get("redirect_uri"))
	}
	f := &flow{
		ID: rand.Text(), Expires: time.Now().Add(flowLasts).Unix(),
		ClientID: client.ID, ClientName: client.Name, Origin: client.Origin, RedirectURI: redirectURI,
		State: query.Get("state"), Challenge: query.Get("code_challenge"), Scopes: grantable(query.Get("scope"), mostScopes(&client)),
	}
	if refusal := x.checkAuthorize(f, query); refusal != nil {
		return x.sendBack(f, &client, x.refuse(refusal))
	}
	if err := x.saveFlow(f); err != nil {
		return err
	}
	htmlpage.Redirect(x.w, f.link(loginPath))
	return nil
}

func (x *exchange) checkAuthorize(f *flow, query url.Values) (refusal *auth.Refusal) {
	challenge, err := base64.RawURLEncoding.DecodeString(f.Challenge)
	switch mode := query.Get("response_mode"); {
	case query.Get("response_type") == "":
		return badRequest(invalidRequest, "bad-response-type", "The request needs response_type=code.")
	case query.Get("response_type") != "code":
		return badRequest(unsupportedResponseType, "bad-response-type", "Only response_type=code is supported.")
	case mode != "" && mode != "query":
		return badRequest(invalidRequest, "bad-response-mode", "Only response_mode=query is supported.")
	case query.Get("code_challenge_method") != "S256" || f.Challenge == "":
		return badRequest(invalidRequest, "no-pkce", "PKCE is required: send code_challenge, with code_challenge_method=S256.")
	case err != nil || len(challenge) != sha256.Size:
		return badRequest(invalidRequest, "bad-pkce", "The code_challenge must be a SHA-256 digest in base64url without padding, which has 43 characters.")
	case slices.Contains(strings.Fields(query.Get("prompt")), "none"):
		return badRequest("interaction_required", "prompt-none", "Every sign-in is shown to the person, so prompt=none cannot succeed.")
	}
	f.Resource, refusal = x.resourcePath(query.Get("resource"))
	return refusal
}

// sendBack tells the client of its mistake. Anyone can register any website,
// so one that nobody has allowed yet gets a link in place of a redirect, or
// Postern would forward people to it unasked (RFC 9700 section 4.11.2).
func (x *exchange) sendBack(f *flow, client *store.Client, refusal *auth.Refusal) error {
	known, err := x.store.HasGrants(x.ctx, client.ID)
	if err != nil {
		return err
	}
	target, _ := url.Parse(f.RedirectURI) // it has been checked
	if _, pinned := x.pinned[client.ID]; known || pinned || client.Origin == store.OriginCreated || isLoopback(target) {
		htmlpage.Redirect(x.w, x.errorURL(f, refusal))
	} else {
		x.showProblem(refusal, f)
	}
	return nil
}

// awaitConsent stores the grant of someone who has signed in, and sends them on. A visit has no client, and so no grant.
func (x *exchange) awaitConsent(f *flow, g store.Grant, passwordHash string) error {
	if f.Visit != nil {
		g.Scopes = auth.AllScopes
		return x.admitVisitor(f, callerOf(&g))
	}
	now := time.Now()
	g.ID, g.Stage, g.ClientID, g.ClientName = f.grantID(), store.StageConsent, f.ClientID, f.ClientName
	g.Scopes, g.Resource, g.RedirectURI, g.Challenge = f.Scopes, f.Resource, f.RedirectURI, f.Challenge
	g.Created, g.Used, g.Expires = now, now, time.Unix(f.Expires, 0)
	err := x.store.AddGrant(x.ctx, g, store.Basis{PasswordHash: passwordHash, StoredClient: f.Origin != store.OriginDocument})
	switch {
	case errors.Is(err, store.ErrSpent):
		return errNoFlow
	case errors.Is(err, store.ErrNotFound):
		return refusal(http.StatusBadRequest, accessDenied, "revoked-meanwhile",
			"The client was revoked or the password changed during this sign-in. Remove this server from the app and add it again.")
	case err != nil:
		return err
	}
	if err := x.audit("sign_in", &g, ""); err != nil {
		return errors.Join(err, x.store.DenyGrant(x.ctx, g.ID))
	}
	htmlpage.Redirect(x.w, f.link(consentPath))
	return nil
}
