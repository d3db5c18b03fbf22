// Package accounttest is an app at which each person has an account, and which is its own OAuth issuer. It can be made to misbehave.
package accounttest

import (
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/oauth2"
)

// Object is a JSON object.
type Object = map[string]any

// App lets a request through to its handler only with a live token. Its refresh tokens rotate, and it takes a second use of one for theft.
type App struct {
	URL       string
	BasicOnly atomic.Bool // it takes a client's secret only in the header

	mu      sync.Mutex
	change  func(path string, answer Object) (status int)
	refusal struct {
		status int
		code   string
	}
	access   map[string]string // the owner of each live token
	refresh  map[string]string // the same; "!" before the owner marks a spent one
	codes    map[string]url.Values
	requests []Request
}

// Request is one that has reached the issuer, or the handler as Person.
type Request struct {
	Path, Person string
	Form         url.Values
}

// PersonHeader tells the handler whose token came.
const PersonHeader = "X-Person"

// Start serves an app until the test ends.
func Start(t testing.TB, handler http.Handler) *App {
	a := &App{access: map[string]string{}, refresh: map[string]string{}, codes: map[string]url.Values{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if a.serveIssuer(w, r) {
			return
		}
		if person := a.admit(r); person != "" {
			r.Header.Set(PersonHeader, person)
			handler.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", `Bearer resource_metadata="`+a.URL+`/about", scope="notes"`)
		w.WriteHeader(http.StatusUnauthorized)
	}))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	a.URL = server.URL
	return a
}

// Change has a function edit each of the issuer's answers. It returns another status, or zero.
func (a *App) Change(change func(path string, answer Object) (status int)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.change = change
}

// Refuse has token requests fail without spending anything, until it is called with the status zero.
func (a *App) Refuse(status int, code string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.refusal.status, a.refusal.code = status, code
}

// Token makes an access token, as a person would in the app's settings.
func (a *App) Token(person string) string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return issue(a.access, person)
}

// Tokens lists a person's live access tokens.
func (a *App) Tokens(person string) (tokens []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for token, owner := range a.access {
		if owner == person {
			tokens = append(tokens, token)
		}
	}
	return tokens
}

// Expire ends a person's access tokens, and with forGood their refresh tokens too.
func (a *App) Expire(person string, forGood bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.expire(person, forGood)
}

func (a *App) expire(person string, forGood bool) {
	maps.DeleteFunc(a.access, func(_, owner string) bool { return owner == person })
	maps.DeleteFunc(a.refresh, func(_, owner string) bool { return forGood && owner == person })
}

// Requests lists those for a path.
func (a *App) Requests(path string) []Request {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(a.requests), func(r Request) bool { return r.Path != path })
}

// Allow returns where the issuer sends a person who allows the authorization request at location.
func (a *App) Allow(location *url.URL, person string) *url.URL {
	a.mu.Lock()
	defer a.mu.Unlock()
	asked, code := location.Query(), rand.Text()
	asked.Set("person", person)
	a.codes[code] = asked
	back, _ := url.Parse(asked.Get("redirect_uri") + "?" + url.Values{"code": {code}, "state": {asked.Get("state")}, "iss": {a.URL}}.Encode()) // the test sees a nil
	return back
}

func issue(into map[string]string, person string) string {
	token := strings.ToLower(rand.Text()[:13]) + rand.Text()
	into[token] = person
	return token
}

func (a *App) admit(r *http.Request) string {
	a.mu.Lock()
	defer a.mu.Unlock()
	person := a.access[strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")]
	if person != "" {
		a.requests = append(a.requests, Request{Path: r.URL.Path, Person: person})
	}
	return person
}

func (a *App) serveIssuer(w http.ResponseWriter, r *http.Request) (served bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	answer, status := Object{}, http.StatusOK
	switch r.URL.Path {
	case "/about":
		answer = Object{"resource": a.URL, "authorization_servers": []string{a.URL}}
	case "/.well-known/oauth-authorization-server":
		answer = Object{
			"issuer": a.URL, "authorization_endpoint": a.URL + "/authorize", "token_endpoint": a.URL + "/token", "registration_endpoint": a.URL + "/register",
			"revocation_endpoint": a.URL + "/revoke", "code_challenge_methods_supported": []string{"S256"}, "authorization_response_iss_parameter_supported": true,
		}
	case "/register":
		answer = Object{"client_id": rand.Text()}
	case "/revoke":
		a.expire(a.refresh[r.FormValue("token")], true)
	case "/token":
		answer, status = a.token(r)
	default:
		return false
	}
	a.requests = append(a.requests, Request{Path: r.URL.Path, Form: r.PostForm})
	if a.change != nil {
		if changed := a.change(r.URL.Path, answer); changed != 0 {
			status = changed
		}
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(answer) // the test sees a broken answer
	return true
}

func (a *App) token(r *http.Request) (Object, int) {
	if a.refusal.status != 0 {
		return Object{"error": a.refusal.code}, a.refusal.status
	}
	if a.BasicOnly.Load() && r.FormValue("client_secret") != "" {
		return Object{"error": "invalid_client"}, http.StatusUnauthorized
	}
	var person string
	switch r.FormValue("grant_type") {
	case "authorization_code":
		if asked := a.codes[r.FormValue("code")]; asked.Get("code_challenge") == oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) {
			person = asked.Get("person")
		}
		delete(a.codes, r.FormValue("code"))
	case "refresh_token":
		person = a.refresh[r.FormValue("refresh_token")]
		if owner, spent := strings.CutPrefix(person, "!"); spent {
			a.expire(owner, true)
			person = ""
		} else if person != "" {
			a.refresh[r.FormValue("refresh_token")] = "!" + person
		}
	default: // an exchange, in which the subject token's signature stands for its holder
		subject := r.FormValue("subject_token") + r.FormValue("assertion")
		return Object{"access_token": issue(a.access, subject[strings.LastIndex(subject, ".")+1:]), "token_type": "Bearer", "expires_in": 3600}, http.StatusOK
	}
	if person == "" {
		return Object{"error": "invalid_grant"}, http.StatusBadRequest
	}
	return Object{"access_token": issue(a.access, person), "refresh_token": issue(a.refresh, person), "token_type": "Bearer", "expires_in": 3600}, http.StatusOK
}
