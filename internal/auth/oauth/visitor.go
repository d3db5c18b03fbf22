package oauth

import (
	"cmp"
	"crypto/rand"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/apps/credentials"
	"github.com/postern-mcp/postern/internal/auth"
	"github.com/postern-mcp/postern/internal/auth/idp"
	"github.com/postern-mcp/postern/internal/htmlpage"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/policy"
)

// visit is the part of a flow that no client has begun: a person has come to see to their connections.
// The link that brought them signs nobody in. It only keeps them from connecting an account for another caller than they meant.
type visit struct {
	To  string `json:"t,omitempty"` // the upstream, and the tag, that the link had
	For string `json:"f,omitempty"`

	// Once they have signed in:
	Visitor visitor `json:"v,omitzero"`
	Basis   string  `json:"b,omitempty"` // see [exchange.basisOf]
}

// visitor is the caller that a browser has proved to be.
type visitor struct {
	ID        string   `json:"i"`
	Email     string   `json:"e,omitempty"`
	Name      string   `json:"n,omitempty"` // empty for the password
	Upstreams []string `json:"u,omitempty"` // those to offer
}

var (
	errOthersLink = refusal(http.StatusForbidden, accessDenied, "others-link",
		"This link was made for another caller than the one you signed in as. Nothing was connected. If someone sent it to you, do not use it. Otherwise, sign in as your app does.")
	errClientsToken = refusal(http.StatusForbidden, accessDenied, "clients-token",
		"That token is an app's, and does not prove who you are. Sign in as you did when you allowed the app.")
	errSignInAgain = refusal(http.StatusForbidden, accessDenied, "visit-lapsed", "Sign in again to go on. Nothing was changed.")
)

func (x *exchange) beginVisit(link url.Values) error {
	f := &flow{ID: rand.Text(), Expires: time.Now().Add(flowLasts).Unix(), Visit: &visit{To: link.Get("to"), For: link.Get("for")}}
	if f.Visit.To != "" && !slices.Contains(x.vault.Connectable(), f.Visit.To) {
		return refusal(http.StatusNotFound, invalidRequest, "unknown-upstream", "There is no such upstream to connect to. Ask your app for a new link.")
	}
	if err := x.saveFlow(f); err != nil {
		return err
	}
	htmlpage.Redirect(x.w, f.link(loginPath))
	return nil
}

// holderOf returns the caller whose token a visitor has entered, or nil. A client must not be able to change
// its person's accounts, so an access token counts only for a caller who has no other way to sign in here.
func (x *exchange) holderOf(token string) (*policy.Caller, error) {
	caller, err := x.guard.Holder(x.ctx, token, x.address)
	if caller != nil && (caller.Via == "oauth" || caller.Via == "oidc" && x.logins().Find(auth.ClaimedIssuer(token)) != nil) {
		return nil, errClientsToken
	}
	return caller, err
}

// admitVisitor sends on someone who has signed in.
func (x *exchange) admitVisitor(f *flow, caller policy.Caller) error {
	if app := x.vault.App(f.Visit.To); app != nil && f.Visit.For != "" && f.Visit.For != app.LinkTag(caller.ID) {
		x.writeLogin(f, x.refuse(errOthersLink), true)
		return nil
	}
	v := x.visitorFor(caller, "")
	basis, err := x.basisOf(v)
	if f.Visit.Visitor, f.Visit.Basis = v, basis; err == nil {
		err = x.guard.Audit.Append("sign_in", auth.Event{Caller: caller.ID, Via: caller.Via, Email: caller.Email, Address: x.address, Step: "connections"})
	}
	if err == nil {
		err = x.saveFlow(f)
	}
	if err == nil {
		htmlpage.Redirect(x.w, f.link(credentials.ConnectPath))
	}
	return err
}

// basisOf names what a visitor has signed in on. It changes, or is empty, once that is withdrawn.
func (x *exchange) basisOf(v visitor) (string, error) {
	switch {
	case v.ID == "":
		return "", nil
	case auth.IsPerson(v.ID):
		if blocked, err := x.store.IsBlocked(x.ctx, v.ID, v.Email); blocked || err != nil {
			return "", err
		}
		return "person", nil
	case strings.HasPrefix(v.ID, agentPrefix):
		return "agent " + x.access.Revocations, nil
	}
	hashes, err := x.Credentials(x.ctx, policy.Caller{ID: v.ID})
	return strings.Join(hashes, " "), err
}

// visitorFor offers the upstreams that a caller may use, of those at an endpoint, or of all for "".
func (x *exchange) visitorFor(caller policy.Caller, endpoint string) visitor {
	v := visitor{ID: caller.ID, Email: caller.Email, Name: caller.ID}
	if auth.IsPerson(caller.ID) || caller.ID == store.PasswordCaller {
		v.Name = idp.AccountName(caller)
	}
	only, named := strings.CutPrefix(endpoint, "/mcp/")
	for _, name := range x.vault.Connectable() {
		if (!named || name == only) && x.mayList(x.ctx, caller, x.address, name) {
			v.Upstreams = append(v.Upstreams, name)
		}
	}
	return v
}

// visitorOf returns who has signed in during a flow. In a client's, that holds until they allow or deny the client.
func (x *exchange) visitorOf(f *flow) (visitor, error) {
	if f.Visit != nil {
		basis, err := x.basisOf(f.Visit.Visitor)
		if err == nil && (basis == "" || basis != f.Visit.Basis) {
			err = errSignInAgain
		}
		return f.Visit.Visitor, err
	}
	g, err := x.grantOf(f)
	if err != nil || g.Stage != store.StageConsent {
		return visitor{}, cmp.Or(err, error(errNoFlow))
	}
	return x.visitorFor(callerOf(&g), g.Resource), nil
}
