package fetch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/postern-mcp/postern/internal/e2e/harness/issuertest"
)

// The filter is tried as a function: nothing here is dialled.
func TestOnlyPublicAddressesPassTheFilter(t *testing.T) {
	for _, host := range []string{
		"127.0.0.1", "0.0.0.0", "0.1.2.3", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.1.1", "100.64.0.1", "192.0.2.1", "198.18.0.1",
		"224.0.0.1", "255.255.255.255", "[::]", "[::1]", "[fe80::1%eth0]", "[fd00::1]", "[fec0::1]", "[ff02::1]", "[::ffff:10.0.0.1]", "[::10.0.0.1]",
		"[64:ff9b::10.0.0.1]", "[64:ff9b:1::1]", "[2002:a00:1::]", "[2001::1]", "name.example",
	} {
		if refusePrivate("tcp", host+":443", nil) == nil {
			t.Errorf("%s passed", host)
		}
	}
	for _, host := range []string{"11.0.0.1", "172.32.0.1", "100.128.0.1", "[2600::1]", "[::ffff:11.0.0.1]", "[64:ff9b::11.0.0.1]"} {
		if refusePrivate("tcp", host+":443", nil) != nil {
			t.Errorf("%s was refused", host)
		}
	}
}

func TestGetIsBoundedAndFollowsNoRedirect(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		if r.URL.Path == "/moved" {
			http.Redirect(w, r, "/", http.StatusFound)
		}
		fmt.Fprint(w, "12345")
	}))
	defer server.Close()

	for _, address := range []string{server.URL, strings.Replace(server.URL, "127.0.0.1", "localhost", 1)} {
		if _, _, err := New(PublicOnly()).Get(t.Context(), address, 5); !errors.Is(err, ErrNotPublic) || requests.Load() != 0 {
			t.Errorf("%s: %v, after %d requests", address, err, requests.Load())
		}
	}
	client := New(server.Client().Transport)
	if body, _, err := client.Get(t.Context(), server.URL, 5); err != nil || string(body) != "12345" {
		t.Errorf("got %q, %v", body, err)
	}
	if _, _, err := client.Get(t.Context(), server.URL, 4); !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v", err)
	}
	if _, _, err := client.Get(t.Context(), server.URL+"/moved", 500); !errors.Is(err, StatusError(http.StatusFound)) || requests.Load() != 3 {
		t.Errorf("got %v, after %d requests", err, requests.Load())
	}
}

func TestAKeySetWithoutPublicSigningKeysSaysSo(t *testing.T) {
	for _, text := range []string{`{"keys":[]}`, `{"keys":[{"kty":"oct","k":"c2VjcmV0"},{"kty":"new"}]}`} {
		if _, err := ParseKeys([]byte(text)); !errors.Is(err, ErrNoKeys) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestASlowServerHoldsUpOneRequestOnly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		key, answer := issuertest.NewKey(), make(chan struct{}, 1)
		keys := NewKeySet(func(context.Context) ([]byte, error) {
			<-answer
			return []byte(key.Set()), nil
		})
		verify := func() {
			if _, err := keys.VerifySignature(t.Context(), key.Sign("JWT", issuertest.Claims{"sub": "u1"})); err != nil {
				t.Error(err)
			}
		}
		answer <- struct{}{}
		verify()
		time.Sleep(refreshEvery)
		go verify()
		synctest.Wait()
		verify()
		answer <- struct{}{}
	})
}

func TestAKeySetCannotMakeATokenCostly(t *testing.T) {
	var set jose.JSONWebKeySet
	signers := make([]issuertest.Key, maxKeysTried+1)
	for i := range signers {
		signers[i] = issuertest.NewKey()
		set.Keys = append(set.Keys, signers[i].Public())
	}
	keys := NewKeySet(func(context.Context) ([]byte, error) { return json.Marshal(set) })
	for i, key := range signers {
		_, named := keys.VerifySignature(t.Context(), key.Sign("JWT", issuertest.Claims{"sub": "u1"}))
		key.KeyID = ""
		_, nameless := keys.VerifySignature(t.Context(), key.Sign("JWT", issuertest.Claims{"sub": "u1"}))
		if named != nil || (nameless == nil) != (i < maxKeysTried) {
			t.Errorf("key %d: %v with its kid, %v without", i, named, nameless)
		}
	}
}
