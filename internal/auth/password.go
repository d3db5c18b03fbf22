package auth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/policy"
)

const (
	hashesAtOnce  = 2 // so hashing takes 38 MiB at most
	hashesWaiting = 64
)

var errHashQueueFull = &Refusal{
	Status: http.StatusServiceUnavailable, Code: "temporarily_unavailable", Reason: "password-queue-full",
	Description: "Too many passwords are waiting to be checked. Try again in a moment.", RetryAfter: 2 * time.Second,
}

// passwords checks guesses against a stored hash. Once it has seen the right
// one, it tells right from wrong by a digest and hashes no more.
type passwords struct {
	known   atomic.Pointer[knownPassword]
	flights singleflight.Group
	queue   chan struct{}
	running chan struct{}
	matches func(password, hash string) (bool, error)
}

type knownPassword struct {
	hash   string
	digest [sha256.Size]byte
}

func newPasswords() *passwords {
	return &passwords{
		queue:   make(chan struct{}, hashesAtOnce+hashesWaiting),
		running: make(chan struct{}, hashesAtOnce),
		matches: matchesHash,
	}
}

func (p *passwords) remember(password, hash string) {
	p.known.Store(&knownPassword{hash, digestOf(password)})
}

// recall answers if it can without hashing.
func (p *passwords) recall(digest [sha256.Size]byte, hash string) (right, sure bool) {
	known := p.known.Load()
	if known == nil || known.hash != hash {
		return false, hash == ""
	}
	return subtle.ConstantTimeCompare(known.digest[:], digest[:]) == 1, true
}

func (p *passwords) check(guess string, digest [sha256.Size]byte, hash string) (bool, error) {
	if right, sure := p.recall(digest, hash); sure {
		return right, nil
	}
	// Equal guesses share one hash, so a crowd with the right one fits the queue.
	right, err, _ := p.flights.Do(hash+string(digest[:]), func() (any, error) {
		select {
		case p.queue <- struct{}{}:
			defer func() { <-p.queue }()
		default:
			return false, errHashQueueFull
		}
		p.running <- struct{}{}
		defer func() { <-p.running }()
		if right, sure := p.recall(digest, hash); sure {
			return right, nil
		}
		right, err := p.matches(guess, hash)
		if right {
			p.remember(guess, hash)
		}
		return right, err
	})
	return right.(bool), err
}

// CheckPassword checks a guess under the throttle. If it is right, the result
// is the stored hash that it matched; if wrong, empty.
func (g *Guard) CheckPassword(ctx context.Context, guess, address string, client policy.Client) (string, error) {
	access, err := g.Access(ctx)
	if err != nil {
		return "", err
	}
	right, err := g.Throttle.Guess(ctx, KindPassword, address, client, func() (bool, error) {
		return g.passwords.check(guess, digestOf(guess), access.Password.Hash)
	})
	if !right {
		return "", err
	}
	return access.Password.Hash, nil
}

// IsCredential reports whether secret is a named token or, if withGenerated, the generated password.
func (g *Guard) IsCredential(ctx context.Context, secret string, withGenerated bool) (bool, error) {
	if _, err := g.Store.Token(ctx, HashSecret(secret)); !errors.Is(err, store.ErrNotFound) {
		return err == nil, err
	}
	access, err := g.Store.Access(ctx)
	if err != nil || !withGenerated || access.Password.Configured || access.Password.Hash == "" {
		return false, err
	}
	return matchesHash(secret, access.Password.Hash)
}

// UsePassword makes the stored password the configured one. With none
// configured, it removes one that once was, and leaves a generated one.
func (g *Guard) UsePassword(ctx context.Context, password string) error {
	access, err := g.Store.Access(ctx)
	if err != nil {
		return err
	}
	want := access.Password
	switch {
	case password != "":
		if same, _ := matchesHash(password, want.Hash); !same { // a damaged hash is replaced too
			want.Hash = hashPassword(password)
		}
		want.Configured = true
	case want.Configured:
		want = store.Password{}
	}
	if want != access.Password {
		if err := g.Store.SetPassword(ctx, want); err != nil {
			return err
		}
	}
	if password != "" {
		g.passwords.remember(password, want.Hash)
	}
	g.Recheck()
	return nil
}

// GeneratePassword stores a new random password, and returns it to be shown once.
func GeneratePassword(ctx context.Context, s *store.Store) (string, error) {
	password := rand.Text()
	if err := s.SetPassword(ctx, store.Password{Hash: hashPassword(password)}); err != nil {
		return "", err
	}
	return password, nil
}
