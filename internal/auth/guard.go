// Package auth says who sent a request: the holder of the password, of a named
// token, or of a token that a [Verifier] vouches for.
package auth

import (
	"context"
	"crypto/sha256"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"

	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/policy"
)

// The kinds of question that postern.login is asked.
const (
	KindPassword = "password"
	KindSecret   = "secret"
	KindRegister = "register"
	KindToken    = "token"
	KindPerson   = "person"       // signs in to our server through an outside provider
	KindIssuer   = "issuer_token" // brings an outside issuer's access token
)

const (
	// What another process changes in the store shows within this time.
	accessFreshFor = 250 * time.Millisecond
	// A token is verified again after this time, and at once when anything is
	// revoked or reloaded.
	passFreshFor = time.Minute

	cachedPasses = 32_768
)

// Auditor writes the audit log.
type Auditor interface {
	Append(event string, fields any) error
	// Refused sums the refusals of those who have not signed in.
	Refused(address, reason string)
}

// Parts is what a [Guard] works with.
type Parts struct {
	Store    *store.Store
	Throttle *Throttle
	Audit    Auditor
	Log      *slog.Logger
}

// Settings is what a reload can change.
type Settings struct {
	PublicURL  string
	HasIssuers bool
	Verifiers  []Verifier
	// Scopes says what a client without a token should ask for.
	Scopes func(store.Access) []string
}

// Verifier checks one kind of token.
type Verifier interface {
	// Verify returns nil and no error for a token that is not of its kind.
	Verify(ctx context.Context, token, address string) (*Pass, error)
}

// Pass is what a valid token entitles its holder to.
type Pass struct {
	Caller  policy.Caller
	Paths   []string  // the endpoints that it is for; nil for all
	Expires time.Time // zero for never
}

// Guard is a dispatch.SignIn.
type Guard struct {
	Parts
	settings  atomic.Pointer[Settings]
	passwords *passwords

	// epoch counts this process's own changes. What was read under an older
	// one is read again, so that they apply at once.
	epoch         atomic.Uint64
	access        atomic.Pointer[cachedAccess]
	readingAccess sync.Mutex
	passes        *lru.Cache[passKey, cachedPass]
	announced     *lru.Cache[visitor, time.Time]
	announcing    sync.Mutex
	faults        rate.Sometimes // strangers can cause these, so they cannot each be logged
}

type cachedAccess struct {
	store.Access
	epoch uint64
	until time.Time
}

// passKey has the address because policy sees it when an outside token is verified.
type passKey struct {
	digest  [sha256.Size]byte
	address string
}

type cachedPass struct {
	*Pass
	under conditions
	until time.Time
}

// conditions is all that can change the verdict on a token, besides the time.
type conditions struct {
	settings    *Settings
	rules       Rules
	revocations string
}

// NewGuard returns a guard, which needs [Guard.Configure] before it is used.
func NewGuard(parts Parts) *Guard {
	return &Guard{
		Parts:     parts,
		passwords: newPasswords(),
		passes:    newCache[passKey, cachedPass](cachedPasses),
		announced: newCache[visitor, time.Time](cachedPasses),
		faults:    rate.Sometimes{Interval: 10 * time.Second},
	}
}

// Configure replaces the settings. Requests under way finish with the old ones.
func (g *Guard) Configure(settings Settings) {
	g.settings.Store(&settings)
}

// Recheck makes a change that this process has just stored apply to the next request.
func (g *Guard) Recheck() {
	g.epoch.Add(1)
}

// Open reports whether Postern is on and anyone could sign in. While the store
// cannot say, it is open, and each request is refused with that cause.
func (g *Guard) Open() bool {
	access, err := g.Access(context.Background())
	return err != nil || g.settings.Load().open(access)
}

func (s *Settings) open(a store.Access) bool {
	return !a.Off && (a.Password.Hash != "" || a.HasTokens || a.HasClients || s.HasIssuers)
}

// Access is the store's, at most a moment old.
func (g *Guard) Access(ctx context.Context) (store.Access, error) {
	return g.accessAt(ctx, time.Now())
}

func (g *Guard) accessAt(ctx context.Context, now time.Time) (store.Access, error) {
	if cached := g.access.Load(); g.fresh(cached, now) {
		return cached.Access, nil
	}
	g.readingAccess.Lock()
	defer g.readingAccess.Unlock()
	if cached := g.access.Load(); g.fresh(cached, now) {
		return cached.Access, nil
	}
	epoch, until := g.epoch.Load(), time.Now().Add(accessFreshFor)
	access, err := g.Store.Access(ctx)
	if err == nil {
		g.access.Store(&cachedAccess{access, epoch, until})
	}
	return access, err
}

func (g *Guard) fresh(cached *cachedAccess, now time.Time) bool {
	return cached != nil && cached.epoch == g.epoch.Load() && now.Before(cached.until)
}

// pass returns nil and no error for what no verifier knows, which may be the password.
func (g *Guard) pass(ctx context.Context, under conditions, token string, key passKey, now time.Time) (*Pass, error) {
	if cached, ok := g.passes.Get(key); ok && cached.under == under && now.Before(cached.until) {
		return cached.Pass, nil
	}
	pass, err := g.verify(ctx, under.settings, token, key.address)
	if pass == nil {
		return nil, err
	}
	until := now.Add(passFreshFor)
	if !pass.Expires.IsZero() && pass.Expires.Before(until) {
		until = pass.Expires
	}
	g.passes.Add(key, cachedPass{pass, under, until})
	return pass, nil
}

func (g *Guard) verify(ctx context.Context, settings *Settings, token, address string) (*Pass, error) {
	pass, err := g.verifyToken(ctx, token)
	for _, verifier := range settings.Verifiers {
		if pass != nil || err != nil {
			break
		}
		pass, err = verifier.Verify(ctx, token, address)
	}
	return pass, err
}

// Refuse records why a step of signing in failed, and returns what to tell the client.
func (g *Guard) Refuse(ctx context.Context, address, step string, err error) *Refusal {
	refusal, ok := errors.AsType[*Refusal](err)
	if !ok {
		refusal = Unavailable
		if ctx.Err() != nil {
			return refusal
		}
		g.faults.Do(func() { g.Log.Error("sign-in failed, so requests are refused", "step", step, "error", err) })
	}
	g.Audit.Refused(address, step+": "+refusal.Reason)
	return refusal
}

// Maintain copies what commands did to the audit log, and clears out what has
// lapsed, until ctx ends.
func (g *Guard) Maintain(ctx context.Context) {
	tick := time.NewTicker(500 * time.Millisecond)
	defer tick.Stop()
	sweeps, failures := rate.Sometimes{Interval: time.Minute}, rate.Sometimes{Interval: time.Minute}
	for stopping := false; ; {
		work := context.WithoutCancel(ctx)
		err := g.Store.DeliverNotes(work, g.Audit.Append)
		sweeps.Do(func() { err = errors.Join(err, g.Store.SweepSignIn(work, time.Now())) })
		if err != nil {
			failures.Do(func() { g.Log.Error("keeping up the sign-in records failed", "error", err) })
		}
		if stopping {
			return
		}
		select {
		case <-tick.C:
		case <-ctx.Done():
			stopping = true // after one more round, for the last command's notes
		}
	}
}
