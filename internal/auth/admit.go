package auth

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/gate"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/policy"
)

const (
	// ResourceMetadataPath is where RFC 9728 puts a resource's metadata, before its own path.
	ResourceMetadataPath = "/.well-known/oauth-protected-resource"

	maxBearerBytes = 32 << 10
	// A caller who stays at one address is audited as signing in once in this time.
	announceEvery = time.Hour
)

var (
	passwordPass = &Pass{Caller: policy.Caller{ID: store.PasswordCaller, Via: "password", Scopes: AllScopes}}

	errClosed   = &Refusal{Status: http.StatusNotFound}
	errNoBearer = &Refusal{Status: http.StatusUnauthorized, Code: "invalid_request", Reason: "no-credential",
		Description: "Sign in by OAuth, or send the password or a token in one header as Authorization: Bearer SECRET."}
	errLongBearer    = InvalidToken("token-too-long", "The token is longer than %d KiB.", maxBearerBytes>>10)
	errWrong         = InvalidToken("wrong-credential", "The password or token is wrong.")
	errWrongOrOpaque = InvalidToken("wrong-credential",
		"This is not the password, a token of Postern's, or a signed JWT from a listed issuer. Opaque and encrypted access tokens cannot be checked: have the provider issue a JWT for this audience.")
)

// Admit returns the caller. If there is none it answers the request itself.
func (g *Guard) Admit(w http.ResponseWriter, r *http.Request) (policy.Caller, bool) {
	address, now := gate.Address(r), time.Now()
	pass, err := g.identify(r, address, now, true)
	if err == nil {
		err = g.announce(r.Context(), &pass.Caller, address, now)
	}
	switch err {
	case nil:
		return pass.Caller, true
	case errClosed: //nolint:errorlint // never wrapped
		http.NotFound(w, r)
	default:
		refusal := g.Refuse(r.Context(), address, "bearer", err)
		if refusal.Status == http.StatusUnauthorized {
			w.Header().Set("WWW-Authenticate", g.challenge(r, refusal))
		}
		refusal.Write(w)
	}
	return policy.Caller{}, false
}

// StillAdmitted reports whether a request that was admitted would be admitted
// now. It is cheap, and counts as no guess.
func (g *Guard) StillAdmitted(r *http.Request) bool {
	_, err := g.identify(r, gate.Address(r), time.Now(), false)
	return err == nil
}

func (g *Guard) identify(r *http.Request, address string, now time.Time, isGuess bool) (*Pass, error) {
	ctx, settings := r.Context(), g.settings.Load()
	access, err := g.accessAt(ctx, now)
	if err != nil {
		return nil, err
	}
	if !settings.open(access) {
		return nil, errClosed
	}
	token, err := bearer(r)
	if err != nil {
		return nil, err
	}
	key := passKey{digestOf(token), address}

	// A token that we or an issuer made cannot be guessed, so it is no guess,
	// and a stranger at the same address cannot lock its holder out.
	pass, err := g.pass(ctx, conditions{settings, g.Throttle.rules(), access.Revocations}, token, key, now)
	if err != nil {
		return nil, err
	}
	if pass != nil {
		if path := endpoint(r); pass.Paths != nil && !slices.Contains(pass.Paths, path) {
			return nil, InvalidToken("wrong-audience", "The token was issued for another endpoint. Sign in again with resource=%s.", settings.PublicURL+escape(path))
		}
		return pass, nil
	}

	right := false
	if isGuess {
		right, err = g.Throttle.Guess(ctx, KindPassword, address, policy.Client{}, func() (bool, error) {
			return g.passwords.check(token, key.digest, access.Password.Hash)
		})
	} else {
		right, _ = g.passwords.recall(key.digest, access.Password.Hash)
	}
	switch {
	case err != nil:
		return nil, err
	case right:
		return passwordPass, nil
	case settings.HasIssuers:
		return nil, errWrongOrOpaque
	}
	return nil, errWrong
}

func bearer(r *http.Request) (string, error) {
	headers := r.Header["Authorization"]
	if len(headers) != 1 {
		return "", errNoBearer
	}
	scheme, token, _ := strings.Cut(headers[0], " ")
	token = strings.Trim(token, " ")
	switch {
	case !strings.EqualFold(scheme, "Bearer") || token == "":
		return "", errNoBearer
	case len(token) > maxBearerBytes:
		return "", errLongBearer
	}
	return token, nil
}

// endpoint is /mcp or /mcp/NAME.
func endpoint(r *http.Request) string {
	return strings.TrimRight(r.URL.Path, "/")
}

func escape(path string) string {
	return (&url.URL{Path: path[:min(len(path), 200)]}).EscapedPath()
}

func (g *Guard) challenge(r *http.Request, refusal *Refusal) string {
	settings := g.settings.Load()
	challenge := `Bearer resource_metadata="` + settings.PublicURL + ResourceMetadataPath + escape(endpoint(r)) + `"`
	if access, err := g.Access(context.WithoutCancel(r.Context())); err == nil {
		if scopes := settings.Scopes(access); len(scopes) > 0 {
			challenge += `, scope="` + strings.Join(scopes, " ") + `"`
		}
	}
	// RFC 6750 section 3.1: a request without credentials gets no error code.
	if refusal != errNoBearer {
		challenge += `, error="` + refusal.Code + `", error_description="` + refusal.SafeDescription() + `"`
	}
	return challenge
}

type visitor struct{ caller, via, client, address string }

// Event is the fields of an audit event about signing in.
type Event struct {
	Caller     string   `json:"caller"`
	Via        string   `json:"via,omitempty"`
	Email      string   `json:"email,omitempty"`
	ClientID   string   `json:"client_id,omitempty"`
	ClientName string   `json:"client_name,omitempty"`
	Address    string   `json:"address"`
	Grant      string   `json:"grant,omitempty"`
	Resource   string   `json:"resource,omitempty"`
	Scopes     []string `json:"scopes,omitempty"`
	Step       string   `json:"step,omitempty"`
	Reason     string   `json:"reason,omitempty"`
}

// announce audits a caller who is new at an address.
func (g *Guard) announce(ctx context.Context, caller *policy.Caller, address string, now time.Time) error {
	who := visitor{caller.ID, caller.Via, caller.Client.ID, address}
	known := func() bool {
		at, ok := g.announced.Get(who)
		return ok && now.Sub(at) < announceEvery
	}
	if known() {
		return nil
	}
	g.announcing.Lock()
	defer g.announcing.Unlock()
	if known() {
		return nil
	}
	if err := g.See(ctx, caller, now); err != nil {
		return err
	}
	err := g.Audit.Append("sign_in", Event{
		Caller: caller.ID, Via: caller.Via, Email: caller.Email, ClientID: caller.Client.ID, ClientName: caller.Client.Name,
		Address: address, Scopes: caller.Scopes, Step: "bearer",
	})
	if err == nil {
		g.announced.Add(who, now)
	}
	return err
}
