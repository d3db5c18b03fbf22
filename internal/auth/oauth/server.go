// Package oauth is Postern's own OAuth 2.1 authorization server, and the
// discovery documents that lead clients to it or to an outside issuer.
package oauth

import (
	"context"
	"crypto/hkdf"
	"crypto/sha256"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/postern-mcp/postern/internal/apps/credentials"
	"github.com/postern-mcp/postern/internal/auth"
	"github.com/postern-mcp/postern/internal/auth/idp"
	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/fetch"
	"github.com/postern-mcp/postern/internal/gate"
	"github.com/postern-mcp/postern/internal/seal"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/policy"
)

const (
	serverMetadataPath = "/.well-known/oauth-authorization-server"
	authorizePath      = "/oauth/authorize"
	loginPath          = "/oauth/login"
	callbackPath       = "/oauth/callback"
	consentPath        = "/oauth/consent"
	tokenPath          = "/oauth/token"
	registerPath       = "/oauth/register"
	revokePath         = "/oauth/revoke"
	jwksPath           = "/oauth/jwks"

	maxBodyBytes = 32 << 10
)

// Parts is what a [Server] works with.
type Parts struct {
	Guard *auth.Guard
	// Strangers carries the fetches whose URL a client chose: fetch.PublicOnly.
	Strangers http.RoundTripper
	// Providers carries those to the configured issuers.
	Providers http.RoundTripper
	// Vault has the callers' own accounts at upstreams. MayList says whether one of those is offered to a caller.
	Vault   *credentials.Vault
	MayList func(ctx context.Context, caller policy.Caller, address, upstream string) bool
}

// Server handles /oauth and /.well-known.
type Server struct {
	guard     *auth.Guard
	store     *store.Store
	providers *fetch.Client
	roster    *idp.Roster
	vault     *credentials.Vault
	mayList   func(context.Context, policy.Caller, string, string) bool
	box       *seal.Box
	codeKey   []byte
	routes    map[string]route
	settings  atomic.Pointer[settings]

	strangers, allowed *clientCache
	warnings           *rate.Limiter // strangers can cause them
}

// settings is what a reload can change.
type settings struct {
	publicURL string
	upstreams []string
	grace     time.Duration
	fetches   bool
	pinned    Pinned
	issuers   idp.Issuers
}

// route is one path. Its step names it in the audit log.
type route struct {
	step      string
	isPage    bool // a person sees its errors
	get, post func(*exchange) error
}

// exchange is one request, with the settings that it began under.
type exchange struct {
	*Server
	*settings
	w       http.ResponseWriter
	r       *http.Request
	ctx     context.Context
	address string
	access  store.Access
	step    string
}

// New returns a server, which needs [Server.Configure] before it is used.
func New(ctx context.Context, parts Parts) (*Server, error) {
	s := &Server{
		guard: parts.Guard, store: parts.Guard.Store, vault: parts.Vault, mayList: parts.MayList,
		strangers: newClientCache(parts.Strangers), allowed: newClientCache(parts.Strangers), providers: fetch.New(parts.Providers),
		warnings: rate.NewLimiter(rate.Every(10*time.Second), 10),
		routes: map[string]route{
			auth.ResourceMetadataPath: {step: "discovery", get: (*exchange).resourceMetadata},
			serverMetadataPath:        {step: "discovery", get: (*exchange).serverMetadata},
			jwksPath:                  {step: "discovery", get: (*exchange).jwks},
			registerPath:              {step: "register", post: (*exchange).register},
			authorizePath:             {step: "authorize", isPage: true, get: (*exchange).authorize},
			loginPath:                 {step: "login", isPage: true, get: (*exchange).showLogin, post: (*exchange).login},
			callbackPath:              {step: "provider", isPage: true, get: (*exchange).callback},
			consentPath:               {step: "consent", isPage: true, get: (*exchange).showConsent, post: (*exchange).consent},
			tokenPath:                 {step: "token", post: (*exchange).token},
			revokePath:                {step: "revoke", post: (*exchange).revoke},
			credentials.ConnectPath:   {step: "connections", isPage: true, get: (*exchange).showConnections, post: (*exchange).changeConnection},
			credentials.CallbackPath:  {step: "connections", isPage: true, get: (*exchange).issuerCallback},
			credentials.ClientPath:    {step: "discovery", get: (*exchange).clientDocument},
		},
	}
	s.settings.Store(&settings{})
	key, err := s.store.Key(ctx, "oauth")
	if err != nil {
		return nil, err
	}
	if s.box, err = seal.New(key); err != nil {
		return nil, err
	}
	if s.codeKey, err = hkdf.Expand(sha256.New, key, "authorization codes", sha256.Size); err != nil {
		return nil, err
	}
	if s.roster, err = idp.NewRoster(ctx, s.guard, s.Issuers); err != nil {
		return nil, err
	}
	return s, addFirstKey(ctx, s.store)
}

