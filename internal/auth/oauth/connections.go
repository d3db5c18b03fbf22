package oauth

import (
	"crypto/subtle"
	"errors"
	"net/http"
	"path"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/postern-mcp/postern/internal/apps/credentials"
	"github.com/postern-mcp/postern/internal/auth"
	"github.com/postern-mcp/postern/internal/htmlpage"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/policy"
)

// A person connects their own accounts at upstreams with per_caller: on a page of its own, or on the consent page.

const attemptCookie = "postern-connect-"

var errNoAttempt = badRequest(invalidRequest, "connection-lapsed",
	"This sign-in is over, took longer than 30 minutes, or began in another browser. Nothing was connected. If someone sent you a link, do not use it. Otherwise, open your app's link again.")

// accounts is what the pages show of a visitor's connections.
type accounts struct {
	Flow string
	// Visitor ties each form to the caller that its page named.
	Visitor string
	Shared  bool // the visitor is whoever has the password
	Alone   bool // the page has no other choice on it
	Rows    []account
}

type account struct {
	Name, Host, Help string
	Offered, Pastes  bool
	credentials.Status
}

func (x *exchange) accountsOf(f *flow, v visitor) (shown accounts, err error) {
	shown = accounts{Flow: f.ID, Visitor: auth.HashSecret(v.ID), Shared: v.ID == store.PasswordCaller, Alone: f.Visit != nil}
	for _, name := range v.Upstreams {
		app := x.offered(v, name)
		if app == nil {
			continue
		}
		row := account{Name: name, Host: app.Host, Offered: true, Pastes: app.Pastes()}
		if row.Status, err = app.Status(x.ctx, v.ID); err != nil {
			return shown, err
		}
		if row.Pastes {
			row.Help = app.Help()
		}
		if f.Visit != nil && f.Visit.To == name {
			shown.Rows = slices.Insert(shown.Rows, 0, row)
		} else {
			shown.Rows = append(shown.Rows, row)
		}
	}
	if f.Visit == nil {
		return shown, nil
	}
	// What is no longer offered can still be ended.
	all, err := x.store.ConnectionsOf(x.ctx, v.ID)
	for _, c := range all {
		if !slices.ContainsFunc(shown.Rows, func(row account) bool { return row.Name == c.Upstream }) {
			shown.Rows = append(shown.Rows, account{Name: c.Upstream, Status: credentials.Status{Connected: true, Since: c.Created, Trouble: c.Trouble}})
		}
	}
	return shown, err
}

// offered returns nil for an upstream that the visitor cannot connect to.
func (x *exchange) offered(v visitor, name string) *credentials.Accounts {
	if !slices.Contains(v.Upstreams, name) || !slices.Contains(x.vault.Connectable(), name) {
		return nil
	}
	return x.vault.App(name)
}

func (x *exchange) showConnections() error {
	query := x.r.URL.Query()
	f, err := x.loadFlow(query.Get("flow"))
	if err != nil || f.Visit == nil {
		return x.beginVisit(query)
	}
	return x.writeAccounts(f, nil)
}

// writeAccounts shows the page that has the flow's connections on it.
func (x *exchange) writeAccounts(f *flow, problem *auth.Refusal) error {
	v, err := x.visitorOf(f)
	switch {
	case errors.Is(err, errSignInAgain):
		x.writeLogin(f, errSignInAgain, false)
		return nil
	case err != nil:
		return err
	case f.Visit == nil:
		g, err := x.grantOf(f)
		if err != nil {
			return err
		}
		return x.writeConsent(f, &g, problem)
	}
	shown, err := x.accountsOf(f, v)
	if err != nil {
		return err
	}
	data := struct {
		Accounts          accounts
		Problem           *auth.Refusal
		Name, Done, Wrong string
	}{Accounts: shown, Problem: problem, Name: v.Name}
	if to := f.Visit.To; to != "" && !slices.Contains(v.Upstreams, to) {
		data.Wrong = to
	} else if to != "" && problem == nil && len(shown.Rows) > 0 && shown.Rows[0].Works() {
		data.Done = to
	}
	x.writePage(connectionsPage, x.statusOf(problem), data)
	return nil
}

