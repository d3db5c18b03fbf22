package oauth

import (
	"cmp"
	"embed"
	"html/template"
	"net/http"
	"net/url"
	"slices"

	"github.com/postern-mcp/postern/internal/auth"
	"github.com/postern-mcp/postern/internal/auth/idp"
	"github.com/postern-mcp/postern/internal/htmlpage"
	"github.com/postern-mcp/postern/internal/store"
)

//go:embed pages
var pages embed.FS

var (
	loginPage       = htmlpage.Must(pages, "pages/login.html")
	consentPage     = htmlpage.Must(pages, "pages/consent.html", "pages/accounts.html")
	connectionsPage = htmlpage.Must(pages, "pages/connections.html", "pages/accounts.html")
	connectedPage   = htmlpage.Must(pages, "pages/connected.html")
	problemPage     = htmlpage.Must(pages, "pages/problem.html")
)

// request is what the pages show of a flow.
type request struct {
	Flow        string
	Client      string
	Publisher   string // the host of its metadata document
	Created     bool   // by an administrator
	Resource    string
	Destination destination
	Visit       *visit // if set, only Flow is besides
}

func (x *exchange) request(f *flow) request {
	if f.Visit != nil {
		return request{Flow: f.ID, Visit: f.Visit}
	}
	shown := request{
		Flow: f.ID, Client: cmp.Or(f.ClientName, "An unnamed app"), Created: f.Origin == store.OriginCreated,
		Resource: x.publicURL + f.Resource, Destination: destinationOf(f.RedirectURI),
	}
	if u, err := url.Parse(f.ClientID); err == nil && f.Origin == store.OriginDocument {
		shown.Publisher = u.Host
	}
	return shown
}

// writeLogin offers a way back to the client after a refusal. With another, the
// providers are asked to let the person choose an account anew.
func (x *exchange) writeLogin(f *flow, problem *auth.Refusal, another bool) {
	// The template would refuse an app's own scheme. checkRedirectURI has refused the dangerous ones.
	back := template.URL(x.errorURL(f, refusal(http.StatusForbidden, accessDenied, "", "The person did not sign in.")))
	x.writePage(loginPage, x.statusOf(problem), struct {
		request
		Problem              *auth.Refusal
		Back                 template.URL
		HasPassword, Another bool
		Providers            idp.Issuers
	}{x.request(f), problem, back, x.access.Password.Hash != "", another, x.logins()})
}

func (x *exchange) writeConsent(f *flow, g *store.Grant, problem *auth.Refusal) error {
	shown, err := x.accountsOf(f, x.visitorFor(callerOf(g), g.Resource))
	if err != nil {
		return err
	}
	x.writePage(consentPage, x.statusOf(problem), struct {
		request
		Problem               *auth.Refusal
		Account, ShownAccount string
		Writes                bool
		Accounts              accounts
	}{x.request(f), problem, accountOf(g), shownAccount(g), mayWrite(g), shown})
	return nil
}

func mayWrite(g *store.Grant) bool { return slices.Contains(g.Scopes, auth.ScopeWrite) }

// showProblem shows an error, with a link that reports it to the client if f is known.
func (x *exchange) showProblem(refusal *auth.Refusal, f *flow) {
	data := struct {
		*auth.Refusal
		Name string
		Link template.URL
	}{Refusal: refusal}
	if f != nil {
		// The template would refuse an app's own scheme. checkRedirectURI has refused the dangerous ones.
		data.Name, data.Link = destinationOf(f.RedirectURI).Name, template.URL(x.errorURL(f, refusal))
	}
	x.writePage(problemPage, x.statusOf(refusal), data)
}

// statusOf is a page's status, and sets Retry-After. It avoids 401, which promises a challenge that a page does not have.
func (x *exchange) statusOf(problem *auth.Refusal) int {
	if problem == nil {
		return http.StatusOK
	}
	if problem.SetRetryAfter(x.w.Header()); problem.Status == http.StatusUnauthorized {
		return http.StatusBadRequest
	}
	return problem.Status
}

func (x *exchange) writePage(p *htmlpage.Page, status int, data any) {
	if err := p.Write(x.w, status, data); err != nil {
		x.guard.Log.Error("a sign-in page could not be shown", "error", err)
	}
}

// accountOf names a person, and is empty for the password.
func accountOf(g *store.Grant) string {
	return idp.AccountName(callerOf(g))
}
