package oauth

import (
	"encoding/json"
	"testing"
	"testing/synctest"
	"time"

	"github.com/postern-mcp/postern/policy"
)

// recheck signs in with a token, and returns a way to ask later whether that caller is still valid.
func (s *site) recheck(token string) func() bool {
	var caller policy.Caller
	get(0, json.Unmarshal([]byte(s.call("/mcp", token).ok().body), &caller))
	basis := get(s.Credentials(s.Context(), caller))
	return func() bool { return get(s.StillValid(s.Context(), caller, basis, "192.0.2.1")) }
}

func TestACallerStandsAsLongAsItsGrant(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		a := newSite(t, passwordSet).newApp()
		access, refresh := a.signIn()
		valid := a.recheck(access)
		time.Sleep(2 * accessLasts)
		if !valid() {
			t.Error("it fell with its access token")
		}
		a.post(revokePath, params("token", refresh, "client_id", a.id))
		again, _ := a.signIn()
		if valid() || !a.recheck(again)() {
			t.Error("a new grant passes for the revoked one, or does not stand itself")
		}
	})
}

func TestAnOutsideCallerStandsAsLongAsItsIssuerAndPolicy(t *testing.T) {
	t.Parallel()
	const configured = `issuers: [{url: "https://id.example", audience: api}]`
	s := newSite(t, configured)
	valid := s.recheck(s.addIssuer(providerURL).Token(claims{"aud": "api", "scope": "mcp:read"}))
	if !valid() {
		t.Fatal("it does not stand")
	}
	if s.reload(passwordSet); valid() {
		t.Error("it is valid without its issuer")
	}
	s.reload(configured)
	if s.setPolicy(`{"login": {"token_holders": []}}`); valid() {
		t.Error("it is valid against the policy")
	}
}