// changeConnection takes the forms of both pages.
func (x *exchange) changeConnection() error {
	f, form, err := x.readFlowForm()
	if err != nil {
		return err
	}
	v, err := x.visitorOf(f)
	if err != nil {
		return x.writeAccounts(f, nil) // which says why
	}
	if form.Get("visitor") != auth.HashSecret(v.ID) {
		return x.writeAccounts(f, x.refuse(errOtherAccount))
	}
	if err := x.guard.Throttle.Count(x.ctx, policy.LoginInput{Kind: auth.KindToken, Address: x.address, Client: f.client()}); err != nil {
		return err
	}
	ctx, name := store.WithActor(x.ctx, store.Admin{ID: v.ID, Email: v.Email}, x.address), form.Get("upstream")
	switch app := x.offered(v, name); {
	case form.Has("end"):
		if err := x.vault.End(ctx, v.ID, name, "ended"); err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
	case app == nil:
		return refusal(http.StatusForbidden, accessDenied, "not-offered", "You cannot connect to that upstream.")
	case app.Pastes():
		err = app.Paste(ctx, v.ID, v.Email, form.Get("token"))
	default:
		return x.leaveForIssuer(f, v, app)
	}
	return x.backToAccounts(f, name, err)
}

func (x *exchange) backToAccounts(f *flow, name string, failure error) error {
	switch {
	case failure != nil:
		x.warn("a person could not connect to an upstream", "upstream", name, "cause", failure)
		return x.writeAccounts(f, x.refuse(badRequest(invalidRequest, "not-connected", "%s was not connected: %v.", name, failure)))
	case f.Visit == nil:
		htmlpage.Redirect(x.w, f.link(consentPath))
	default:
		htmlpage.Redirect(x.w, f.link(credentials.ConnectPath))
	}
	return nil
}

// attempt is a sign-in at an upstream's issuer. Its cookie ties the issuer's answer to the browser that asked for it,
// so that nobody gains the account of someone to whom they send the issuer's page.
type attempt struct {
	Flow    string              `json:"f"`
	Caller  string              `json:"c"`
	Attempt credentials.Attempt `json:"a"`
}

func (x *exchange) leaveForIssuer(f *flow, v visitor, app *credentials.Accounts) error {
	cookie := htmlpage.Cookie(x.publicURL, attemptCookie+app.Name)
	_, absent := x.r.Cookie(cookie.Name)
	location, begun, err := app.Begin(x.ctx, v.ID, absent == nil) // the last attempt never came back
	if err == nil {
		cookie.Value, err = x.box.Seal(cookie.Name, attempt{f.ID, v.ID, begun})
	}
	if err == nil && len(cookie.Name)+len(cookie.Value) > maxCookieBytes {
		err = errors.New("its scopes and Postern's client id are too long for a cookie. An administrator can set fewer scopes under per_caller")
	}
	if err != nil {
		return x.backToAccounts(f, app.Name, err)
	}
	cookie.MaxAge = int(flowLasts / time.Second)
	http.SetCookie(x.w, cookie)
	htmlpage.Redirect(x.w, location)
	return nil
}

// issuerCallback is where an upstream's issuer sends the browser back to.
func (x *exchange) issuerCallback() error {
	answer, err := parseParams(x.r.URL.RawQuery)
	if err != nil {
		return err
	}
	name := path.Base(x.r.URL.Path)
	spent := htmlpage.Cookie(x.publicURL, attemptCookie+name)
	var a attempt
	cookie, err := x.r.Cookie(spent.Name)
	if err != nil || !x.box.Open(spent.Name, cookie.Value, &a) || subtle.ConstantTimeCompare([]byte(a.Attempt.State), []byte(answer.Get("state"))) != 1 {
		return errNoAttempt
	}
	spent.MaxAge = -1
	http.SetCookie(x.w, spent)
	f, err := x.loadFlow(a.Flow)
	if err != nil {
		return errNoAttempt
	}
	v, err := x.visitorOf(f)
	if err != nil {
		return x.writeAccounts(f, nil) // which says why
	}
	app := x.offered(v, name)
	if v.ID != a.Caller || app == nil {
		return errNoAttempt
	}
	ctx := store.WithActor(x.ctx, store.Admin{ID: v.ID, Email: v.Email}, x.address)
	return x.backToAccounts(f, name, app.Finish(ctx, v.ID, v.Email, a.Attempt, answer))
}

// clientDocument serves Postern's client ID metadata document for one upstream's issuer.
func (x *exchange) clientDocument() error {
	app := x.vault.App(path.Base(x.r.URL.Path))
	if app == nil || app.Metadata() == nil {
		http.NotFound(x.w, x.r)
		return nil
	}
	return x.writeJSON(http.StatusOK, struct {
		ID string `json:"client_id"`
		*oauthex.ClientRegistrationMetadata
	}{x.publicURL + credentials.ClientPath + app.Name, app.Metadata()})
}
