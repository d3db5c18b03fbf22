// Package replicas_test runs several Posterns on one PostgreSQL database.
package replicas_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/consoletest"
	"github.com/postern-mcp/postern/internal/e2e/harness/pgtest"
)

func TestMain(m *testing.M) { harness.Main(m) }

// TestReplicas gives each test a database in one cluster.
func TestReplicas(t *testing.T) {
	t.Parallel()
	cluster := pgtest.Start(t)
	for name, test := range map[string]func(*testing.T, *pgtest.Cluster){
		"racing calls pass exactly the cap":          racingCallsPassExactlyTheCap,
		"short windows are shared":                   shortWindowsAreShared,
		"wrong guesses are shared":                   wrongGuessesAreShared,
		"a right password costs no round trip":       aRightPasswordCostsNoRoundTrip,
		"a mark holds on the next call":              aMarkHoldsOnTheNextCall,
		"sign-ins and sessions work on either":       signInsAndSessionsWorkOnEither,
		"revocations and the off switch reach both":  revocationsReachBoth,
		"a hold approved once runs once":             aHoldApprovedOnceRunsOnce,
		"a caller's token is refreshed once":         aCallersTokenIsRefreshedOnce,
		"pins are shared":                            pinsAreShared,
		"both take a bundle, and no tampered one":    bothTakeANewBundleAndRefuseATamperedOne,
		"an overlong tool name spoils no list":       anOverlongToolNameSpoilsNoList,
		"a repeated message is sent once":            aRepeatedMessageIsSentOnce,
		"a source runs on one, and moves":            aSourceRunsOnOneAndMoves,
		"verify and the console see every chain":     everyChainIsSeen,
		"a store is moved, backed up and restored":   aStoreIsMovedAndRestored,
		"a mistaken store is named with no password": aMistakenStoreIsNamed,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, cluster)
		})
	}
}

// fleet is two replicas behind a balancer that takes them in turn, before an app with the tools echo and wipe.
type fleet struct {
	t        *testing.T
	a, b     *harness.Server
	balancer *harness.Server // only for its client methods
	app      *harness.App
}

type setUp struct {
	rules  string // of postern.request
	config string
	app    *harness.App
}

func newApp(t *testing.T) *harness.App {
	app := harness.NewApp(t)
	app.Tool("wipe", nil, func(context.Context, json.RawMessage) string { return "wiped" })
	return app
}

func start(t *testing.T, database string, with setUp) *fleet {
	t.Helper()
	f := &fleet{t: t, app: with.app, balancer: harness.New(t, harness.Options{})}
	if f.app == nil {
		f.app = newApp(t)
	}
	addrs := [2]string{harness.FreeAddr(t), harness.FreeAddr(t)}
	var turn atomic.Uint32
	f.balancer.URL = harness.Serve(t, &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(&url.URL{Scheme: "http", Host: addrs[turn.Add(1)%2]})
		r.Out.Host = r.In.Host
	}})
	if !strings.Contains(with.config, "upstreams:") {
		with.config += "\n" + f.app.Config()
	}
	replica := func(addr string) *harness.Server {
		s := harness.Start(t, harness.Options{
			Addr: addr, Env: []string{"DATABASE_URL=" + database},
			Config: fmt.Sprintf("store: ${DATABASE_URL}\npublic_url: %s\napprovals: {wait: 0s}%s%s", f.balancer.URL, consoletest.Auth, with.config),
			Files:  map[string]string{"policy/rules.rego": "package postern.request\n\n" + with.rules},
		})
		t.Cleanup(func() { wantNoPassword(t, s.Log()) })
		return s
	}
	f.a, f.b = replica(addrs[0]), replica(addrs[1])
	return f
}

func (f *fleet) both() []*harness.Server { return []*harness.Server{f.a, f.b} }

func (f *fleet) connect(client harness.Client) (a, b *mcp.ClientSession) {
	return f.a.Connect(client), f.b.Connect(client)
}

func (f *fleet) wantCalls(n int) {
	f.t.Helper()
	if calls := f.app.Calls(); len(calls) != n {
		f.t.Fatalf("the app saw %d calls, want %d", len(calls), n)
	}
}

// wantRule calls a tool, which the rule must refuse, or for "" none.
func wantRule(t *testing.T, session *mcp.ClientSession, tool, rule string) {
	t.Helper()
	result := harness.Call(t, session, tool, `{"text":"hi"}`)
	if harness.Refusal(result) != rule || rule == "" && result.IsError {
		t.Fatalf("%s: refused by %q, want %q: %s", tool, harness.Refusal(result), rule, harness.Text(result))
	}
}

// withinTwoSeconds fails only for a try that began late, so a slow machine cannot fail it.
func withinTwoSeconds(t *testing.T, what string, done func() bool) {
	t.Helper()
	deadline := time.Now().Add(2 * time.Second)
	harness.Eventually(t, what, func() bool {
		late, ok := time.Now().After(deadline), done()
		if late && !ok {
			t.Fatalf("waited over two seconds for %s", what)
		}
		return ok
	})
}

func ping(s *harness.Server, token string) harness.Response {
	return s.Post("/mcp", `{"jsonrpc":"2.0","id":1,"method":"ping"}`, "Authorization: Bearer "+token)
}

func wantStatus(t *testing.T, response harness.Response, status int) {
	t.Helper()
	if response.Status != status {
		t.Fatalf("got %d %s, want %d", response.Status, response.Body, status)
	}
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in: %s", part, text)
		}
	}
}

func wantNoPassword(t *testing.T, text string) {
	t.Helper()
	if strings.Contains(text, pgtest.Password) {
		t.Errorf("the database's password is in: %s", text)
	}
}

// wantFailure runs a command that has to fail with these words.
func wantFailure(t *testing.T, s *harness.Server, words string, args ...string) {
	t.Helper()
	out := s.Run(args...)
	if wantNoPassword(t, out.Stdout+out.Stderr); out.Code == 0 || !strings.Contains(out.Stderr, words) {
		t.Errorf("postern %s exited with %d, want a failure with %q:\n%s%s", args, out.Code, words, out.Stdout, out.Stderr)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
