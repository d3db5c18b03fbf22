package upstream

import (
	"context"
	"errors"
)

// PerCaller is an [Upstream] at which each caller has an account of its own. Any of its methods may return a [SignInError].
type PerCaller interface {
	// SignedIn returns a [SignInError] if the caller has no credential for the app.
	SignedIn(ctx context.Context, call *Call) error
	// AwaitSignIn returns once the caller has a credential that the app has not refused, or ctx has ended.
	AwaitSignIn(ctx context.Context, call *Call)
}

// SignInError says that the caller must sign in to the app first. It is an [ErrNotSent].
type SignInError struct {
	Reason string // in whole sentences, which hold no secret
	Link   string // where a person can do so; empty if no page would help
}

func (e *SignInError) Error() string { return e.Reason }

// Is makes the error an [ErrNotSent].
func (*SignInError) Is(target error) bool { return target == ErrNotSent }

// NeedsSignIn reports whether an error is a [SignInError].
func NeedsSignIn(err error) bool {
	_, needed := errors.AsType[*SignInError](err)
	return needed
}
