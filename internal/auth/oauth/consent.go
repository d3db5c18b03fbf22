package oauth

import (
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/postern-mcp/postern/internal/auth"
	"github.com/postern-mcp/postern/internal/htmlpage"
	"github.com/postern-mcp/postern/internal/store"
)

const (
	codePrefix = "pac_"
	codeLasts  = 5 * time.Minute
)

func (x *exchange) showConsent() error {
	f, err := x.loadFlow(x.r.URL.Query().Get("flow"))
	if err != nil {
		return err
	}
	g, err := x.pendingGrant(f)
	if err != nil {
		return err
	}
	x.writeConsent(f, &g)
	return nil
}

func (x *exchange) pendingGrant(f *flow) (store.Grant, error) {
	g, err := x.store.Grant(x.ctx, f.grantID(), time.Now())
	if errors.Is(err, store.ErrNotFound) || err == nil && g.Stage != store.StageConsent {
		return g, errNoFlow
	}
	return g, err
}

func (x *exchange) consent() error {
	f, form, err := x.readFlowForm()
	if err != nil {
		return err
	}
	g, err := x.pendingGrant(f)
	if err != nil {
		return err
	}
	var location string
	switch form.Get("decision") {
	case "allow":
		location, err = x.allow(f, &g, form.Has("read_only"))
	case "deny":
		location = x.errorURL(f, refusal(http.StatusForbidden, accessDenied, "", "The person chose Deny."))
		if err = x.store.DenyGrant(x.ctx, g.ID); err == nil {
			err = x.audit("sign_in_failed", &g, "denied")
		}
	default:
		err = badRequest(invalidRequest, "no-decision", "Go back, and choose Allow or Deny.")
	}
	if errors.Is(err, store.ErrSpent) {
		return errNoFlow
	}
	if err != nil {
		return err
	}
	x.dropFlow(f.ID)
	htmlpage.Redirect(x.w, location)
	return nil
}

// allow returns the URL that brings the client its code.
func (x *exchange) allow(f *flow, g *store.Grant, readOnly bool) (string, error) {
	if readOnly {
		g.Scopes = []string{auth.ScopeRead}
	}
	code := auth.NewSecret(codePrefix)
	g.CodeHash, g.Expires = auth.HashSecret(code), time.Now().Add(codeLasts)
	if err := x.store.AllowGrant(x.ctx, *g); err != nil {
		return "", err
	}
	return x.answerURL(f, url.Values{"code": {code}}), x.audit("grant", g, "")
}
