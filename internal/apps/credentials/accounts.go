package credentials

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/upstream"
)

const (
	// ConnectPath is the page on which a person sees, makes and ends their connections.
	ConnectPath = "/oauth/connections"

	// An issuer that has refused a renewal is asked again after this time, in case it was wrong.
	askAgainAfter = time.Minute
	renewTimeout  = 45 * time.Second
	touchEvery    = 5 * time.Minute
)

// Accounts is the callers' own accounts at one app.
type Accounts struct {
	Name  string
	Host  string // the app's
	keys  *PerCaller
	vault *Vault
	// binding is all of the configuration that says where a token goes. A change to it sends no stored token elsewhere.
	binding     string
	issuer      *issuer
	renewals    singleflight.Group
	looksRandom func(string) bool
}

func newAccounts(o Options, fixed Presenter) *Accounts {
	a := &Accounts{Name: o.Name, Host: fixed.origin.Host, keys: o.Keys.PerCaller, vault: o.Vault, issuer: newIssuer(o, fixed), looksRandom: o.LooksRandom}
	a.binding = fmt.Sprintf("%s://%s %q", fixed.origin.Scheme, strings.ToLower(fixed.origin.Host), o.Socket)
	if k := a.keys.Issuer(); k != nil {
		a.binding += fmt.Sprintf(" %t %q %q %q", a.keys.Exchange != nil, k.Issuer, k.TokenURL, k.ClientID)
	}
	return a
}

// LinkTag is in the link that is made for a caller. It tells whose link it is only to someone who knows already.
func (a *Accounts) LinkTag(caller string) string {
	mac := hmac.New(sha256.New, a.vault.linkKey)
	fmt.Fprintf(mac, "%s %s", a.Name, caller)
	return fmt.Sprintf("%.6x", mac.Sum(nil))
}

// needsSignIn takes the sentence that says why.
func (a *Accounts) needsSignIn(caller, why string) error {
	needed := &upstream.SignInError{Reason: why}
	kind, _, _ := strings.Cut(caller, ":")
	switch {
	case a.keys.Exchange != nil:
		needed.Reason += fmt.Sprintf(" The client must bring a current access token of %s, which Postern exchanges for one of the app's.", a.keys.Exchange.Issuer)
	case slices.Contains([]string{store.PasswordCaller, "token", "client", "oidc"}, kind):
		needed.Link = a.vault.serving.Load().publicURL + ConnectPath + "?to=" + a.Name + "&for=" + a.LinkTag(caller)
	default:
		needed.Reason += " No person can sign in as this caller, so give it an upstream without per_caller."
	}
	return needed
}

// read returns a [upstream.SignInError] for a caller who has no connection.
func (a *Accounts) read(ctx context.Context, caller string) (connection, error) {
	row, err := a.vault.store.Connection(ctx, caller, a.Name)
	if errors.Is(err, store.ErrNotFound) {
		return connection{}, a.needsSignIn(caller, fmt.Sprintf("At %q each caller has an account of its own, and this one has connected none.", a.Name))
	} else if err != nil {
		return connection{}, a.vault.storeFailed(err)
	}
	c, ok := a.vault.open(row)
	if !ok || c.For != a.binding {
		return connection{}, a.needsSignIn(caller, fmt.Sprintf("The address or the way of signing in of %q has changed since this caller connected.", a.Name))
	}
	return c, nil
}

func (g *grant) due() bool     { return !g.RenewAt.IsZero() && !time.Now().Before(g.RenewAt) }
func (g *grant) expired() bool { return !g.Expires.IsZero() && !time.Now().Before(g.Expires) }

// current returns a caller's connection, with a token that has not expired.
func (a *Accounts) current(ctx context.Context, call *upstream.Call) (connection, error) {
	c, err := a.read(ctx, call.Caller)
	if err == nil && !c.due() || err != nil && (a.subjectOf(call.Caller, c.grant) == "" || !upstream.NeedsSignIn(err)) {
		return c, err
	}
	renewed, renewErr := a.renew(ctx, call, c.Access)
	if renewErr != nil && err == nil && !c.expired() {
		return c, nil // it is renewed early, and has a little time left
	}
	return renewed, renewErr
}

// renew replaces a token once, however many calls and replicas find it stale: an issuer may take
// a second use of a refresh token for theft. It goes on when ctx ends, or the new one would be lost.
func (a *Accounts) renew(ctx context.Context, call *upstream.Call, stale string) (connection, error) {
	caller, email := call.Caller, call.Email
	done := a.renewals.DoChan(caller+" "+stale, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), renewTimeout)
		defer cancel()
		var c connection
		err := a.vault.locked(ctx, fmt.Sprintf("renew %s %x", a.Name, sha256.Sum256([]byte(caller))), func() (err error) {
			switch c, err = a.read(ctx, caller); {
			case err == nil && c.Access == stale:
				c, err = a.replace(ctx, c)
			case upstream.NeedsSignIn(err) && a.subjectOf(caller, grant{}) != "":
				c, err = a.firstExchange(ctx, caller, email)
			}
			return err
		})
		return c, err
	})
	select {
	case result := <-done:
		return result.Val.(connection), result.Err
	case <-ctx.Done():
		return connection{}, context.Cause(ctx)
	}
}

