package replicas_test

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/pgtest"
)

func racingCallsPassExactlyTheCap(t *testing.T, cluster *pgtest.Cluster) {
	f := start(t, cluster.Database(t), setUp{rules: `limit contains {"rule": "cap", "key": "all", "max": 500} if input.action.name == "wipe"`})
	a, b := f.connect(harness.Client{})
	var passed, refused atomic.Int32
	var racers sync.WaitGroup
	for racer := range 100 {
		racers.Go(func() {
			for range 10 {
				result, err := []*mcp.ClientSession{a, b}[racer%2].CallTool(t.Context(), &mcp.CallToolParams{Name: "wipe"})
				switch {
				case err != nil:
					t.Error(err)
				case !result.IsError:
					passed.Add(1)
				case harness.Refusal(result) == "cap":
					refused.Add(1)
				default:
					t.Error(harness.Text(result))
				}
			}
		})
	}
	racers.Wait()
	if passed.Load() != 500 || refused.Load() != 500 {
		t.Errorf("%d calls passed and %d were refused, want 500 of each", passed.Load(), refused.Load())
	}
	f.wantCalls(500)
}

func shortWindowsAreShared(t *testing.T, cluster *pgtest.Cluster) {
	f := start(t, cluster.Database(t), setUp{rules: `limit contains {"rule": "pace", "key": "all", "max": 2, "per": "1m"} if input.action.name == "wipe"`})
	a, b := f.connect(harness.Client{})
	wantRule(t, a, "wipe", "")
	wantRule(t, b, "wipe", "")
	wantRule(t, a, "wipe", "pace")
	wantRule(t, b, "wipe", "pace")
	f.wantCalls(2)
}

func wrongGuessesAreShared(t *testing.T, cluster *pgtest.Cluster) {
	f := start(t, cluster.Database(t), setUp{config: "policy:\n  settings: {login: {guesses: {max: 3, per: 1m}}}"})
	token := f.a.Token("ci")
	wantStatus(t, ping(f.a, "wrong"), http.StatusUnauthorized)
	wantStatus(t, ping(f.b, "wrong"), http.StatusUnauthorized)

	// Both now want the last room, each time that a new second begins.
	var racers sync.WaitGroup
	until := time.Now().Add(2 * time.Second)
	for _, s := range f.both() {
		racers.Go(func() {
			for time.Now().Before(until) {
				if got := ping(s, harness.Password); got.Status != http.StatusOK {
					t.Errorf("the right password got %d %s", got.Status, got.Body)
					return
				}
			}
		})
	}
	racers.Wait()

	wantStatus(t, ping(f.a, "wrong"), http.StatusUnauthorized)
	wantStatus(t, ping(f.b, "wrong"), http.StatusTooManyRequests)
	for _, s := range f.both() {
		wantStatus(t, ping(s, harness.Password), http.StatusTooManyRequests)
		wantStatus(t, ping(s, token), http.StatusOK)
	}
}

func aRightPasswordCostsNoRoundTrip(t *testing.T, cluster *pgtest.Cluster) {
	network := cluster.Relay(t, cluster.Database(t))
	f := start(t, network.URL, setUp{})
	session := f.a.Connect(harness.Client{})
	f.b.Stop()
	const calls, byTheClock = 400, 100 // upkeep and caches make fewer than that in a second
	began, before := time.Now(), network.Sent.Load()
	for range calls {
		wantRule(t, session, "echo", "")
	}
	trips, took := network.Sent.Load()-before, time.Since(began)
	if t.Logf("%d calls in %s made %d round trips", calls, took, trips); float64(trips) > calls/2+byTheClock*took.Seconds() {
		t.Error("round trips grow with the calls")
	}
}

func aMarkHoldsOnTheNextCall(t *testing.T, cluster *pgtest.Cluster) {
	f := start(t, cluster.Database(t), setUp{rules: `
mark contains {"name": "read-mail", "for": "1h"} if input.action.name == "echo"

deny contains {"rule": "tainted", "message": "Not after reading mail."} if {
	input.action.name == "wipe"
	"read-mail" in input.caller.marks
}`})
	for round := range 3 {
		a, b := f.connect(harness.Client{Token: f.a.Token(fmt.Sprint("agent", round))})
		wantRule(t, b, "wipe", "")
		wantRule(t, a, "echo", "")
		wantRule(t, b, "wipe", "tainted")
	}
	f.wantCalls(6)

	// A mark that was cleared is as new to the other replica as one that was never set.
	a, b := f.connect(harness.Client{})
	wantRule(t, a, "echo", "")
	f.b.MustRun("marks", "clear", "password")
	harness.Eventually(t, "the mark to be gone", func() bool { return harness.Refusal(harness.Call(t, b, "wipe", `{}`)) == "" })
	wantRule(t, a, "echo", "")
	wantRule(t, b, "wipe", "tainted")
}
