// Package budget bounds the memory of all messages in flight: limits.memory.
//
// Each request opens an [Account]. A request that does not fit is refused. An
// answer that does not fit is left unread until it does, so that its app waits.
// Answers are read through a [Reader], which asks for memory as it needs it.
package budget

import (
	"context"
	"errors"
)

// What messages cost at their peak, as multiples of their length.
const (
	// A request is kept as it came, with the app's name for its tool, as it is sent, and masked for the record.
	requestCopies = 4
	// An answer is kept as it came, with its text decoded, and masked.
	answerCopies = 3
	// As Go or Rego values, [0,0,0] is fifty times its length.
	decodedCopies = 64
	// A text that is all secrets has a record of where each is.
	maskedCopies = 8

	// requestOverhead is the stacks and buffers of a request's two connections.
	requestOverhead = 48 << 10
	// Answers up to this size never wait. Their request has paid for them.
	uncounted = 32 << 10
	// Work that costs less than this is over too quickly for much of it to overlap.
	decodedAtOnce = 1 << 20
)

// ErrTooLarge says that a message is over the limit for one message.
var ErrTooLarge = errors.New("the message is larger than limits.response_bytes")

// Budget is the memory of one server. It is safe for concurrent use.
//
// It has four pools, so that no message waits for one that waits for it: a call
// holds its request until it is answered, and its answer until the lists that it
// is judged by have come and it has been decoded.
type Budget struct {
	requests, answers, own, decoding pool
}

// New returns a budget of limit bytes, or of [Default] if that is zero.
func New(limit int64) *Budget {
	if limit == 0 {
		limit = Default()
	}
	eighth := limit / 8
	return &Budget{requests: pool{size: 3 * eighth}, answers: pool{size: 3 * eighth}, own: pool{size: eighth}, decoding: pool{size: eighth}}
}

// Open returns the account of one of a caller's requests.
func (b *Budget) Open(caller string) *Account { return b.open(caller, &b.answers) }

// OpenOwn returns an account for answers that only Postern reads, such as lists. Apps share that pool as callers do the others.
func (b *Budget) OpenOwn(app string) *Account { return b.open(app, &b.own) }

func (b *Budget) open(caller string, answers *pool) *Account {
	return &Account{budget: b, request: holding{pool: &b.requests, caller: caller}, answers: holding{pool: answers, caller: caller}}
}

// Used is how many bytes are charged now.
func (b *Budget) Used() (bytes int64) {
	for _, p := range []*pool{&b.requests, &b.answers, &b.own, &b.decoding} {
		p.mu.Lock()
		bytes += p.used
		for _, h := range p.overdrawn {
			bytes += h.bytes
		}
		p.mu.Unlock()
	}
	return bytes
}

type accountKey struct{}

// With returns a context whose answers are charged to the account.
func With(ctx context.Context, account *Account) context.Context {
	return context.WithValue(ctx, accountKey{}, account)
}

// From returns a context's account, or nil.
func From(ctx context.Context) *Account {
	account, _ := ctx.Value(accountKey{}).(*Account)
	return account
}

// Decode runs work that decodes a message into values, once there is room for them. The work must not wait for an app or a client.
func Decode[T any](ctx context.Context, length int, work func() (T, error)) (T, error) {
	return briefly(ctx, decodedCopies*int64(length), work)
}

// Mask is [Decode] for the masking of a message.
func Mask[T any](ctx context.Context, length int, work func() (T, error)) (T, error) {
	return briefly(ctx, maskedCopies*int64(length), work)
}

func briefly[T any](ctx context.Context, cost int64, work func() (T, error)) (result T, err error) {
	if cost <= decodedAtOnce {
		return work()
	}
	if a := From(ctx); a != nil {
		h := &holding{pool: &a.budget.decoding, caller: a.Caller()}
		if err := h.grow(ctx, cost, nil); err != nil {
			return result, err
		}
		defer h.shrink(cost)
	}
	return work()
}

// Build waits until there is room for an answer that Postern puts together itself. The account of ctx keeps it.
func Build(ctx context.Context, cost int64) error {
	a := From(ctx)
	if a == nil || cost <= answerCopies*uncounted {
		return nil
	}
	err := a.answers.grow(ctx, cost, nil)
	if err == nil {
		a.keep(Lease{account: a, cost: cost})
	}
	return err
}
