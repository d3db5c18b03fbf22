package oauth

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/auth"
	"github.com/postern-mcp/postern/internal/htmlpage"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/policy"
)

const (
	flowLasts  = 30 * time.Minute
	flowCookie = "postern-flow-"
	// Browsers keep 4096 bytes a cookie, and proxies take about 8 KiB a header.
	maxCookieBytes  = 4000
	maxCookiesBytes = 7000
)

// flow is an authorization request that has been checked. It lives sealed in a
// cookie of its own, so strangers can fill no table, and sign-ins in several
// tabs do not disturb each other. Forms carry its id, which only the browser
// that began it knows: that is their CSRF token.
type flow struct {
	ID          string   `json:"-"`
	Expires     int64    `json:"e"`
	ClientID    string   `json:"c"`
	ClientName  string   `json:"n,omitempty"`
	Origin      string   `json:"o"`
	RedirectURI string   `json:"u"`
	State       string   `json:"s,omitempty"`
	Challenge   string   `json:"h"`
	Resource    string   `json:"r"`
	Scopes      []string `json:"p"`
	// Visit is set, and none of the client's fields is, for someone who comes only for their connections.
	Visit *visit `json:"w,omitzero"`

	// While the browser is away at a provider:
	Issuer   string `json:"i,omitempty"`
	Nonce    string `json:"x,omitempty"`
	Verifier string `json:"v,omitempty"`
	Online   bool   `json:"l,omitempty"`
}

var (
	sameOrigin = http.NewCrossOriginProtection()

	errNoFlow = badRequest(invalidRequest, "sign-in-lapsed",
		"This sign-in is over, took longer than 30 minutes, or began in another browser. Go back to the app and connect again. If this keeps happening, allow cookies for this site.")
)

func (f *flow) client() policy.Client {
	return policy.Client{ID: f.ClientID, Name: f.ClientName}
}

// grantID is the id of the one grant that a flow can lead to. It is not the
// flow's own, because grants' ids are shown and logged.
func (f *flow) grantID() string {
	return auth.HashSecret(f.ID)[:32]
}

func (f *flow) link(path string) string {
	return path + "?flow=" + f.ID
}

func (x *exchange) saveFlow(f *flow) error {
	cookie := htmlpage.Cookie(x.publicURL, flowCookie+f.ID)
	sealed, err := x.box.Seal(cookie.Name, f)
	if err != nil {
		return err
	}
	cookie.Value, cookie.MaxAge = sealed, int(f.Expires-time.Now().Unix())
	size := len(cookie.Name) + len(cookie.Value)
	if size > maxCookieBytes {
		return badRequest(invalidRequest, "too-long", "The state, redirect_uri and client_id are too long together. Keep them under 2400 characters.")
	}
	http.SetCookie(x.w, cookie)
	// Abandoned sign-ins make way. Browsers send the oldest first.
	for _, other := range slices.Backward(x.r.Cookies()) {
		if id, isFlow := strings.CutPrefix(other.Name, htmlpage.Cookie(x.publicURL, flowCookie).Name); isFlow && id != f.ID {
			if size += len(other.Name) + len(other.Value); size > maxCookiesBytes {
				x.dropFlow(id)
			}
		}
	}
	return nil
}

func (x *exchange) dropFlow(id string) {
	cookie := htmlpage.Cookie(x.publicURL, flowCookie+id)
	cookie.MaxAge = -1
	http.SetCookie(x.w, cookie)
}

func (x *exchange) loadFlow(id string) (*flow, error) {
	f := &flow{ID: id}
	name := htmlpage.Cookie(x.publicURL, flowCookie+id).Name
	cookie, err := x.r.Cookie(name)
	if err != nil || !x.box.Open(name, cookie.Value, f) || time.Now().Unix() >= f.Expires {
		return nil, errNoFlow
	}
	return f, nil
}

// readFlowForm reads a form that one of our own pages sent.
func (x *exchange) readFlowForm() (*flow, url.Values, error) {
	if sameOrigin.Check(x.r) != nil {
		return nil, nil, refusal(http.StatusForbidden, accessDenied, "cross-site-form", "This form was sent from another site. Go back to the app and connect again.")
	}
	form, err := x.readForm()
	if err != nil {
		return nil, nil, err
	}
	f, err := x.loadFlow(form.Get("flow"))
	return f, form, err
}

// answerURL is the client's redirect URI with the outcome on it.
func (x *exchange) answerURL(f *flow, outcome url.Values) string {
	outcome.Set("iss", x.publicURL)
	if f.State != "" {
		outcome.Set("state", f.State)
	}
	separator := "?"
	if strings.Contains(f.RedirectURI, "?") {
		separator = "&"
	}
	// An app's own URL parser may not take + for a space.
	return f.RedirectURI + separator + strings.ReplaceAll(outcome.Encode(), "+", "%20")
}

func (x *exchange) errorURL(f *flow, refusal *auth.Refusal) string {
	return x.answerURL(f, url.Values{"error": {refusal.Code}, "error_description": {refusal.SafeDescription()}})
}

func (x *exchange) audit(event string, g *store.Grant, reason string) error {
	return x.guard.Audit.Append(event, auth.Event{
		Caller: g.Caller, Via: viaOf(g), Email: g.Email, ClientID: g.ClientID, ClientName: g.ClientName, Address: x.address,
		Grant: g.ID, Resource: g.Resource, Scopes: g.Scopes, Step: x.step, Reason: reason,
	})
}
