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
	loginPage   = htmlpage.Must(pages, "pages/login.html")
	consentPage = htmlpage.Must(pages, "pages/consent.html")
	problemPage = htmlpage.Must(pages, "pages/problem.html")
)

// request is what the pages show of a flow.
type request struct {
	Flow        string
	Client      string
	Publisher   string // the host of its metadata document
	Created     bool   // by an administrator
	Resource    string
	Destination destination
}

func (x *exchange) request(f *flow) request {
	shown := request{
		Flow: f.ID, Client: cmp.Or(f.ClientName, "An unnamed app"), Created: f.Origin == store.OriginCreated,
		Resource: x.publicURL + f.Resource, Destination: destinationOf(f.RedirectURI),
	}
	if u, err := url.Parse(f.ClientID); err == nil && f.Origin == store.OriginDocument {
		shown.Publisher = u.Host
	}
	return shown
}

func (x *exchange) writeLogin(f *flow, refusal *auth.Refusal) {
	status, problem := http.StatusOK, ""
	if refusal != nil {
		status, problem = pageStatus(refusal), refusal.Description
		refusal.SetRetryAfter(x.w.Header())
	}
	x.writePage(loginPage, status, struct {
		request
		Problem     string
		HasPassword bool
		Providers   idp.Issuers
	}{x.request(f), problem, x.access.Password.Hash != "", x.logins()})
}

func (x *exchange) writeConsent(f *flow, g *store.Grant) {
	x.writePage(consentPage, http.StatusOK, struct {
		request
		Account string
		Writes  bool
	}{x.request(f), accountOf(g), slices.Contains(g.Scopes, auth.ScopeWrite)})
}

// showProblem shows an error, with a link that reports it to the client if f is known.
func (x *exchange) showProblem(refusal *auth.Refusal, f *flow) {
	data := struct {
		*auth.Refusal
		Place string
		Link  template.URL
	}{Refusal: refusal}
	if f != nil {
		// The template would refuse an app's own scheme. checkRedirectURI has refused the dangerous ones.
		data.Place, data.Link = destinationOf(f.RedirectURI).Place, template.URL(x.errorURL(f, refusal))
	}
	refusal.SetRetryAfter(x.w.Header())
	x.writePage(problemPage, pageStatus(refusal), data)
}

// pageStatus avoids 401, which promises a challenge that a page does not have.
func pageStatus(refusal *auth.Refusal) int {
	if refusal.Status == http.StatusUnauthorized {
		return http.StatusBadRequest
	}
	return refusal.Status
}

func (x *exchange) writePage(p *htmlpage.Page, status int, data any) {
	if err := p.Write(x.w, status, data); err != nil {
		x.guard.Log.Error("a sign-in page could not be shown", "error", err)
	}
}

// accountOf names a person, and is empty for the password.
func accountOf(g *store.Grant) string {
	return cmp.Or(g.Email, g.Subject)
}
