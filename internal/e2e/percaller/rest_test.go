package percaller_test

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/accounttest"
	"github.com/postern-mcp/postern/internal/e2e/harness/forms"
	"github.com/postern-mcp/postern/internal/e2e/harness/issuertest"
)

// newShop is a REST app that is careless with tokens: each answer has its own, and those of the request before.
func newShop(t *testing.T) *accounttest.App {
	var last atomic.Value
	return accounttest.Start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		before, _ := last.Swap(token).(string)
		fmt.Fprintf(w, "hello %s, saw %s after %s or %s", r.Header.Get(accounttest.PersonHeader), token, before, base64.StdEncoding.EncodeToString([]byte(before)))
	}))
}

func shopConfig(shop *accounttest.App, perCaller string) string {
	return fmt.Sprintf("upstreams:\n  shop: {type: openapi, url: %q, per_caller: %s, routes: {me: {get: /me}, cancel: {delete: \"/orders/{id}\"}}}\n", shop.URL, perCaller)
}

func heldCalls(t *testing.T, s *harness.Server) (holds []struct{ ID string }) {
	if err := json.Unmarshal([]byte(s.MustRun("approvals", "list", "--json")), &holds); err != nil {
		t.Fatal(err)
	}
	return holds
}

func TestPastedTokensServeTheirCallersAndReachNobody(t *testing.T) {
	t.Parallel()
	shop := newShop(t)
	s := harness.Start(t, harness.Options{Config: shopConfig(shop, "{token: {help: Make one under Settings.}}") +
		"approvals: {wait: 1s}\npolicy: {settings: {holds: [{risk: destructive}]}}"})
	annToken, bobToken := s.Token("ann"), s.Token("bob")
	ann, bob := s.Connect(harness.Client{Token: annToken}), s.Connect(harness.Client{Token: bobToken, Revision: harness.Revision2025})
	wantTools(t, ann, "cancel me")
	annLink, bobLink := linkIn(t, harness.Call(t, ann, "cancel", `{"id":"1"}`)), linkIn(t, harness.Call(t, bob, "me", nil))
	if holds := heldCalls(t, s); len(holds) > 0 {
		t.Fatalf("an approver is asked about %v, which cannot run", holds)
	}

	annsKey, bobsKey := shop.Token("ann"), shop.Token("bob")
	forms.New(nil, s.URL).Open(annLink).Submit("password", annToken).Submit("token", annsKey)
	page := forms.New(nil, s.URL).Open(bobLink).Submit("password", bobToken)
	wantText(t, page.Submit("token", "two words").Text(), "shop was not connected", "Make one under Settings.")
	page.Submit("token", "misremembered")
	wantCall(t, bob, "me", nil, "was refused by the app")
	wantText(t, page.Submit("token", bobsKey).Text(), "shop is connected")

	seen := harness.Text(harness.Call(t, ann, "me", nil)) + harness.Text(harness.Call(t, bob, "me", nil))
	wantText(t, seen, "hello ann", "hello bob")

	// The held call runs after a restart, with no client there to say whose it is.
	harness.Call(t, bob, "cancel", map[string]string{"id": "7"})
	harness.Call(t, bob, "cancel", map[string]string{"id": annsKey})
	s.Restart()
	seen += s.MustRun("approvals", "list", "--json")
	for _, hold := range heldCalls(t, s) {
		s.MustRun("approvals", "approve", hold.ID)
	}
	harness.Eventually(t, "the held call", func() bool { return len(shop.Requests("/orders/7")) > 0 })
	if ran := shop.Requests("/orders/7"); len(ran) != 1 || ran[0].Person != "bob" {
		t.Errorf("the app saw %v", ran)
	}
	seen += fmt.Sprint(s.Audit("")) + s.Log()
	for _, key := range []string{annsKey, bobsKey, base64.RawStdEncoding.EncodeToString([]byte(annsKey))} {
		if strings.Contains(seen, key) {
			t.Errorf("%s has come out in: %s", key, seen)
		}
	}

	s.MustRun("connections", "end", "token:bob", "shop")
	linkIn(t, harness.Call(t, s.Connect(harness.Client{Token: bobToken}), "me", nil))
	wantCall(t, s.Connect(harness.Client{Token: annToken}), "me", nil, "hello ann")
	s.MustRun("token", "revoke", "ann")
	wantText(t, page.Submit("token", bobsKey).Text(), "shop is connected")
	s.MustRun("token", "revoke", "bob")
	wantText(t, page.Submit("token", bobsKey).Text(), "Sign in again")
	wantText(t, s.MustRun("connections", "list"), "There are no connections")
}

