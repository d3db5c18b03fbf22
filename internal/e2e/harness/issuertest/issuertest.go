// Package issuertest is an identity provider for tests, which can be made to misbehave.
package issuertest

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"golang.org/x/oauth2"
)

// Claims is a token's payload. In a set of changes, nil removes a claim.
type Claims map[string]any

// With returns a copy with changes.
func (c Claims) With(changes Claims) Claims {
	all := Claims{}
	maps.Copy(all, c)
	maps.Copy(all, changes)
	maps.DeleteFunc(all, func(_ string, value any) bool { return value == nil })
	return all
}

// Key signs JWTs with ES256.
type Key struct{ jose.JSONWebKey }

// NewKey makes a key.
func NewKey() Key {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		panic(err)
	}
	return Key{jose.JSONWebKey{Key: private, KeyID: rand.Text(), Algorithm: "ES256", Use: "sig"}}
}

// Sign returns a JWT whose header has that typ.
func (k Key) Sign(typ string, claims Claims) string {
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.SignatureAlgorithm(k.Algorithm), Key: k.JSONWebKey},
		new(jose.SignerOptions).WithType(jose.ContentType(typ)))
	if err != nil {
		panic(err)
	}
	token, err := jwt.Signed(signer).Claims(map[string]any(claims)).Serialize()
	if err != nil {
		panic(err)
	}
	return token
}

// Set is the JSON Web Key Set of the public half.
func (k Key) Set() string {
	text, _ := json.Marshal(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{k.Public()}}) // a generated key marshals
	return string(text)
}

// Issuer is the handler of one provider. It signs everyone in at once, as Person.
type Issuer struct {
	URL      string
	Key      Key
	Metadata string     // the path of its metadata; default: OpenID Connect's
	Declares Claims     // changes to its metadata
	Person   Claims     // changes to the ID token
	UserInfo Claims     // if set, there is a userinfo endpoint
	Answer   url.Values // changes to the redirect back
	Renews   bool       // it gives refresh tokens, each good for one use
	Refuses  string     // the error with which it answers a refresh, if any

	mu      sync.Mutex
	pending map[string]url.Values
	fetches int
}

// New returns a provider with that issuer URL.
func New(address string) *Issuer {
	return &Issuer{URL: address, Key: NewKey(), pending: map[string]url.Values{}}
}

// Token returns an access token for the subject u1 that lasts an hour, with changes.
func (i *Issuer) Token(changes Claims) string {
	return i.Key.Sign("JWT", Claims{"iss": i.URL, "sub": "u1", "exp": time.Now().Add(time.Hour).Unix()}.With(changes))
}

// Change makes a change while requests may be under way.
func (i *Issuer) Change(change func()) {
	i.mu.Lock()
	defer i.mu.Unlock()
	change()
}

// KeyFetches is how often its keys have been fetched.
func (i *Issuer) KeyFetches() int {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.fetches
}

func (i *Issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	i.mu.Lock()
	defer i.mu.Unlock()
	base := strings.TrimSuffix(i.URL, "/")
	reply := func(value any) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(value) // the test sees a broken answer
	}
	switch path := r.URL.Path; {
	case path == i.Metadata || i.Metadata == "" && strings.HasSuffix(path, "/.well-known/openid-configuration"):
		metadata := Claims{"issuer": i.URL, "jwks_uri": base + "/keys", "authorization_endpoint": base + "/authorize", "token_endpoint": base + "/token"}
		if i.UserInfo != nil {
			metadata["userinfo_endpoint"] = base + "/userinfo"
		}
		reply(metadata.With(i.Declares))
	case strings.HasSuffix(path, "/keys"):
		i.fetches++
		reply(json.RawMessage(i.Key.Set()))
	case strings.HasSuffix(path, "/authorize"):
		asked, code := r.URL.Query(), rand.Text()
		i.pending[code] = asked
		answer := url.Values{"code": {code}, "state": {asked.Get("state")}}
		maps.Copy(answer, i.Answer)
		http.Redirect(w, r, asked.Get("redirect_uri")+"?"+answer.Encode(), http.StatusSeeOther)
	case strings.HasSuffix(path, "/token") && r.FormValue("grant_type") == "refresh_token":
		asked := i.pending[r.FormValue("refresh_token")]
		if asked == nil || i.Refuses != "" {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusBadRequest)
			reply(Claims{"error": cmp.Or(i.Refuses, "invalid_grant")})
			return
		}
		delete(i.pending, r.FormValue("refresh_token"))
		reply(i.tokens(asked, Claims{"aud": asked.Get("client_id")}))
	case strings.HasSuffix(path, "/token"):
		asked := i.pending[r.FormValue("code")]
		delete(i.pending, r.FormValue("code"))
		if asked.Get("code_challenge") != oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) {
			http.Error(w, "unknown code or wrong verifier", http.StatusBadRequest)
			return
		}
		reply(i.tokens(asked, Claims{"aud": asked.Get("client_id"), "nonce": asked.Get("nonce")}))
	case strings.HasSuffix(path, "/userinfo"):
		reply(i.UserInfo)
	default:
		http.NotFound(w, r)
	}
}

func (i *Issuer) tokens(asked url.Values, person Claims) Claims {
	tokens := Claims{"access_token": "opaque", "token_type": "Bearer", "id_token": i.Token(person.With(i.Person))}
	if i.Renews {
		refresh := rand.Text()
		tokens["refresh_token"], i.pending[refresh] = refresh, asked
	}
	return tokens
}
