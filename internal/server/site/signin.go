package site

import (
	"crypto/rand"
	"embed"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/auth"
	"github.com/postern-mcp/postern/internal/console"
	"github.com/postern-mcp/postern/internal/gate"
	"github.com/postern-mcp/postern/internal/htmlpage"
	"github.com/postern-mcp/postern/internal/store"
)

// No password is ever typed on a site's host, where the app's scripts could read it. Signing in is three redirects:
//
//  1. The site gives the browser a random cookie, and sends it to the console's host with that cookie's hash.
//  2. There, an administrator's session is exchanged for a sealed [pass], which holds the hash.
//  3. The site takes the pass from the browser that has the cookie, and gives it a cookie for this site alone.
const (
	// EntrancePath is the route of step 2, on the console's host.
	EntrancePath = "/console/site"
	arrivalPath  = "/.postern/arrive"

	tripCookie    = "postern-site-trip"
	sessionCookie = "postern-site"

	tripLasts = 30 * time.Minute
	passLasts = time.Minute
	// The console's session decides; this only keeps the cookie when a phone closes its browser.
	cookieLasts = 30 * 24 * time.Hour
	// The page to return to must fit, escaped, in what the console's sign-in will carry.
	maxNext = 600
)

// pass is what the console's host hands to a site through the browser.
type pass struct {
	Ticket, Trip, Next string
	Expires            int64
}

type signInEvent struct {
	Site    string `json:"site"`
	By      string `json:"by"`
	ByEmail string `json:"by_email,omitempty"`
	Address string `json:"address"`
}

// visitor returns store.ErrNotFound for someone who has to sign in.
func (s *Sites) visitor(to *site, r *http.Request) (admin store.Admin, ticket string, err error) {
	if !s.Box.Open("session "+to.name, s.cookie(r, sessionCookie), &ticket) {
		return admin, "", store.ErrNotFound
	}
	admin, err = s.Console.StillAdministrator(r.Context(), ticket, gate.Address(r))
	return admin, ticket, err
}

func (s *Sites) leaveForConsole(from *site, w http.ResponseWriter, r *http.Request) {
	trip := s.cookie(r, tripCookie) // tabs that open together share one
	if trip == "" {
		trip = rand.Text()
	}
	s.setCookie(w, tripCookie, trip, tripLasts)
	query := url.Values{"name": {from.name}, "trip": {auth.HashSecret(trip)}}
	if next := r.URL.RequestURI(); next != "/" && len(url.QueryEscape(next)) <= maxNext {
		query.Set("next", next)
	}
	htmlpage.Redirect(w, s.PublicURL+EntrancePath+"?"+query.Encode())
}

// ServeEntrance handles [EntrancePath].
func (s *Sites) ServeEntrance(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	to := s.find(query.Get("name"))
	if to == nil {
		showProblem(w, http.StatusNotFound, problem{Title: "No such site", Text: "This server has no site of that name."})
		return
	}
	_, ticket, err := s.Console.Administrator(r)
	if errors.Is(err, store.ErrNotFound) {
		htmlpage.Redirect(w, "/console/login?"+url.Values{"next": {r.URL.RequestURI()}}.Encode())
		return
	}
	var sealed string
	if err == nil {
		next := "/" + strings.TrimPrefix(strings.ToValidUTF8(query.Get("next"), ""), "/")
		sealed, err = s.Box.Seal("pass "+to.name, pass{ticket, strings.ToValidUTF8(query.Get("trip"), ""), next, time.Now().Add(passLasts).Unix()})
	}
	if err != nil {
		s.refuse(to, w, r, err)
		return
	}
	htmlpage.Redirect(w, to.config.Origin+arrivalPath+"?pass="+sealed)
}

var (
	errLapsed   = errors.New("the sign-in has lapsed")
	errEmbedded = errors.New("another origin's page made the request")
)

