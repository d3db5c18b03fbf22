package kannatest

import (
	"cmp"
	"context"
	"crypto/rand"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

// Options chooses what kind of Kanna the stand-in is.
type Options struct {
	// Later makes it a version after 1.41.6: it has packages, and takes uploads by tus alone.
	Later bool
	// ToolRequests has questions come as tool requests, while the status stays running.
	ToolRequests bool
	// NoPassword lets anyone in.
	NoPassword bool
}

// StandIn is a Kanna in this process. It fails the test if a client does what
// would harm a real one.
type StandIn struct {
	*Kanna
	// Home is the home folder of its user.
	Home string

	options Options
	address string
	ctx     context.Context // ends with the test
	turns   sync.WaitGroup

	mu       sync.Mutex
	server   *http.Server
	sessions map[string]bool
	sockets  map[*socket]bool
	requests []string
	received []Value
	faults   map[string]Fault
	state
}

// state is what a restart keeps.
type state struct {
	projects []*project
	chats    []*chat
	boards   []*board
	settings Object
	provider Object
	shares   []Object
	uploads  map[string]upload // by tus, begun and not finished
}

// Fault is what goes wrong with a command.
type Fault int

// The faults that [StandIn.Next] can cause.
const (
	Ignored    Fault = iota + 1 // it is neither run nor answered
	LostBefore                  // the connection breaks, and it is not run
	LostAfter                   // it is run, and the connection breaks before the ack
)

// Start starts a stand-in, which the test's end stops.
func Start(t testing.TB, options Options) *StandIn {
	t.Helper()
	ctx, cancel := context.WithCancel(context.Background()) // the test's own ends before its cleanups, which still need Kanna
	s := &StandIn{
		options: options, address: harness.FreeAddr(t), Home: t.TempDir(), ctx: ctx,
		sessions: map[string]bool{}, sockets: map[*socket]bool{}, faults: map[string]Fault{},
		state: state{settings: defaultSettings(), provider: Object{"provider": "openai", "apiKey": ""}, uploads: map[string]upload{}},
	}
	s.Kanna = &Kanna{URL: "http://" + s.address, ToolRequests: options.ToolRequests, t: t}
	if !options.NoPassword {
		s.Password = "kanna-" + rand.Text()
	}
	s.Resume()
	t.Cleanup(func() {
		s.Stop()
		s.mu.Lock()
		cancel() // under the lock, so that no turn begins after it
		s.mu.Unlock()
		s.turns.Wait()
	})
	return s
}

// Stop closes the port and every connection. Turns go on.
func (s *StandIn) Stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.server.Close()
	for socket := range s.sockets {
		hangUp(socket.conn)
	}
}

// Resume listens again after [StandIn.Stop]. Cookies stay valid.
func (s *StandIn) Resume() {
	s.t.Helper()
	listener := harness.Listen(s.t, s.address)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.server = &http.Server{Handler: s.routes()}
	go s.server.Serve(listener) //nolint:errcheck // Stop ends it
}

// SignOut revokes every cookie. Open sockets keep working.
func (s *StandIn) SignOut() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.sessions)
}

// Next has the next command of a type go wrong.
func (s *StandIn) Next(command string, fault Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults[command] = fault
}

// Received returns the commands and subscriptions of one type that have arrived.
func (s *StandIn) Received(name string) []Value {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.received), func(v Value) bool { return v.Text("type") != name })
}

// Requests returns each HTTP request so far, as "METHOD /path".
func (s *StandIn) Requests() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

func (s *StandIn) routes() http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "<!doctype html><title>Kanna</title>")
	})
	routes.HandleFunc("GET /health", func(w http.ResponseWriter, r *http.Request) {
		answerJSON(w, http.StatusOK, Object{"ok": true, "port": r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr).Port})
	})
	routes.HandleFunc("GET /auth/status", func(w http.ResponseWriter, _ *http.Request) {
		answerJSON(w, http.StatusOK, Object{"enabled": s.Password != "", "authenticated": s.Password == ""})
	})
	routes.HandleFunc("POST /auth/login", s.login)
	routes.HandleFunc("GET /ws", s.signedIn(s.serveSocket))
	s.addFileRoutes(routes)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.requests = append(s.requests, r.Method+" "+r.URL.EscapedPath())
		s.mu.Unlock()
		if s.Password != "" && cmp.Or(r.Header.Get("Origin"), s.URL) != s.URL {
			http.Error(w, "Forbidden", http.StatusForbidden)
			return
		}
		routes.ServeHTTP(w, r)
	})
}

func (s *StandIn) login(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	if Parse(string(body)).Text("password") != s.Password {
		answerJSON(w, http.StatusUnauthorized, Object{"error": "Invalid password"})
		return
	}
	cookie := rand.Text()
	s.mu.Lock()
	s.sessions[cookie] = true
	s.mu.Unlock()
	http.SetCookie(w, &http.Cookie{Name: "kanna_session", Value: cookie, Path: "/", HttpOnly: true, SameSite: http.SameSiteStrictMode})
	answerJSON(w, http.StatusOK, Object{"ok": true, "nextPath": "/"})
}

func (s *StandIn) signedIn(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		cookie, err := r.Cookie("kanna_session")
		s.mu.Lock()
		known := s.Password == "" || err == nil && s.sessions[cookie.Value]
		s.mu.Unlock()
		if !known {
			answerJSON(w, http.StatusUnauthorized, Object{"error": "Unauthorized"})
			return
		}
		next(w, r)
	}
}

func answerJSON(w http.ResponseWriter, status int, body Object) {
	w.Header().Set("Content-Type", "application/json;charset=utf-8")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, toJSON(body))
}
