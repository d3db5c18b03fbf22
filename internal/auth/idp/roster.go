package idp

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/postern-mcp/postern/internal/auth"
	"github.com/postern-mcp/postern/internal/seal"
	"github.com/postern-mcp/postern/internal/store"
)

const (
	// recheckEvery is below the 30 minutes after which Keycloak drops an idle session.
	recheckEvery = 20 * time.Minute
	retryAfter   = 5 * time.Minute
	lookEvery    = time.Minute
	checksAtOnce = 8
	// Someone without a grant is asked about for longer than a console session lasts.
	idleAfter = 24 * time.Hour
)

// Roster records the people who sign in, and keeps asking their providers about them.
type Roster struct {
	guard   *auth.Guard
	box     *seal.Box
	issuers func() Issuers

	failures, unaskable rate.Sometimes
}

// NewRoster returns a roster, which asks nothing until [Roster.Run].
func NewRoster(ctx context.Context, guard *auth.Guard, issuers func() Issuers) (*Roster, error) {
	key, err := guard.Store.Key(ctx, "people")
	if err != nil {
		return nil, err
	}
	r := &Roster{guard: guard, issuers: issuers}
	r.failures.Interval, r.unaskable.Interval = retryAfter, time.Hour
	r.box, err = seal.New(key)
	return r, err
}

// SignedIn records someone who has been let in. If the provider gave no token this time, an earlier one stays in use.
func (r *Roster) SignedIn(ctx context.Context, issuer *Issuer, person *Person) error {
	now := time.Now()
	if err := r.guard.See(ctx, &person.Caller, now); err != nil || !issuer.Login.Rechecks() {
		return err
	}
	if person.renewal == (renewal{}) {
		r.unaskable.Do(func() {
			r.guard.Log.Warn("the provider sent no refresh token, so someone who is removed there keeps access until login.lasts has passed; "+
				"allow refresh tokens and the scope offline_access for Postern's client", "issuer", issuer.URL, "caller", person.ID)
		})
		return nil
	}
	sealed, err := r.box.Seal(person.ID, person.renewal)
	if err != nil {
		return err
	}
	return r.guard.Store.SetProviderToken(ctx, store.ProviderToken{Person: person.ID, Sealed: sealed, Due: now.Add(recheckEvery)})
}

// Run asks about each person as that comes due, until ctx ends.
func (r *Roster) Run(ctx context.Context) {
	tick := time.NewTicker(lookEvery)
	defer tick.Stop()
	for ctx.Err() == nil {
		now := time.Now()
		due, err := r.guard.Store.TakeDueProviderTokens(ctx, now, now.Add(retryAfter), now.Add(-idleAfter), checksAtOnce)
		r.report(ctx, err)
		var checks sync.WaitGroup
		for _, token := range due {
			// Stopping halfway would lose a refresh token that the provider has just replaced.
			checks.Go(func() { r.report(ctx, r.recheck(context.WithoutCancel(ctx), token)) })
		}
		if checks.Wait(); len(due) == checksAtOnce {
			continue
		}
		select {
		case <-tick.C:
		case <-ctx.Done():
		}
	}
}

func (r *Roster) report(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil && !errors.Is(err, store.ErrSpent) {
		r.failures.Do(func() {
			r.guard.Log.Error("a provider could not be asked about a person, who keeps their access meanwhile", "error", err)
		})
	}
}

func (r *Roster) recheck(ctx context.Context, token store.ProviderToken) error {
	url, _, _ := strings.Cut(strings.TrimPrefix(token.Person, "oidc:"), "#")
	issuer := r.issuers().Find(url)
	var old renewal
	if issuer == nil || issuer.Login == nil || !issuer.Login.Rechecks() || !r.box.Open(token.Person, token.Sealed, &old) {
		return r.guard.Store.RenewProviderToken(ctx, token, store.ProviderToken{}, nil)
	}
	person, failure := issuer.askAgain(ctx, old)
	if errors.Is(failure, errDisowned) || person.ID != "" && person.ID != token.Person {
		defer r.guard.Recheck()
		return r.guard.Store.EndDisowned(ctx, token)
	}
	sealed, err := r.box.Seal(token.Person, person.renewal)
	if err != nil {
		return err
	}
	next := store.ProviderToken{Sealed: sealed, Due: time.Now().Add(recheckEvery)}
	var described *store.Description
	if failure != nil {
		next.Due, failure = time.Now().Add(retryAfter), fmt.Errorf("%s: %w", token.Person, failure)
	} else if person.ID != "" {
		described = &store.Description{Email: person.Email, Groups: person.Groups, Attributes: person.Attributes}
	}
	return errors.Join(failure, r.guard.Store.RenewProviderToken(ctx, token, next, described))
}
