package oauth

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"net/http"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/postern-mcp/postern/internal/store"
)

// RotateKey makes a new key the one that signs, and returns its id. The older
// keys verify until their tokens have expired, or with revoke, no longer.
func RotateKey(ctx context.Context, s *store.Store, revoke bool) (string, error) {
	key, err := newKey()
	if err != nil {
		return "", err
	}
	overlap := accessLasts + time.Minute
	if revoke {
		overlap = 0
	}
	return key.ID, s.RotateSigningKey(ctx, key, overlap)
}

func addFirstKey(ctx context.Context, s *store.Store) error {
	key, err := newKey()
	if err != nil {
		return err
	}
	return s.AddFirstSigningKey(ctx, key)
}

func newKey() (store.SigningKey, error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return store.SigningKey{}, err
	}
	key := jose.JSONWebKey{Key: private, KeyID: rand.Text(), Algorithm: string(jose.ES256), Use: "sig"}
	text, err := key.MarshalJSON()
	return store.SigningKey{ID: key.KeyID, Private: string(text), Created: time.Now()}, err
}

// keys returns the private keys in force, with the one that signs first.
func (s *Server) keys(ctx context.Context) (jose.JSONWebKeySet, error) {
	stored, err := s.store.SigningKeys(ctx, time.Now())
	if err != nil {
		return jose.JSONWebKeySet{}, err
	}
	set := jose.JSONWebKeySet{Keys: make([]jose.JSONWebKey, len(stored))}
	damaged := len(stored) == 0
	for i, key := range stored {
		damaged = damaged || set.Keys[i].UnmarshalJSON([]byte(key.Private)) != nil
	}
	if damaged {
		return set, errors.New("a signing key is missing or damaged; run `postern keys rotate --revoke`")
	}
	return set, nil
}

func (x *exchange) jwks() error {
	set, err := x.keys(x.ctx)
	if err != nil {
		return err
	}
	for i, key := range set.Keys {
		set.Keys[i] = key.Public()
	}
	return x.writeJSON(http.StatusOK, set)
}
