package doctor

import (
	"context"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/status"
)

func lookupFails(err error) func(*world) {
	return func(w *world) {
		w.Resolve = func(context.Context, string, string) ([]netip.Addr, error) { return nil, err }
	}
}

func route(name string, handler http.HandlerFunc) func(*world) {
	return func(w *world) { w.routes[name] = handler }
}

func oauthError(status int, code string) func(*world) {
	return route(tokenRoute, reply(status, object{"error": code, "error_description": "No."}))
}

func listBoth(w *world) {
	w.resource["authorization_servers"] = []string{idp, otherIDP}
}

func hangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

// Each cause breaks one thing in a healthy world, and gives the [outline] to expect.
var causes = []struct {
	name, want string
	cause      func(w *world)
}{
	{"no record", "F---- ------- name-unknown", lookupFails(&net.DNSError{IsNotFound: true})},
	{"SERVFAIL", "F---- ------- resolver-failed", lookupFails(&net.DNSError{Err: "server misbehaving"})},
	{"closed port", "pF--- ------- unreachable", func(w *world) { w.addresses = []string{"192.0.2.2"} }},
	{"stale AAAA record", "ppppp ppppppp partly-unreachable?", func(w *world) { w.addresses = []string{"2001:db8::1", "192.0.2.1"} }},
	{"http", "pF--- ------- plain-http", func(w *world) { w.URL, w.plain = "http://"+mcpRoute, true }},
	{"https to a plain port", "pF--- ------- not-tls", func(w *world) { w.plain = true }},
	{"no certificate yet", "pF--- ------- tls-failed", func(w *world) {
		w.Dial = func(context.Context, string, string) (net.Conn, error) {
			conn, peer := net.Pipe()
			return conn, peer.Close()
		}
	}},
	{"expired", "pF--- ------- certificate-expired", func(w *world) { w.certificate.NotAfter = time.Now().Add(-time.Hour) }},
	{"renewal overdue", "ppppp ppppppp certificate-expiring?", func(w *world) { w.certificate.NotAfter = time.Now().Add(48 * time.Hour) }},
	{"another name", "pF--- ------- certificate-name", func(w *world) { w.certificate.DNSNames = []string{"other.example"} }},
	{"self-signed", "pF--- ------- certificate-untrusted", func(w *world) { w.Roots = x509.NewCertPool() }},

	{"hangs up", "ppF-p ------- no-answer", route(mcpRoute, hangUp)},
	{"slash redirect", "ppF-p ------- redirected", route(mcpRoute, reply(307, nil, "Location", "/mcp/"))},
	{"wrong path", "ppF-p ------- not-found", func(w *world) { w.URL = base }},
	{"CDN", "ppF-p ------- bot-challenge", route(mcpRoute, page(403))},
	{"rebinding guard", "ppF-p ------- forbidden", route(mcpRoute, reply(421, "Invalid Host header"))},
	{"bad gateway", "ppF-p ------- server-error", route(mcpRoute, page(502))},
	{"a web page", "ppF-p ------- not-mcp", route(mcpRoute, page(200))},
	{"open", "ppp-p -----pp no-sign-in?", func(w *world) { w.useBearer(""); w.withoutToken(w.serveApp) }},
	{"bare 401", "ppppp ppppppp challenge-bare?", func(w *world) { w.withoutToken(reply(401, nil)) }},
	{"relative URL", "ppFpp ppppppp challenge-relative", func(w *world) { w.withoutToken(challenge(resourceWellKnown + "/mcp")) }},
	{"405 for GET", "ppppp ppppppp get-not-challenged?", func(w *world) {
		post := w.routes[mcpRoute]
		w.withoutToken(func(out http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodGet {
				out.WriteHeader(http.StatusMethodNotAllowed)
				return
			}
			post(out, r)
		})
	}},

	{"named metadata missing", "pppFp ------- no-resource-metadata", route(resourceRoute, nil)},
	{"fixed token only", "ppppp p----pp challenge-bare? no-resource-metadata?", func(w *world) {
		w.useBearer("a password")
		w.withoutToken(reply(401, nil))
		w.routes[resourceRoute] = nil
	}},
	{"issuer without metadata", "pppFp ------- no-issuer-metadata", route(issuerRoute, nil)},
	{"catch-all page", "pppFp ------- metadata-not-json", route(resourceRoute, page(200))},
	{"catch-all page at one spelling", "ppppp ppppppp metadata-not-json?", route("id.example"+oauthWellKnown+"/realm", page(200))},
	{"metadata behind sign-in", "pppFp ------- metadata-closed", route(resourceRoute, reply(401, nil))},
	{"issuer down", "pppFp ------- fetch-failed", func(w *world) { w.resource["authorization_servers"] = []string{"https://down.example"} }},
	{"redirect loop", "pppFp ------- fetch-failed", route(resourceRoute, reply(302, nil, "Location", "mcp"))},
	{"token endpoint in the clear", "pppFp ------- unsafe-url", func(w *world) { w.issuer["token_endpoint"] = "http://" + tokenRoute }},
	{"local URLs through a tunnel", "pppFp ------- unsafe-url public-url-mismatch?", func(w *world) {
		const local = "http://127.0.0.1:8780"
		w.withoutToken(challenge(local + resourceWellKnown + "/mcp"))
		w.resource["resource"], w.resource["authorization_servers"] = local+"/mcp", []string{local}
	}},
	{"resource with a slash", "pppFp ppppppp resource-mismatch", func(w *world) { w.resource["resource"] = endpoint + "/" }},
	{"resource of a sibling", "pppFp ppppppp resource-mismatch", func(w *world) { w.resource["resource"] = base + "/m" }},
	{"no servers", "pppFp ------- no-issuer", func(w *world) { delete(w.resource, "authorization_servers") }},
	{"issuer with a slash", "pppFp ------- issuer-mismatch", func(w *world) { w.issuer["issuer"] = idp + "/" }},

	{"port 8443", "ppppp ------- port-not-443? public-url-mismatch?", func(w *world) { w.useBearer(""); w.URL = base + ":8443/mcp" }},
	{"office network", "ppppp ppppppp private-address?", func(w *world) { w.addresses = []string{"10.0.0.1"} }},
	{"machines only", "ppppp ppppppp no-browser-sign-in?", func(w *world) { delete(w.issuer, "authorization_endpoint") }},
	{"PKCE unmentioned", "ppppp ppppppp no-pkce?", func(w *world) { delete(w.issuer, "code_challenge_methods_supported") }},
	{"no registration", "ppppp ppppppp no-registration?", func(w *world) { delete(w.issuer, "registration_endpoint") }},

	{"two issuers", "ppppp F------ issuer-ambiguous", listBoth},
	{"people only", "ppppp F------ grant-not-offered", func(w *world) { w.issuer["grant_types_supported"] = []string{"authorization_code"} }},
	{"wrong secret", "ppppp F------ wrong-secret", func(w *world) { w.ClientSecret = "another secret" }},
	{"wrong secret as access_denied", "ppppp F------ wrong-secret", oauthError(401, "access_denied")},
	{"grant not allowed", "ppppp F------ grant-refused", oauthError(400, "unauthorized_client")},
	{"unknown scope", "ppppp F------ scope-refused", oauthError(400, "invalid_scope")},
	{"unknown resource", "ppppp F------ resource-refused", oauthError(400, "invalid_target")},
	{"too many guesses", "ppppp F------ throttled", oauthError(429, "slow_down")},
	{"issuer fails", "ppppp F------ token-failed", route(tokenRoute, page(500))},
	{"token endpoint redirects", "ppppp F------ token-failed", route(tokenRoute, reply(307, nil, "Location", otherIDP+"/token"))},
	{"opaque", "ppppp p----pp token-opaque?", route(tokenRoute, reply(200, object{"access_token": "ya29.a.b"}))},
	{"encrypted", "ppppp pF----- token-malformed", func(w *world) { w.useBearer("eyJhbGciOiJkaXIifQ..aXY.Y3Q.dGFn") }},
	{"no expiry", "ppppp pF----- token-malformed", func(w *world) { delete(w.claims, "exp") }},
	{"HS256", "ppppp pF----- token-unsigned", func(w *world) { w.signer = jose.SigningKey{Algorithm: jose.HS256, Key: make([]byte, 32)} }},
	{"alg none", "ppppp pF----- token-unsigned", func(w *world) { w.useBearer("eyJhbGciOiJub25lIn0.e30.") }},
	{"old token", "ppppp pF----- token-expired", func(w *world) { w.claims["exp"] = 1 }},
	{"clock ahead", "ppppp pF----- token-early", func(w *world) { w.claims["nbf"] = time.Now().Add(time.Hour).Unix() }},
	{"another iss", "ppppp pF----- issuer-unlisted", func(w *world) { w.claims["iss"] = otherIDP }},
	{"empty key set", "ppppp ppF---- no-keys", route(keysRoute, reply(200, object{"keys": []any{}}))},
	{"another issuer's set is missing", "ppppp ppppppp no-keys?", func(w *world) { listBoth(w); w.Issuer, w.routes["other.example/keys"] = idp, nil }},
	{"unpublished key", "ppppp pppF--- key-unknown", func(w *world) { w.signer.Key = newKey("k9") }},
	{"the other issuer's key", "ppppp pppF--- key-of-other-issuer", func(w *world) { listBoth(w); w.Issuer, w.signer.Key = idp, w.otherKey }},
	{"key replaced", "ppppp pppF--- bad-signature", func(w *world) { w.signer.Key = newKey("k1") }},
	{"another audience", "ppppp ppppF-- audience-mismatch", func(w *world) { w.claims["aud"] = "authenticated" }},

	{"server disagrees", "ppppp pppppF- token-refused", func(w *world) { w.withToken(reply(401, nil)) }},
	{"needs a scope", "ppppp pppppF- scope-missing", func(w *world) {
		w.withToken(reply(403, nil, "WWW-Authenticate", `Bearer error="insufficient_scope", scope="mcp:write"`))
	}},
	{"not admitted", "ppppp pppppF- caller-refused", func(w *world) { w.withToken(reply(403, "Not in the group.")) }},
	{"app down", "ppppp pppppF- handshake-failed", func(w *world) { w.withToken(page(502)) }},
	{"one era", "ppppp ppppppp only-2026?", func(w *world) {
		w.withToken(func(out http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Mcp-Protocol-Version") != revision2026 {
				out.WriteHeader(http.StatusBadRequest)
				return
			}
			w.serveApp(out, r)
		})
	}},
	{"list error", "ppppp ppppppF list-failed", func(w *world) { w.onList(nil, errors.New("offline")) }},
	{"app down", "ppppp pppppppF app-down", func(w *world) {
		w.Status = func(context.Context) (status.Report, error) {
			return status.Report{Running: true, Upstreams: []status.Upstream{{Line: status.Line{Name: "app", Text: "it is down"}}}}, nil
		}
	}},
	{"same cursor", "ppppp ppppppF list-endless", func(w *world) { w.onList(&mcp.ListToolsResult{Tools: []*mcp.Tool{}, NextCursor: "a"}, nil) }},
	{"all hidden", "ppppp ppppppp no-tools?", func(w *world) { w.onList(&mcp.ListToolsResult{}, nil) }},
	{"dotted name", "ppppp ppppppp tool-name?", func(w *world) { w.addTool("files.read") }},
}

func TestEachCauseIsNamed(t *testing.T) {
	for _, c := range causes {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			c.cause(w)
			report := w.run()
			if got := outline(report); got != c.want || report.OK == strings.Contains(c.want, "F") {
				t.Errorf("\n got %s\nwant %s\n%+v", got, c.want, report)
			}
			if handshake := report.Steps[10]; handshake.Status == NotReached && w.authorized(mcpRoute) != nil {
				t.Error("the endpoint was sent a token")
			}
			if w.authorized("other.example/token") != nil {
				t.Error("the other issuer was sent the secret")
			}
		})
	}
}

func TestEachProblemHasACauseAndIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../docs/doctor.md")
	if err != nil {
		t.Fatal(err)
	}
	var caused []string
	for _, c := range causes {
		caused = append(caused, strings.Fields(strings.ReplaceAll(c.want, "?", ""))...)
	}
	for _, p := range problems {
		if !slices.Contains(caused, p.code) {
			t.Errorf("no test causes %s", p.code)
		}
		if !strings.Contains(string(manual), "`"+p.code+"`") {
			t.Errorf("the manual lacks %s", p.code)
		}
	}
}
