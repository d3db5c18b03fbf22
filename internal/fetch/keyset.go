package fetch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
)

const (
	refreshEvery = 10 * time.Minute
	retryEvery   = 30 * time.Second
	// While a key set cannot be fetched, the old keys serve until they are this old.
	keepKeys = time.Hour
	maxKeys  = 100
	// Strangers can register keys, so this bounds what one token can cost.
	maxKeysTried = 5
)

// Algorithms are the signatures that are accepted: the asymmetric ones.
var Algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

// AlgorithmNames is [Algorithms] as strings.
func AlgorithmNames() []string {
	names := make([]string, len(Algorithms))
	for i, algorithm := range Algorithms {
		names[i] = string(algorithm)
	}
	return names
}

// The ways in which a token can be at fault. Any other error is the key set's.
var (
	ErrNotSigned = errors.New("it is not a JWT signed with RSA, ECDSA or EdDSA")
	ErrSignature = errors.New("no published key matches its signature")
	ErrNoKeys    = errors.New("the key set has no public signing key; a shared secret (HS256) cannot be published, so sign with an asymmetric key")
)

// KeySet verifies signatures by a JSON Web Key Set that may change. Unlike
// go-oidc's, it drops withdrawn keys, and bad tokens cannot make it fetch often.
type KeySet struct {
	load    func(context.Context) ([]byte, error)
	loading sync.Mutex
	busy    atomic.Bool
	state   atomic.Pointer[keyState]
}

type keyState struct {
	keys          []jose.JSONWebKey
	loaded, tried time.Time
	err           error // of the last try
}

// NewKeySet returns the key set that load fetches, when it is first needed.
func NewKeySet(load func(context.Context) ([]byte, error)) *KeySet {
	k := &KeySet{load: load}
	k.state.Store(&keyState{})
	return k
}

// VerifySignature returns a JWT's payload. It checks none of the claims.
func (k *KeySet) VerifySignature(ctx context.Context, token string) ([]byte, error) {
	signed, err := jose.ParseSignedCompact(token, Algorithms)
	if err != nil {
		return nil, ErrNotSigned
	}
	// While one request waits for a slow server, the others make do with the old keys.
	state := k.state.Load()
	var tried *keyState
	if age := time.Since(state.loaded); age < refreshEvery || age < keepKeys && k.busy.Load() {
		if payload, ok := verify(signed, state.keys); ok {
			return payload, nil
		}
		tried = state
	}
	if state = k.refresh(ctx); tried == nil || !state.loaded.Equal(tried.loaded) {
		if payload, ok := verify(signed, state.keys); ok {
			return payload, nil
		}
	}
	if len(state.keys) == 0 {
		return nil, state.err
	}
	return nil, ErrSignature
}

func (k *KeySet) refresh(ctx context.Context) *keyState {
	k.loading.Lock()
	defer k.loading.Unlock()
	state := *k.state.Load()
	if time.Since(state.tried) < retryEvery {
		return &state
	}
	k.busy.Store(true)
	defer k.busy.Store(false)
	// Others wait for this fetch, so one client leaving must not end it.
	text, err := k.load(context.WithoutCancel(ctx))
	var keys []jose.JSONWebKey
	if err == nil {
		keys, err = ParseKeys(text)
	}
	state.tried, state.err = time.Now(), err
	switch {
	case err == nil || errors.Is(err, ErrNoKeys):
		state.keys, state.loaded = keys, state.tried
	case state.tried.Sub(state.loaded) >= keepKeys:
		state.keys = nil
	}
	k.state.Store(&state)
	return &state
}

func verify(signed *jose.JSONWebSignature, keys []jose.JSONWebKey) ([]byte, bool) {
	id, tries := signed.Signatures[0].Header.KeyID, 0
	for _, key := range keys {
		if tries < maxKeysTried && (id == "" || key.KeyID == "" || key.KeyID == id) {
			if payload, err := signed.Verify(key); err == nil {
				return payload, true
			}
			tries++
		}
	}
	return nil, false
}

// ParseKeys returns a set's public signing keys, and passes over the others.
func ParseKeys(text []byte) ([]jose.JSONWebKey, error) {
	var set struct {
		Keys []json.RawMessage `json:"keys"`
	}
	if err := json.Unmarshal(text, &set); err != nil {
		return nil, errors.New(`the key set is not a JSON object with a list of "keys"`)
	}
	if len(set.Keys) > maxKeys {
		return nil, fmt.Errorf("the key set has more than %d keys", maxKeys)
	}
	var keys []jose.JSONWebKey
	for _, raw := range set.Keys {
		var key jose.JSONWebKey
		if key.UnmarshalJSON(raw) == nil && key.IsPublic() && key.Use != "enc" {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil, ErrNoKeys
	}
	return keys, nil
}
