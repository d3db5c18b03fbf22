package auth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/postern-mcp/postern/policy"
)

const (
	maxGuessers = 16_384
	// Between tries for room that another replica may be about to give back.
	firstPause, lastPause = 10 * time.Millisecond, 160 * time.Millisecond
)

// Rules is one revision of the policy: a *policy.Set.
type Rules interface {
	Login(context.Context, *policy.LoginInput) (*policy.Decision, error)
}

// Ledger counts limits.
type Ledger interface {
	Reserve(context.Context, []policy.Limit) (over *policy.Limit, retryAfter time.Duration, err error)
	Refund(context.Context, []policy.Limit) error
	// Shared reports whether other replicas count against the same limits.
	Shared() bool
}

// Throttle carries out what postern.login decides.
type Throttle struct {
	rules    func() Rules
	ledger   Ledger
	guessers *lru.Cache[string, *guesser]
}

// guesser is one address, whose guesses are checked one at a time. That is what keeps racing
// right guesses from using up the room that each of them reserves.
type guesser struct {
	sync.Mutex
	cleared question       // the last that had room; zero after a wrong guess
	limits  []policy.Limit // what a wrong guess under it costs

	// Among replicas, if the last guess had no room:
	refused question
	refusal error
}

// question is all that the decision on a guess can depend on, besides the address.
type question struct {
	rules  Rules
	second int64
	kind   string
	client policy.Client
}

// NewThrottle returns a throttle that asks the current rules each time.
func NewThrottle(rules func() Rules, ledger Ledger) *Throttle {
	return &Throttle{rules: rules, ledger: ledger, guessers: newCache[string, *guesser](maxGuessers)}
}

// Guess runs check, which compares a password or secret, unless policy denies
// that or the address has no wrong guesses left. Only a wrong guess is counted.
func (t *Throttle) Guess(ctx context.Context, kind, address string, client policy.Client, check func() (bool, error)) (right bool, err error) {
	address = bucket(address)
	g := t.guesser(address)
	g.Lock()
	defer g.Unlock()

	asked := question{t.rules(), time.Now().Unix(), kind, client}
	if g.cleared == asked {
		if right, err = check(); right || err != nil {
			return right, err
		}
		g.cleared = question{}
		return false, t.reserve(context.WithoutCancel(ctx), g.limits, wrongGuesses)
	}

	// Charge first: if guesses cannot be counted, none is checked.
	g.cleared = question{}
	limits, err := decide(ctx, asked.rules, &policy.LoginInput{Kind: kind, Address: address, Client: client})
	if err != nil {
		return false, err
	}
	if err := t.reserveGuess(ctx, g, asked, limits); err != nil {
		return false, err
	}
	if right, err = check(); !right && err == nil {
		return false, nil
	}
	if err := cmp.Or(t.ledger.Refund(context.WithoutCancel(ctx), limits), err); err != nil {
		return false, err
	}
	g.cleared, g.limits = asked, limits
	return true, nil
}

// reserveGuess makes up for replicas not sharing that lock. The room may be taken
// by right guesses elsewhere, which give it back at once, so a first refusal is
// tried again. From then on the address asks the store once a second.
func (t *Throttle) reserveGuess(ctx context.Context, g *guesser, asked question, limits []policy.Limit) error {
	if !t.ledger.Shared() {
		return t.reserve(ctx, limits, wrongGuesses)
	}
	if g.refused == asked {
		return g.refusal
	}
	for pause := firstPause; ; pause *= 2 {
		err := t.reserve(ctx, limits, wrongGuesses)
		if _, spent := errors.AsType[*Refusal](err); !spent {
			g.refused, g.refusal = question{}, nil
			return err
		}
		if g.refusal != nil || pause > lastPause {
			g.refused, g.refusal = asked, err
			return err
		}
		time.Sleep(pause)
	}
}

// Wait is a sentence to add after a wrong guess, if that was the address's last for now. It counts nothing.
func (t *Throttle) Wait(ctx context.Context, kind, address string, client policy.Client) string {
	address = bucket(address)
	g := t.guesser(address)
	g.Lock()
	defer g.Unlock()
	limits, err := decide(ctx, t.rules(), &policy.LoginInput{Kind: kind, Address: address, Client: client})
	if err == nil {
		err = t.reserve(ctx, limits, wrongGuesses)
	}
	if err == nil {
		_ = t.ledger.Refund(context.WithoutCancel(ctx), limits) // at worst, the address has one guess fewer
	}
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return " " + refusal.Description
	}
	return ""
}

// Count asks policy about something that is no guess, and counts it.
func (t *Throttle) Count(ctx context.Context, in policy.LoginInput) error {
	in.Address = bucket(in.Address)
	limits, err := decide(ctx, t.rules(), &in)
	if err != nil {
		return err
	}
	return t.reserve(ctx, limits, "Too many requests from this address.")
}

// Ask asks policy again about something that has been counted already.
func (t *Throttle) Ask(ctx context.Context, in policy.LoginInput) error {
	in.Address = bucket(in.Address)
	_, err := decide(ctx, t.rules(), &in)
	return err
}

const wrongGuesses = "Too many wrong passwords or secrets from this address."

func (t *Throttle) reserve(ctx context.Context, limits []policy.Limit, message string) error {
	over, wait, err := t.ledger.Reserve(ctx, limits)
	if err != nil {
		return fmt.Errorf("counting sign-ins: %w", err)
	}
	if over == nil {
		return nil
	}
	message = cmp.Or(over.Message, message)
	if wait > 0 {
		message += fmt.Sprintf(" Try again in %s.", time.Duration(wholeSeconds(wait))*time.Second)
	}
	return &Refusal{Status: http.StatusTooManyRequests, Code: "temporarily_unavailable", Reason: over.Rule, Description: message, RetryAfter: wait}
}

func (t *Throttle) guesser(address string) *guesser {
	if g, ok := t.guessers.Get(address); ok {
		return g
	}
	fresh := &guesser{}
	if g, ok, _ := t.guessers.PeekOrAdd(address, fresh); ok {
		return g
	}
	return fresh
}

func decide(ctx context.Context, rules Rules, in *policy.LoginInput) ([]policy.Limit, error) {
	decision, err := rules.Login(ctx, in)
	if err != nil {
		return nil, fmt.Errorf("postern.login: %w", err)
	}
	if len(decision.Denials) > 0 {
		denial := decision.Denials[0]
		return nil, &Refusal{Status: http.StatusForbidden, Code: "access_denied", Reason: denial.Rule, Description: denial.Message}
	}
	return decision.Limits, nil
}

// bucket is an IPv4 address itself, or an IPv6 address's /64, all of which
// one subscriber can use.
func bucket(address string) string {
	if !strings.Contains(address, ":") {
		return address
	}
	addr, err := netip.ParseAddr(address)
	switch {
	case err != nil:
		return address
	case addr.Is4In6():
		return addr.Unmap().String()
	}
	return netip.PrefixFrom(addr, 64).Masked().String()
}

func newCache[K comparable, V any](size int) *lru.Cache[K, V] {
	cache, _ := lru.New[K, V](size) // fails only for a size below one
	return cache
}
