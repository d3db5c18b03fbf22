package mcp

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/postern-mcp/postern/internal/wire"
)

// balanced gives a new cookie to each request that comes without one, and has each call return those it came with.
func balanced(app *script, next http.Handler) http.Handler {
	app.on(wire.CallTool, func(r *received) { r.result(textResult(r.header.Get("Cookie"))) })
	var replicas atomic.Int64
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, err := r.Cookie("replica"); err != nil {
			w.Header().Add("Set-Cookie", fmt.Sprintf("replica=%d; Path=/; Secure; HttpOnly", replicas.Add(1)))
		}
		next.ServeHTTP(w, r)
	})
}

func TestEachSessionKeepsItsOwnCookies(t *testing.T) {
	for _, kind := range clientKinds {
		for _, name := range []string{"2025", "HTTP+SSE", "2026"} {
			inBubble(t, name+", "+string(kind), func(t *testing.T) {
				app := legacyScript()
				if name == "2026" {
					app = modernScript()
				}
				handler := app.streamable()
				if name == "HTTP+SSE" {
					handler = app.oldSSE("")
				}
				f := overHTTP(t, balanced(app, handler), Options{Header: http.Header{"Cookie": {"configured=1"}}})
				ann, bob := f.client(kind, "ann", `{}`), f.client(kind, "bob", `{}`)
				if name == "2026" { // which has no handshake to set the cookie
					ann.call("any")
					bob.call("any")
				}
				anns, bobs := ann.call("any").text(), bob.call("any").text()
				if !strings.HasPrefix(anns, "configured=1; replica=") || !strings.HasPrefix(bobs, "configured=1; replica=") || anns == bobs {
					t.Errorf("the cookies are %q and %q", anns, bobs)
				}
				equal(t, "the next call's", ann.call("any").text(), anns)
			})
		}
	}
}

func TestASessionsCookiesOutlastARestartOfPostern(t *testing.T) {
	inBubble(t, "", func(t *testing.T) {
		app := legacyScript()
		handler := balanced(app, app.streamable())
		c := overHTTP(t, handler, Options{}).client(legacyClient, "ann", `{}`)
		before := c.call("any").text()
		c.f = overHTTP(t, handler, Options{})
		contains(t, before, "replica=")
		equal(t, "the cookies", c.call("any").text(), before)
	})
}

func TestCookiesAreReplacedRemovedAndBounded(t *testing.T) {
	jars, key := newCookieJars(), cookieKey{caller: "ann"}
	for _, step := range [][2]string{
		{"b=2", "a=1; b=2"},
		{`a="new"`, `b=2; a="new"`},
		{"large=" + strings.Repeat("x", maxCookieBytes), `b=2; a="new"`},
		{"a=; Max-Age=0", "b=2"},
		{"b=; Expires=Thu, 01 Jan 1970 00:00:01 GMT", ""},
	} {
		cookie, err := http.ParseSetCookie(step[0])
		if err != nil {
			t.Fatal(err)
		}
		jars.update(key, "a=1", []*http.Cookie{cookie})
		equal(t, "the jar", jars.header(key, "a=1"), step[1])
	}
}