// Configure applies cfg to the server and to its guard. Requests under way
// finish as they began.
func (s *Server) Configure(cfg *config.Config, pinned Pinned) {
	next := &settings{
		publicURL: cfg.PublicURL, upstreams: cfg.Upstreams.Names(), grace: cfg.Auth.Grace(),
		fetches: cfg.Auth.ClientMetadata.Fetches(), pinned: pinned,
		issuers: idp.New(cfg.Auth.Issuers, s.providers, s.Issuers()),
	}
	s.settings.Store(next)
	s.guard.Configure(auth.Settings{
		PublicURL: cfg.PublicURL, HasIssuers: len(next.issuers) > 0, Scopes: next.scopes,
		Verifiers: []auth.Verifier{
			verifier{s, next},
			&idp.Verifier{Issuers: next.issuers, PublicURL: cfg.PublicURL, Guard: s.guard},
		},
	})
}

// Issuers is the outside providers now configured.
func (s *Server) Issuers() idp.Issuers {
	return s.settings.Load().issuers
}

// Roster is the people who have signed in through those.
func (s *Server) Roster() *idp.Roster { return s.roster }

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	path := strings.TrimRight(r.URL.Path, "/")
	if strings.HasPrefix(path, auth.ResourceMetadataPath+"/") {
		path = auth.ResourceMetadataPath
	}
	route, ok := s.routes[path]
	if !ok { // one that ends in a slash takes an upstream's name
		route, ok = s.routes[path[:strings.LastIndexByte(path, '/')+1]]
	}
	if !ok || !s.guard.Open() {
		http.NotFound(w, r)
		return
	}
	r.Body = http.MaxBytesReader(w, r.Body, maxBodyBytes)
	x := &exchange{Server: s, settings: s.settings.Load(), w: w, r: r, ctx: r.Context(), address: gate.Address(r), step: route.step}
	err := x.run(route)
	switch {
	case err == nil:
	case route.isPage:
		x.showProblem(x.refuse(err), nil)
	default:
		x.refuse(err).Write(w)
	}
}

func (x *exchange) run(route route) (err error) {
	if x.access, err = x.guard.Access(x.ctx); err != nil {
		return err
	}
	switch method := x.r.Method; {
	case route.get != nil && (method == http.MethodGet || method == http.MethodHead):
		return route.get(x)
	case route.post != nil && method == http.MethodPost:
		return route.post(x)
	}
	var allowed []string
	if route.get != nil {
		allowed = append(allowed, http.MethodGet)
	}
	if route.post != nil {
		allowed = append(allowed, http.MethodPost)
	}
	x.w.Header().Set("Allow", strings.Join(allowed, ", "))
	return refusal(http.StatusMethodNotAllowed, invalidRequest, "wrong-method", "This endpoint takes %s.", strings.Join(allowed, " or "))
}

// refuse records why this step failed, and returns what to tell the client.
func (x *exchange) refuse(err error) *auth.Refusal {
	return x.guard.Refuse(x.ctx, x.address, x.step, err)
}

func (s *Server) warn(message string, args ...any) {
	if s.warnings.Allow() {
		s.guard.Log.Warn(message, args...)
	}
}

// logins is the providers that people can sign in through.
func (s *settings) logins() idp.Issuers {
	return slices.DeleteFunc(slices.Clone(s.issuers), func(i *idp.Issuer) bool { return i.Login == nil })
}
