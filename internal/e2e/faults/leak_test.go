package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

// eraApp speaks one era. Its tool "wait" runs until it is cancelled.
type eraApp struct {
	url     string
	waiting sync.Map // by arguments
}

func newEraApp(t *testing.T, only func(http.Handler) http.Handler) *eraApp {
	app, e := harness.NewApp(t), &eraApp{}
	app.Tool("wait", nil, func(ctx context.Context, arguments json.RawMessage) string {
		e.waiting.Store(string(arguments), true)
		select {
		case <-ctx.Done():
		case <-t.Context().Done():
		}
		return ""
	})
	e.url = harness.Serve(t, only(harness.BothEras(app.Server)))
	return e
}

// visit opens a stream, lists, calls, and gives up on a call.
func (e *eraApp) visit(t *testing.T, s *harness.Server, client harness.Client, prefix string, id int) {
	client.Options = &mcp.ClientOptions{ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) {}}
	session := s.Connect(client)
	harness.Tools(t, session)
	if got := harness.Text(harness.Call(t, session, prefix+"echo", `{"text":"hi"}`)); got != "hi" {
		t.Errorf("%s %s: %s", client.Revision, client.Path, got)
	}
	ctx, giveUp := context.WithCancel(t.Context())
	arguments := fmt.Sprintf(`{"id":%d}`, id)
	var call sync.WaitGroup
	defer call.Wait()
	defer giveUp()
	call.Go(func() {
		_, _ = session.CallTool(ctx, &mcp.CallToolParams{Name: prefix + "wait", Arguments: json.RawMessage(arguments)}) // it is cancelled
	})
	harness.Eventually(t, "the call to reach the app", func() bool {
		_, reached := e.waiting.Load(arguments)
		return reached
	})
}

func TestNothingLeaks(t *testing.T) {
	const kinds, rounds = 8, 6
	names := []string{"old", "new"}
	apps := []*eraApp{newEraApp(t, harness.Only2025), newEraApp(t, harness.Only2026)}
	config := func(version int) string {
		text := "upstreams:\n"
		for i, name := range names {
			text += fmt.Sprintf("  %s: {type: mcp, url: %q, prefix: %s_, headers: {X-Version: v%d}}\n", name, apps[i].url, name, version)
		}
		if version < rounds-1 {
			text += fmt.Sprintf("  child: {type: mcp, command: [%q], env: {%s: v%d}}\n", os.Args[0], childVariable, version)
		}
		return text
	}
	s := start(t, config(0))
	// Each of two eras of client visits each of two apps, alone and merged.
	for round := range rounds {
		t.Run("round", func(t *testing.T) {
			inParallel(2*kinds, kinds, func(i int) {
				client := harness.Client{Revision: harness.Revisions[i&1], Path: "/mcp"}
				if i&4 > 0 {
					client.Path += "/" + names[i>>1&1]
				}
				apps[i>>1&1].visit(t, s.For(t), client, names[i>>1&1]+"_", round*100+i)
			})
			if round < rounds-1 {
				harness.Tools(t, s.For(t).Connect(harness.Client{Revision: harness.Revisions[round&1], Path: "/mcp/child"}))
			}
			s.await("postern_requests_in_flight", kinds, 10*kinds)
			if round < rounds-1 { // after the last, closing the upstreams would hide what they hold
				if s.WriteConfig(s.withMetrics(config(round + 1))); !s.Reload() {
					t.Error("the reload failed")
				}
			}
		})
	}
	t.Parallel() // idle connections to the apps lapse while other tests run
	s.wantNoLeak()
}
