package budget

import (
	"context"
	"errors"
)

// ErrUnread says that an answer was dropped, since it would have held up the answers of other callers.
var ErrUnread = errors.New("its answer was dropped, because this caller leaves large answers unread and has used up its part of limits.memory")

// Lease is the memory of one message that has been read. It ends with one of its methods.
type Lease struct {
	account *Account
	cost    int64  // zero if no account has been charged
	buffer  []byte // nil for a small message
}

// Release frees the memory now. The message stays valid.
func (l Lease) Release() {
	if l.cost > 0 {
		l.account.answers.shrink(l.cost)
	}
}

// Keep frees the memory when its account closes.
func (l Lease) Keep() {
	if l.cost > 0 {
		l.account.keep(l)
	}
}

// MoveTo gives a message from a connection that carries many requests to the account of ctx.
// If nobody has paid for it, it waits for room, and so does all that is behind it on the connection.
func (l Lease) MoveTo(ctx context.Context, holdsUpOthers func() bool) error {
	to := From(ctx)
	if to == nil || l.buffer == nil {
		l.Release()
		return nil
	}
	if l.cost == 0 {
		l.account, l.cost = to, costOf(len(l.buffer))
		if err := to.answers.grow(ctx, l.cost, holdsUpOthers); err != nil {
			return err
		}
	} else if p := to.answers.pool; l.account.answers.pool == p {
		p.transfer(&l.account.answers, &to.answers, l.cost)
		l.account = to
	}
	l.buffer = nil // the connection's reader may still look at it, so it is never used again
	to.keep(l)
	return nil
}
