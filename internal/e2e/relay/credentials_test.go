package relay

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

func TestAPrivateCAIsTrustedOnlyWhereItIsNamed(t *testing.T) {
	t.Parallel()
	app := newRawApp(t)
	secure := httptest.NewUnstartedServer(app)
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	t.Cleanup(secure.Close)
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})
	s := harness.Start(t, harness.Options{
		Files: map[string]string{"ca.pem": "\ufeff" + strings.ReplaceAll(string(certificate), "\n", "\r\n")},
		Config: fmt.Sprintf(`upstreams:
			  with: {type: mcp, url: %q, ca_file: ca.pem}
			  without: {type: mcp, url: %[1]q}`, secure.URL),
	})
	contains(t, newRawClientAt(t, s, "/mcp/without", harness.Revision2026).call("read", `{}`).text(), "certificate", "ca_file")
	equal(t, "calls at the app", len(app.calls()), 0)
	equal(t, "with the CA", newRawClientAt(t, s, "/mcp/with", harness.Revision2026).call("read", `{}`).text(), "done")
}

func TestPosternSignsInToAnUpstreamAndAgainWhenItsTokenIsRefused(t *testing.T) {
	t.Parallel()
	var issued atomic.Int64
	issuer := harness.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		id, secret, _ := r.BasicAuth()
		if id != "postern" || secret != "right-secret" || r.FormValue("grant_type") != "client_credentials" || r.FormValue("resource") != "urn:app" {
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprintf(w, `{"error":"invalid_client","error_description":%q}`, secret)
			return
		}
		fmt.Fprintf(w, `{"access_token":"issued-number-%d","token_type":"Bearer","expires_in":3600}`, issued.Add(1))
	}))
	app := newRawApp(t)
	app.handle("tools/call", func(c *rawCall) {
		c.result(textResult("you sent " + strings.TrimPrefix(c.request.Header.Get("Authorization"), "Bearer ")))
	})
	url := harness.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != fmt.Sprint("Bearer issued-number-", issued.Load()) {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		app.ServeHTTP(w, r)
	}))
	const upstream = "\n  %s: {type: mcp, url: %q, oauth: {token_url: %q, client_id: postern, client_secret: %[1]s-secret, resource: 'urn:app'}}"
	s := harness.Start(t, harness.Options{Config: "upstreams:" + fmt.Sprintf(upstream, "right", url, issuer) + fmt.Sprintf(upstream, "wrong", url, issuer)})
	client := newRawClientAt(t, s, "/mcp/right", harness.Revision2026)
	for range 2 {
		equal(t, "the answer", client.call("write", `{}`).text(), "you sent [postern:redacted]")
	}
	equal(t, "tokens issued", issued.Add(1), 2)
	equal(t, "after the token was withdrawn", client.call("write", `{}`).text(), "you sent [postern:redacted]")
	refused := newRawClientAt(t, s, "/mcp/wrong", harness.Revision2026).call("write", `{}`).text()
	contains(t, refused, "invalid_client", "client_secret")
	lacks(t, refused+s.Log(), "wrong-secret")
	equal(t, "calls at the app", len(app.calls()), 3)
}

func TestASignedHeaderTellsTheAppWhoCalled(t *testing.T) {
	t.Parallel()
	app, secret := newRawApp(t), strings.Repeat("k3y-", 8)
	s := harness.Start(t, harness.Options{Config: fmt.Sprintf("upstreams:\n  app: {type: mcp, url: %q, caller_header: {secret: %s}}", app.url, secret)})
	newRawClient(t, s, harness.Revision2025, bearer(s.Token("ci"))).call("read", `{}`, "Postern-Caller: forged")
	token, err := jwt.ParseSigned(app.calls()[0].request.Header.Get("Postern-Caller"), []jose.SignatureAlgorithm{jose.HS256})
	if err != nil {
		t.Fatal(err)
	}
	var claims struct {
		jwt.Claims
		CallID string `json:"call_id"`
	}
	if err := token.Claims([]byte(secret), &claims); err != nil {
		t.Fatal(err)
	}
	if err := claims.Validate(jwt.Expected{Issuer: "postern", Subject: "token:ci", AnyAudience: jwt.Audience{"app"}}); err != nil {
		t.Error(err)
	}
	equal(t, "its life", claims.Expiry.Time().Sub(claims.IssuedAt.Time()), time.Minute)
	equal(t, "the call id", claims.CallID, lastCall(s).Text("call_id"))
}
