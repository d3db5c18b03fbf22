package nats_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

const userID = "0a0a0a0a-0000-4000-8000-000000000000"

// newSupabase serves an issuer at Supabase's paths, and signs tokens with its claims.
func newSupabase(t *testing.T) (url string, issue func(changes object) string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	routes := http.NewServeMux()
	routes.HandleFunc("/auth/v1/.well-known/openid-configuration", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"issuer":"%[1]s","jwks_uri":"%[1]s/.well-known/jwks.json","authorization_endpoint":"%[1]s/oauth/authorize",
			"token_endpoint":"%[1]s/oauth/token","id_token_signing_alg_values_supported":["RS256","HS256","ES256"]}`, "http://"+r.Host+"/auth/v1")
	})
	routes.HandleFunc("/auth/v1/.well-known/jwks.json", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: key.Public(), KeyID: "1", Algorithm: "ES256", Use: "sig"}}})
	})
	url = harness.Serve(t, routes)
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: jose.JSONWebKey{Key: key, KeyID: "1"}}, new(jose.SignerOptions).WithType("JWT"))
	must(t, err)
	return url, func(changes object) string {
		token, err := jwt.Signed(signer).Claims(object{
			"iss": url + "/auth/v1", "aud": "authenticated", "sub": userID, "email": "operator@example.com", "role": "authenticated",
			"client_id": "console", "scope": "openid email", "is_anonymous": false, "app_metadata": object{"groups": []string{"operators"}},
			"iat": time.Now().Unix(), "exp": time.Now().Add(time.Hour).Unix(),
		}).Claims(changes).Serialize()
		must(t, err)
		return token
	}
}

func TestTheExample(t *testing.T) {
	t.Parallel()
	example, err := os.ReadFile(filepath.Join(harness.Root(), "examples", "nats.yaml"))
	must(t, err)
	supabase, issue := newSupabase(t)
	b := newBus(t, &server.Options{Username: "observer", Password: "password-of-observer"}, nats.UserInfo("observer", "password-of-observer"))
	s := harness.Start(t, harness.Options{
		Config: strings.ReplaceAll(string(example), "127.0.0.1:8780", "${ADDR}"),
		Env:    []string{"SUPABASE_URL=" + supabase, "SUPABASE_CLIENT_ID=console", "NATS_URL=" + b.WebsocketURL() + "/nats", "NATS_PASSWORD=password-of-observer"},
	})
	if metadata := s.Do(http.MethodGet, "/.well-known/oauth-protected-resource/mcp", "").Body; !strings.Contains(metadata, supabase+"/auth/v1") {
		t.Errorf("clients are not sent to the issuer: %s", metadata)
	}

	operator := s.Connect(harness.Client{Token: issue(object{})})
	who := answerOf[map[string]string](t, harness.Call(t, operator, "whoami", nil))
	if who["userId"] != userID || who["email"] != "operator@example.com" || who["clientId"] != "console" {
		t.Errorf("whoami gave %v", who)
	}
	got := b.capture(operator, "capture_messages", "fleet.>", "fleet.a", `{"owner":{"phone":"555"}}`)
	if got.Count != 1 || string(got.Messages[0].Payload) != `{"owner":{"phone":`+redacted+`}}` {
		t.Errorf("captured %+v", got)
	}
	if rule := harness.Refusal(harness.Call(t, operator, "capture_messages", `{"subject":"events.>"}`)); rule != "nats-denied" {
		t.Errorf("events.> was refused by %q", rule)
	}

	selfMade := issue(object{"app_metadata": object{}, "user_metadata": object{"groups": []string{"operators"}}})
	if tools := harness.Tools(t, s.Connect(harness.Client{Token: selfMade})); !slices.Equal(tools, []string{"whoami"}) {
		t.Errorf("a user who is no operator has %v", tools)
	}
	for _, changes := range []object{{"client_id": "another-app"}, {"client_id": nil}, {"is_anonymous": true}, {"aud": "console"}} {
		if _, err := s.TryConnect(harness.Client{Token: issue(changes)}); err == nil {
			t.Errorf("a token with %v was let in", changes)
		}
	}
}
