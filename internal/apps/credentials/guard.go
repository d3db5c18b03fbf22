package credentials

import (
	"context"
	"errors"
	"strings"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

// guard is an upstream with per_caller. It keeps all that an adapter remembers of one account from the next.
type guard struct {
	upstream.Upstream
	accounts  *Accounts
	speaksMCP bool
}

var _ upstream.PerCaller = (*guard)(nil)

func (g *guard) SignedIn(ctx context.Context, call *upstream.Call) error {
	if _, err := g.accounts.current(ctx, call); err != nil {
		return notSent{err}
	}
	return nil
}

func (g *guard) AwaitSignIn(ctx context.Context, call *upstream.Call) {
	g.accounts.vault.changes.until(ctx, call.Caller, func() bool {
		status, _ := g.accounts.Status(ctx, call.Caller) // a store that has failed is asked again
		return status.Works()
	})
}

// Reach also finds what would keep people from signing in.
func (g *guard) Reach(ctx context.Context) (err error) {
	if adapter, ok := g.Upstream.(interface{ Reach(context.Context) error }); ok {
		err = adapter.Reach(ctx)
	} else {
		_, err = g.accounts.issuer.knock(ctx)
	}
	if err != nil || g.accounts.Pastes() {
		return err
	}
	return g.accounts.issuer.check(ctx)
}

// Send lets a REST adapter list its tools for anyone. It asks for the credential when it reaches for its app.
func (g *guard) Send(ctx context.Context, from *upstream.Client, message upstream.Message, to upstream.Receiver) error {
	if !g.speaksMCP {
		return g.Upstream.Send(ctx, from, message, to)
	}
	return g.inAccount(ctx, from, message.Method == wire.Listen, func(ctx context.Context, from *upstream.Client) error {
		return g.Upstream.Send(ctx, from, message, sessionsOf{to, from.Account})
	})
}

func (g *guard) Listen(ctx context.Context, from *upstream.Client, to upstream.Receiver) error {
	if !g.speaksMCP {
		return g.Upstream.Listen(ctx, from, to)
	}
	return g.inAccount(ctx, from, true, func(ctx context.Context, from *upstream.Client) error { return g.Upstream.Listen(ctx, from, to) })
}

func (g *guard) End(ctx context.Context, from *upstream.Client) error {
	if !g.speaksMCP {
		return g.Upstream.End(ctx, from)
	}
	return g.inAccount(ctx, from, false, g.Upstream.End)
}

// inAccount does work under the caller's connection. A stream that listens ends with that connection.
func (g *guard) inAccount(ctx context.Context, from *upstream.Client, listens bool, work func(context.Context, *upstream.Client) error) error {
	c, err := g.accounts.current(ctx, &from.Call)
	if err != nil {
		return notSent{err}
	}
	own := *from
	own.Account, own.Session = c.ID, ""
	// Without the app's session of an earlier account, the adapter opens one for the client.
	if session, same := strings.CutPrefix(from.Session, c.ID); same {
		own.Session = session
	}
	if !listens {
		return work(ctx, &own)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go g.accounts.vault.changes.until(ctx, c.Caller, func() bool {
		if now, err := g.accounts.read(ctx, c.Caller); upstream.NeedsSignIn(err) || err == nil && now.ID != c.ID {
			cancel(&upstream.SignInError{Reason: "The caller's connection has ended."})
		}
		return false
	})
	err = work(ctx, &own)
	if ended, ok := errors.AsType[*upstream.SignInError](context.Cause(ctx)); ok {
		return ended
	}
	return err
}

// sessionsOf marks the app's sessions with the connection that they were opened under.
type sessionsOf struct {
	upstream.Receiver
	account string
}

func (s sessionsOf) Session(id string) { s.Receiver.Session(s.account + id) }
