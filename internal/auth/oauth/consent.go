package oauth

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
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

var errOtherAccount = refusal(http.StatusConflict, accessDenied, "account-changed",
	"You have since signed in differently, perhaps in another tab. Nothing was allowed. Check the account, and choose again.")

func (x *exchange) showConsent() error {
	f, err := x.loadFlow(x.r.URL.Query().Get("flow"))
	if err != nil {
		return err
	}
	g, err := x.grantOf(f)
	if err != nil {
		return err
	}
	if g.Stage != store.StageConsent {
		return errNoFlow
	}
	return x.writeConsent(f, &g, nil)
}

func (x *exchange) grantOf(f *flow) (store.Grant, error) {
	g, err := x.store.Grant(x.ctx, f.grantID(), time.Now())
	if errors.Is(err, store.ErrNotFound) {
		return g, errNoFlow
	}
	return g, err
}

// shownAccount ties a consent form to the account that its page named. It is empty for the password, which has no name.
func shownAccount(g *store.Grant) string {
	if g.Issuer == "" {
		return ""
	}
	return auth.HashSecret(g.Caller)
}

// consent may get the same form twice: after a double tap the browser follows
// only the second answer, so that must lead back to the client too.
func (x *exchange) consent() error {
	f, form, err := x.readFlowForm()
	if err != nil {
		return err
	}
	if f.Visit != nil {
		return errNoFlow
	}
	switch form.Get("decision") {
	case "allow":
		return x.allow(f, form.Get("account"), form.Has("read_only"))
	case "deny":
		return x.deny(f)
	}
	return badRequest(invalidRequest, "no-decision", "Go back, and choose Allow or Deny.")
}

func (x *exchange) allow(f *flow, account string, readOnly bool) error {
	g, err := x.grantOf(f)
	if err == nil && g.Stage == store.StageConsent && account == shownAccount(&g) {
		if err = x.saveConsent(f, &g, readOnly); errors.Is(err, store.ErrSpent) {
			g, err = x.grantOf(f) // another request came between
		}
	}
	switch {
	case err != nil:
		return err
	case g.Stage == store.StageConsent:
		return x.writeConsent(f, &g, x.refuse(errOtherAccount))
	case account != shownAccount(&g), readOnly && mayWrite(&g), g.CodeHash != auth.HashSecret(x.codeOf(f, &g)):
		return errNoFlow // it was allowed, but not as this form asks
	case g.Stage == store.StageActive:
		x.writePage(connectedPage, http.StatusOK, x.request(f)) // the code again would look stolen
	default:
		return x.leave(f, x.answerURL(f, url.Values{"code": {x.codeOf(f, &g)}}))
	}
	return nil
}

func (x *exchange) saveConsent(f *flow, g *store.Grant, readOnly bool) error {
	if readOnly {
		g.Scopes = []string{auth.ScopeRead}
	}
	g.Stage, g.CodeHash, g.Expires = store.StageCode, auth.HashSecret(x.codeOf(f, g)), time.Now().Add(codeLasts)
	if err := x.store.AllowGrant(x.ctx, *g); err != nil {
		return err
	}
	err := x.audit("grant", g, "")
	if err != nil { // or a repeat would hand out a code that the log knows nothing of
		err = errors.Join(err, x.store.EndGrant(x.ctx, g.ID, "audit-error", x.address))
	}
	return err
}

// codeOf is a grant's authorization code. It is derived, so that it can be given again though only its hash is stored.
func (x *exchange) codeOf(f *flow, g *store.Grant) string {
	mac := hmac.New(sha256.New, x.codeKey)
	fmt.Fprintf(mac, "%s %d %s", f.ID, g.Created.UnixMilli(), g.Caller)
	return codePrefix + base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

func (x *exchange) deny(f *flow) error {
	g, err := x.store.Grant(x.ctx, f.grantID(), time.Now())
	if err == nil && g.Stage != store.StageConsent {
		return errNoFlow
	}
	if err == nil {
		err = x.store.DenyGrant(x.ctx, g.ID)
	}
	if err == nil {
		err = x.audit("sign_in_failed", &g, "denied")
	}
	if errors.Is(err, store.ErrSpent) {
		return x.deny(f) // another request came between, and either denied or allowed
	}
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	return x.leave(f, x.errorURL(f, refusal(http.StatusForbidden, accessDenied, "", "The person chose Deny.")))
}

// leave sends the browser back to the client. It keeps the flow for a while, in
// case the client is slow to load and the button is pressed again.
func (x *exchange) leave(f *flow, location string) error {
	f.Expires = min(f.Expires, time.Now().Add(codeLasts).Unix())
	if err := x.saveFlow(f); err != nil {
		return err
	}
	htmlpage.Redirect(x.w, location)
	return nil
}