// replace gets the next token of a connection from its issuer.
func (a *Accounts) replace(ctx context.Context, c connection) (connection, error) {
	var next grant
	var err error
	switch subject := a.subjectOf(c.Caller, c.grant); {
	case subject != "":
		next, err = a.exchange(ctx, subject)
	case c.Refresh == "":
		return c, a.troubled(ctx, c, "has expired")
	case time.Since(c.Refused) < askAgainAfter:
		return c, a.troubled(ctx, c, c.Trouble)
	default:
		next, err = a.issuer.refresh(ctx, c.grant)
	}
	if refused, ok := errors.AsType[*grantRefused](err); ok {
		c.Refused = time.Now()
		c, _ = a.vault.change(ctx, c, "was not renewed by its issuer ("+refused.code+")") // the caller is told either way
		return c, a.troubled(ctx, c, c.Trouble)
	} else if err != nil {
		return c, err
	}
	// A call that was refused meanwhile may have noted that in the row, which must not cost the new token.
	for id := c.ID; c.ID == id; {
		next.For, next.Wanted = a.binding, c.Wanted
		c.grant = next
		if c, err = a.vault.change(ctx, c, ""); err == nil {
			break
		} else if !errors.Is(err, store.ErrNotFound) {
			return c, a.vault.storeFailed(err)
		}
		if c, err = a.read(ctx, c.Caller); err != nil {
			return c, err
		}
	}
	return c, nil
}

// troubled notes why a connection has failed, and returns that as an [upstream.SignInError].
// The connection stays: an app that refuses one request may take the next.
func (a *Accounts) troubled(ctx context.Context, c connection, trouble string) error {
	if c.Trouble != trouble {
		_, _ = a.vault.change(ctx, c, trouble) // the caller is told either way
	}
	return a.needsSignIn(c.Caller, fmt.Sprintf("This caller's credential for %q %s.", a.Name, trouble))
}

// put makes a grant the caller's connection.
func (a *Accounts) put(ctx context.Context, caller, email string, g grant) (c connection, err error) {
	g.For = a.binding
	c = connection{store.Connection{Caller: caller, Upstream: a.Name, ID: rand.Text(), Email: email, Created: time.Now()}, g}
	if c.Sealed, err = a.vault.seal(c); err == nil {
		err = a.vault.store.PutConnection(context.WithoutCancel(ctx), c.Connection)
	}
	if err != nil {
		return c, a.vault.storeFailed(err)
	}
	a.vault.changes.announce(caller)
	return c, nil
}

// get implements source. What Postern asks outside any call has no caller's credential.
func (a *Accounts) get(r *http.Request) (credential, error) {
	ctx, call := r.Context(), upstream.CallOf(r.Context())
	if call == nil {
		return credential{}, nil
	}
	c, err := a.current(ctx, call)
	if err != nil {
		return credential{}, err
	}
	if call.Account != "" && call.Account != c.ID {
		return credential{}, errOtherAccount
	}
	presented := bearer(c.Access)
	if a.keys.Token != nil {
		presented = a.keys.Token.credential(c.Access)
		presented.secrets = append(presented.secrets, c.Inner) // adapters pass over an empty one
	}
	presented.answered = func(response *http.Response, again bool) (bool, error) {
		return a.answered(ctx, call, c, response, again)
	}
	return presented, nil
}

var errOtherAccount = errors.New("the caller has connected anew since this call began. Make the call again")

func (a *Accounts) answered(ctx context.Context, call *upstream.Call, c connection, response *http.Response, again bool) (retry bool, err error) {
	switch status := response.StatusCode; {
	case status == http.StatusUnauthorized && !again && (c.Refresh != "" || a.keys.Exchange != nil):
		_, err := a.renew(ctx, call, c.Access)
		return err == nil, err
	case status == http.StatusUnauthorized:
		return false, a.troubled(ctx, c, "was refused by the app (HTTP 401)")
	case status == http.StatusForbidden && a.keys.OAuth != nil:
		// A refresh would bring the same scopes. If they have been asked for before, so would signing in.
		challenge := challengeOf(response)
		if more := without(strings.Fields(challenge["scope"]), c.Scopes); challenge["error"] == "insufficient_scope" && len(more) > 0 {
			c.Wanted = slices.Concat(more, without(c.Wanted, more))
			c.Wanted = c.Wanted[:min(len(c.Wanted), maxWantedScopes)]
			return false, a.troubled(ctx, c, fmt.Sprintf("lacks the scope %.200q", strings.Join(more, " ")))
		}
	case status < http.StatusMultipleChoices:
		a.accepted(ctx, c)
	}
	return false, nil
}

const maxWantedScopes = 32

// accepted only keeps the pages true, so its failures do not matter to the call.
func (a *Accounts) accepted(ctx context.Context, c connection) {
	if c.Untried || c.Trouble != "" && c.Refused.IsZero() && len(c.Wanted) == 0 {
		if c.Untried {
			c.Untried, c.Plain = false, !a.looksRandom(cmp.Or(c.Inner, c.Access))
		}
		_, _ = a.vault.change(ctx, c, "")
	}
	if now := time.Now(); now.Sub(c.Used) >= touchEvery {
		_ = a.vault.store.TouchConnection(ctx, c.Connection, now)
	}
}

func without(list, these []string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(item string) bool { return slices.Contains(these, item) })
}

// Status is what a person is shown of their connection.
type Status struct {
	Connected bool
	Since     time.Time
	Trouble   string // what follows "It", if it did not work when it was last used
}

// Works reports whether the caller has no need to sign in.
func (s Status) Works() bool { return s.Connected && s.Trouble == "" }

// Status asks neither the app nor its issuer.
func (a *Accounts) Status(ctx context.Context, caller string) (Status, error) {
	c, err := a.read(ctx, caller)
	switch {
	case upstream.NeedsSignIn(err):
		return Status{}, nil
	case err != nil:
		return Status{}, err
	case c.Trouble == "" && c.expired() && c.Refresh == "":
		c.Trouble = "has expired"
	}
	return Status{Connected: true, Since: c.Created, Trouble: c.Trouble}, nil
}