func (s *Sites) arrive(at *site, w http.ResponseWriter, r *http.Request) {
	var p pass
	err := errLapsed
	if s.Box.Open("pass "+at.name, r.URL.Query().Get("pass"), &p) {
		if _, _, err = s.visitor(at, r); err != nil { // otherwise another tab was first
			err = s.admit(at, p, w, r)
		}
	}
	if err != nil {
		s.refuse(at, w, r, err)
		return
	}
	htmlpage.Redirect(w, at.config.Origin+p.Next)
}

func (s *Sites) admit(to *site, p pass, w http.ResponseWriter, r *http.Request) error {
	if trip := s.cookie(r, tripCookie); trip == "" || auth.HashSecret(trip) != p.Trip || time.Now().Unix() >= p.Expires {
		return errLapsed
	}
	admin, err := s.Console.StillAdministrator(r.Context(), p.Ticket, gate.Address(r))
	if err != nil {
		return err
	}
	sealed, err := s.Box.Seal("session "+to.name, p.Ticket)
	if err != nil {
		return err
	}
	if err := s.Audit.Append("site_sign_in", signInEvent{to.name, admin.ID, admin.Email, gate.Address(r)}); err != nil {
		return err
	}
	s.setCookie(w, sessionCookie, sealed, cookieLasts)
	s.setCookie(w, tripCookie, "", -time.Second)
	return nil
}

func (s *Sites) cookie(r *http.Request, name string) string {
	cookie, err := r.Cookie(htmlpage.Cookie(s.PublicURL, name).Name)
	if err != nil {
		return ""
	}
	return cookie.Value
}

func (s *Sites) setCookie(w http.ResponseWriter, name, value string, lasts time.Duration) {
	cookie := htmlpage.Cookie(s.PublicURL, name)
	cookie.Value, cookie.MaxAge = value, int(lasts.Seconds())
	http.SetCookie(w, cookie)
}

func (s *Sites) refuse(at *site, w http.ResponseWriter, r *http.Request, err error) {
	status, reason, p := http.StatusForbidden, "", problem{Link: at.config.Origin + "/", Action: "Sign in"}
	switch {
	case errors.Is(err, store.ErrNotFound):
		reason, p.Title, p.Text = "not-signed-in", "Not signed in", at.name+" opens to an administrator's browser. The password and tokens that clients use do not work here."
	case errors.Is(err, errLapsed):
		reason, p.Title, p.Text = "sign-in-lapsed", "Sign-in stopped", "This sign-in is over, began in another browser, or could not set its cookie."
	case errors.Is(err, errEmbedded):
		reason, p = "embedded", problem{Title: "Not from here", Text: "Only a site's own pages may use it."}
	case errors.Is(err, console.ErrNotAdministrator):
		reason, p.Title, p.Text = "needs-administrator", "For administrators only", at.name+" gives full control of its app, and your role is a lower one."
		p.Link, p.Action = s.PublicURL+"/console", "Go to the console"
	case errors.Is(err, errOff):
		status, p.Title, p.Text = http.StatusServiceUnavailable, "Postern is off", "Every site is closed until Postern is switched on again. The app itself has not been stopped."
		p.Link, p.Action = s.PublicURL+"/console", "Go to the console"
	default:
		if r.Context().Err() == nil {
			s.Log.Error("a site could not check or record a sign-in", "site", at.name, "error", err)
		}
		status, p.Title, p.Text, p.Action = http.StatusServiceUnavailable, "Sign-in failed", "The cause is in Postern's log.", "Try again"
	}
	if reason != "" {
		s.Audit.Refused(gate.Address(r), "site: "+reason)
	}
	showProblem(w, status, p)
}

//go:embed problem.html
var files embed.FS

var problemPage = htmlpage.Must(files, "problem.html")

type problem struct{ Title, Text, Link, Action string }

func showProblem(w http.ResponseWriter, status int, p problem) {
	_ = problemPage.Write(w, status, p) // the template has only these four texts
}