func TestTheTokenInAPastedPairIsMaskedOnItsOwn(t *testing.T) {
	t.Parallel()
	annsKey, bobsKey := fmt.Sprintf("%x", sha256.Sum256([]byte("ann"))), fmt.Sprintf("%x", sha256.Sum256([]byte("bob")))
	var last atomic.Value
	shop := &accounttest.App{URL: harness.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name, password, _ := r.BasicAuth()
		before, _ := last.Swap(name + " with " + password).(string)
		fmt.Fprintf(w, "Xmas greetings to %s with %s, after %s", name, password, before)
	}))}
	s := harness.Start(t, harness.Options{Config: shopConfig(shop, "{token: {scheme: Basic}}")})
	var seen string
	// Some apps take the key as the name. The last is a password too plain to hide from others.
	for i, pair := range []string{"ann@shop.example.com:" + annsKey, bobsKey + ":X", "cat:catspassword"} {
		token := s.Token(fmt.Sprint("caller", i))
		session := s.Connect(harness.Client{Token: token})
		forms.New(nil, s.URL).Open(linkIn(t, harness.Call(t, session, "me", nil))).Submit("password", token).Submit("token", pair)
		seen += harness.Text(harness.Call(t, session, "me", nil))
	}
	wantText(t, seen, "Xmas greetings to ann@shop.example.com", "with X,", "Xmas greetings to cat")
	for _, key := range []string{annsKey, bobsKey, "catspassword"} {
		if strings.Contains(seen, key) {
			t.Errorf("%s has come out in: %s", key, seen)
		}
	}
}

func TestACallersOutsideTokenIsExchangedAndNotPassedOn(t *testing.T) {
	t.Parallel()
	shop, provider := newShop(t), issuertest.New("")
	provider.URL = harness.Serve(t, provider)
	s := harness.Start(t, harness.Options{Config: fmt.Sprintf("auth: {password: %s, issuers: [{url: %q, audience: postern}]}\n", harness.Password, provider.URL) +
		shopConfig(shop, fmt.Sprintf("{exchange: {issuer: %q, token_url: %q, client_id: postern, client_secret: swordfish, audience: shop}}", provider.URL, shop.URL+"/token"))})
	for _, subject := range []string{"ann", "bob"} {
		token := provider.Token(issuertest.Claims{"sub": subject, "aud": "postern", "scope": "mcp:read", "client_id": "app"})
		harness.Call(t, s.Connect(harness.Client{Token: token}), "me", nil)
		exchanges, calls := shop.Requests("/token"), shop.Requests("/me")
		if form := exchanges[len(exchanges)-1].Form; form.Get("subject_token") != token || form.Get("audience") != "shop" || !strings.HasSuffix(token, "."+calls[len(calls)-1].Person) {
			t.Errorf("the issuer got %v, and the app %v", exchanges, calls)
		}
	}
	result := harness.Call(t, s.Connect(harness.Client{}), "me", nil)
	if wantText(t, harness.Text(result), "must bring a current access token of "+provider.URL); harness.Refusal(result) != "sign-in-needed" || len(shop.Requests("/me")) != 2 {
		t.Errorf("the password's call ended as %q, and the app saw %v", harness.Refusal(result), shop.Requests("/me"))
	}
}

func TestMistakesAreNamedBeforeAnyoneSignsIn(t *testing.T) {
	t.Parallel()
	const app = "upstreams:\n  a: {type: mcp, url: \"http://127.0.0.1/mcp\", "
	s := harness.New(t, harness.Options{Config: app + "}"})
	for keys, want := range map[string]string{
		`per_caller: {}`:                                       "give one of oauth, token and exchange",
		`per_caller: {oauth: {}, token: {}}`:                   "give one of oauth, token and exchange",
		`per_caller: {token: {}}, basic: {username: a}`:        "sets this header too",
		`per_caller: {oauth: {}}, headers: {authorization: a}`: "per_caller sets this header too",
		`per_caller: {oauth: {token_url: "https://a.test"}}`:   "both authorize_url and token_url",
		`per_caller: {oauth: {issuer: "http://a.test"}}`:       "in the clear",
		`per_caller: {oauth: {parameters: {state: a}}}`:        "sets this parameter itself",
		`per_caller: {exchange: {client_id: a}}`:               "exchange.issuer: this is missing",
	} {
		s.WriteConfig(app + keys + "}")
		out := s.Run("check")
		wantText(t, out.Stdout+out.Stderr, want)
	}

	s.WriteConfig(app + "per_caller: {token: {}}}\nsources: {mail: {upstream: a}}")
	wantText(t, s.Run("check").Stderr, "a source has no account there")

	notes := newNotes(t)
	notes.Change(func(_ string, answer accounttest.Object) int {
		delete(answer, "registration_endpoint")
		return 0
	})
	s.WriteConfig(notesConfig(notes, "") + fmt.Sprintf("  bare: {type: mcp, url: %q}", notes.URL+"/mcp"))
	s.Start()
	mend := "with the redirect URI " + s.URL + "/oauth/callback/notes"
	wantText(t, s.Run("status").Stdout, mend, "sign in to it with `per_caller: {oauth: {}}`")
	wantText(t, connect(s, notes, s.URL+"/oauth/connections", harness.Password, "ann").Text(), mend)
}
