package doctor

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const healthy = "ppppp ppppppp"

func TestHealthyServer(t *testing.T) {
	w := newWorld(t)
	w.Scopes = []string{"mcp:read"}
	report := w.run()
	if outline(report) != healthy || !report.OK {
		t.Fatalf("%+v", report)
	}
	for _, want := range []string{"scope mcp:read", "1 key from 1 issuer", `kid "k1"`, "app 1 speaks 2026-07-28 and 2025-06-18", "2 tools"} {
		if !strings.Contains(fmt.Sprint(report), want) {
			t.Errorf("no %q in %v", want, report)
		}
	}
	if form := w.authorized(tokenRoute)[0].PostForm; form.Get("resource") != endpoint || form.Get("scope") != "mcp:read" || form.Has("client_secret") {
		t.Errorf("the token request was %v", form)
	}
}

func TestHealthyVariants(t *testing.T) {
	for name, vary := range map[string]func(w *world){
		"typed loosely":        func(w *world) { w.URL = " MCP.Example:443/mcp?key=1#top\r\n" },
		"typed with a slash":   func(w *world) { w.URL, w.routes[mcpRoute+"/"] = endpoint+"/", w.routes[mcpRoute] },
		"resource is the root": func(w *world) { w.resource["resource"], w.claims["aud"] = base, base+"/" },
		"lists in claims":      func(w *world) { w.claims["aud"], w.claims["scp"] = []string{"x", endpoint}, []string{"a"} },
		"a given JWT":          func(w *world) { w.useBearer(w.token()) },
		"a chosen issuer":      func(w *world) { listBoth(w); w.Issuer = idp + "/" },
		"no list of grants":    func(w *world) { delete(w.issuer, "grant_types_supported") },
		"metadata documents": func(w *world) {
			delete(w.issuer, "registration_endpoint")
			w.issuer["client_id_metadata_document_supported"] = true
			w.issuer["token_endpoint_auth_methods_supported"] = []string{"none", "client_secret_basic"}
		},
		"moved metadata": func(w *world) {
			w.routes["other.example/moved"], w.routes[resourceRoute] = w.routes[resourceRoute], reply(301, nil, "Location", otherIDP+"/moved")
		},
		"2025 alone": func(w *world) {
			sessions := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return w.app }, nil)
			w.appHandler = w.guarded(nil, func(out http.ResponseWriter, r *http.Request) {
				if r.Header.Get("Mcp-Method") == "server/discover" {
					out.WriteHeader(http.StatusForbidden)
					return
				}
				sessions.ServeHTTP(out, r)
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			vary(w)
			if report := w.run(); outline(report) != healthy || strings.Contains(report.URL, "key") {
				t.Errorf("%s\n%+v", outline(report), report)
			}
		})
	}
}

func TestAudienceAndSecretAsTheProviderWants(t *testing.T) {
	w := newWorld(t)
	w.Audience, w.claims["aud"] = "api://board", "api://board"
	w.issuer["token_endpoint_auth_methods_supported"] = []string{"client_secret_post"}
	report := w.run()
	form := w.authorized(tokenRoute)[0].PostForm
	if outline(report) != healthy || form.Get("audience") != "api://board" || form.Has("resource") || form.Get("client_secret") != secret {
		t.Errorf("%s, after %v", outline(report), form)
	}
}

func TestServerCannotClaimATokenForAnother(t *testing.T) {
	w := newWorld(t)
	w.resource["resource"], w.claims["aud"] = otherIDP+"/mcp", otherIDP+"/mcp"
	got := outline(w.run())
	if got != "ppppp ppppF-- public-url-mismatch? audience-mismatch" || w.authorized(tokenRoute)[0].PostForm.Get("resource") != endpoint || w.authorized(mcpRoute) != nil {
		t.Error(got)
	}
}

func TestWrongCredentialCostsOneGuess(t *testing.T) {
	w := newWorld(t)
	w.ClientSecret = "another secret"
	if w.run(); len(w.authorized(tokenRoute)) != 1 {
		t.Errorf("%d token requests", len(w.authorized(tokenRoute)))
	}
	w = newWorld(t)
	w.useBearer("a password")
	w.withToken(reply(401, nil))
	if w.run(); len(w.authorized(mcpRoute)) != 1 {
		t.Errorf("%d MCP requests", len(w.authorized(mcpRoute)))
	}
}

func TestEchoedCredentialsAndControlCharactersAreNotPrinted(t *testing.T) {
	echo := func(out http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		said := "\x1b[2J" + r.Header.Get("Authorization") + " " + password + strings.Repeat("x", 5000)
		reply(401, object{"error": "invalid_client", "error_description": said})(out, r)
	}
	for _, at := range []string{tokenRoute, mcpRoute} {
		w := newWorld(t)
		w.routes[at] = w.guarded(w.routes[at], echo)
		text := fmt.Sprint(w.run())
		_, sent, _ := strings.Cut(w.authorized(at)[0].Header.Get("Authorization"), " ")
		if !strings.Contains(text, "redacted") || strings.Contains(text, sent[:20]) || strings.Contains(text, "s3cret") || strings.Contains(text, "\x1b") || len(text) > 2500 {
			t.Error(text)
		}
	}
}

func TestSilentServerEndsAtTheTimeout(t *testing.T) {
	w := newWorld(t)
	w.Timeout = 300 * time.Millisecond
	w.routes[mcpRoute] = func(http.ResponseWriter, *http.Request) { <-t.Context().Done() }
	// On a busy machine an earlier step may be the one to run out of time.
	if report := w.run(); report.OK || !strings.Contains(fmt.Sprint(report), "deadline exceeded") && !strings.Contains(fmt.Sprint(report), "timeout") {
		t.Errorf("%+v", report)
	}
}

func TestBadURL(t *testing.T) {
	for _, text := range []string{"", "ftp://mcp.example", "https://", "https://a b", "https://me:hunter2@mcp.example/mcp"} {
		if _, err := parseEndpoint(text); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", text, err)
		}
	}
}
