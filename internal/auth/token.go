package auth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/policy"
)

// The scopes that Postern grants.
const (
	ScopeRead  = "mcp:read"
	ScopeWrite = "mcp:write"
)

// AllScopes is what the password gives. It is shared: do not change it.
var AllScopes = []string{ScopeRead, ScopeWrite}

const (
	tokenPrefix    = "pst_"
	maxRightsBytes = 16 << 10
	// TouchEvery is how often a credential's last use is written down, at most.
	TouchEvery = 5 * time.Minute
)

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._@-]{0,63}$`)

// NewSecret returns 32 random bytes behind a prefix that says what they are.
func NewSecret(prefix string) string {
	random := make([]byte, 32)
	rand.Read(random)
	return prefix + base64.RawURLEncoding.EncodeToString(random)
}

// HashSecret is the stored form of a random secret, which needs no slow hash.
// Looking one up by it takes a time that says nothing of the secret.
func HashSecret(secret string) string {
	digest := digestOf(secret)
	return hex.EncodeToString(digest[:])
}

func digestOf(secret string) [sha256.Size]byte {
	var room [1024]byte // spares a JWT the heap
	return sha256.Sum256(append(room[:0], secret...))
}

// CheckName refuses what cannot name a token or a client.
func CheckName(name string) error {
	if !validName.MatchString(name) {
		return errors.New("a name has up to 64 letters, digits and . _ @ -, and starts with a letter or digit")
	}
	return nil
}

// CheckRights refuses rights that cannot be granted, and tidies the scopes:
// none means all, and mcp:write brings mcp:read.
func CheckRights(rights *store.Rights) error {
	for _, scope := range rights.Scopes {
		if !slices.Contains(AllScopes, scope) {
			return fmt.Errorf("there is no scope %q; use %s or %s", scope, ScopeRead, ScopeWrite)
		}
	}
	if len(rights.Scopes) == 0 || slices.Contains(rights.Scopes, ScopeWrite) {
		rights.Scopes = AllScopes
	} else {
		rights.Scopes = []string{ScopeRead}
	}
	text, err := json.Marshal(rights)
	if err == nil && len(text) > maxRightsBytes {
		return fmt.Errorf("the groups and attributes take more than %d KiB; keep long lists in the policy's data", maxRightsBytes>>10)
	}
	return err
}

// CreateToken makes a named token and returns it. Only its hash is kept.
// A lifetime of zero is for good.
func CreateToken(ctx context.Context, s *store.Store, name string, rights store.Rights, lifetime time.Duration) (string, error) {
	if err := errors.Join(CheckName(name), CheckRights(&rights)); err != nil {
		return "", err
	}
	secret := NewSecret(tokenPrefix)
	token := store.Token{Hash: HashSecret(secret), Name: name, Rights: rights, Created: time.Now()}
	if lifetime != 0 {
		token.Expires = token.Created.Add(lifetime)
	}
	err := s.AddToken(ctx, token)
	if errors.Is(err, store.ErrExists) {
		return "", fmt.Errorf("there is a token named %s already; choose another name, or run `postern token revoke %[1]s` first", name)
	}
	if err != nil {
		return "", err
	}
	return secret, nil
}

// verifyToken returns nil and no error for what is not a token of ours.
func (g *Guard) verifyToken(ctx context.Context, secret string) (*Pass, error) {
	if !strings.HasPrefix(secret, tokenPrefix) {
		return nil, nil
	}
	hash := HashSecret(secret)
	token, err := g.Store.Token(ctx, hash)
	now := time.Now()
	switch {
	case errors.Is(err, store.ErrNotFound):
		return nil, nil
	case err != nil:
		return nil, err
	case !token.Expires.IsZero() && !now.Before(token.Expires):
		return nil, InvalidToken("token-expired", "The token has expired. Ask for a new one.")
	case !token.Revoked.IsZero():
		return nil, InvalidToken("token-revoked", "The token has been revoked. Ask for a new one.")
	}
	if now.Sub(token.Used) >= TouchEvery {
		if err := g.Store.TouchToken(ctx, hash, now); err != nil {
			return nil, err
		}
	}
	return &Pass{
		Caller: policy.Caller{
			ID: token.Caller(), Via: "token", Subject: token.Name,
			Groups: token.Groups, Scopes: token.Scopes, Attributes: token.Attributes,
		},
		Expires: token.Expires,
	}, nil
}
