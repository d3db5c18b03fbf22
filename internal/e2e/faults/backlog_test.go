package faults

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/wire"
)

// endless is a 2025 app whose tools never end their answers, but for "large".
type endless struct {
	url     string
	running atomic.Int64
}

func newEndless(t *testing.T) *endless {
	e := &endless{}
	e.url = harness.Serve(t, e)
	return e
}

func (e *endless) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	message, _ := wire.ParseAnswer(body)
	start := `{"jsonrpc":"2.0","id":` + string(message.ID)
	w.Header().Set("Content-Type", "application/json")
	switch {
	case !wire.IsRequest(message):
		w.WriteHeader(http.StatusAccepted)
	case message.Method == wire.Initialize:
		fmt.Fprint(w, start, `,"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"endless","version":"1"}}}`)
	case message.Method == wire.ListTools:
		var tools []string
		for _, name := range []string{"large", "bytes", "line", "event", "events", "silence"} {
			tools = append(tools, `{"name":"`+name+`","inputSchema":{"type":"object"}}`)
		}
		fmt.Fprint(w, start, `,"result":{"tools":[`, strings.Join(tools, ","), `]}}`)
	case message.Method == wire.CallTool:
		e.running.Add(1)
		defer e.running.Add(-1)
		e.answer(w, r, wire.ObjectOf(message.Params), start+`,"result":{"content":[{"type":"text","text":"`)
	case message.Method == wire.Ping:
		fmt.Fprint(w, start, `,"result":{}}`)
	default:
		fmt.Fprint(w, start, `,"error":{"code":-32601,"message":"Method not found"}}`)
	}
}

var words = strings.Repeat("and so on ", 3277) // 32 KiB

func (e *endless) answer(w http.ResponseWriter, r *http.Request, params wire.Object, start string) {
	again := words
	switch params.String("name") {
	case "large":
		fmt.Fprint(w, start, strings.Repeat(words, 192), `"}]}}`)
		return
	case "silence":
		<-r.Context().Done()
		return
	case "line":
		start = "data: " + start
	case "event":
		start, again = "", "data: "+words+"\n"
	case "events":
		start, again = "", `data: {"jsonrpc":"2.0","method":"notifications/chatter","params":{"note":"`+words+`"}}`+"\n\n"
	}
	if params.String("name") != "bytes" {
		w.Header().Set("Content-Type", "text/event-stream")
	}
	for _, err := io.WriteString(w, start); err == nil; {
		_, err = io.WriteString(w, again)
	}
}

func (e *endless) config(name, more string) string {
	return fmt.Sprintf("  %s: {type: mcp, url: %q, %s}\n", name, e.url, more)
}

func (e *endless) awaitHangUps(t *testing.T) {
	t.Helper()
	harness.Eventually(t, "Postern to hang up on the app", func() bool { return e.running.Load() == 0 })
}

// This test comes first, because it takes the server half a minute to give up on a reader.
func TestSlowReadersAndWritersAreCutOff(t *testing.T) {
	app := newEndless(t)
	s := start(t, harness.NewApp(t).Config()+app.config("endless", ""))
	const signedIn = "Host: localhost\r\nAuthorization: Bearer " + harness.Password + "\r\nContent-Type: application/json\r\n"
	good := s.goodCaller(harness.Password)
	good.during(func() {
		for _, tool := range []string{"large", "large", "events", "events"} {
			var request strings.Builder
			_ = callRequest(t.Context(), s.URL+"/mcp/endless", harness.Password, tool, `{}`).Write(&request) // to memory
			if _, err := s.dial(request.String()).Read(make([]byte, 1)); err != nil {
				t.Fatal(err)
			}
		}
		for range 100 {
			s.dial("POST /mcp HTTP/1.1\r\nHost: loc")
			s.dial("POST /oauth/register HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: 9000\r\n\r\n{")
			s.dial("POST /mcp HTTP/1.1\r\n" + signedIn + "Content-Length: 4000000\r\n\r\n{")
		}
		s.await("postern_requests_in_flight", 100, 205)
	})
	t.Parallel()
	good.callAndLeave()
	s.await("postern_requests_in_flight", 0, 0) // though the test has closed no connection
	app.awaitHangUps(t)
	s.wantGrowthUnder(200)
	s.wantNoLeak()
}

func TestAnUpstreamThatNeverEndsItsAnswer(t *testing.T) {
	app := newEndless(t)
	s := start(t, harness.NewApp(t).Config()+app.config("endless", "")+app.config("timed", "prefix: timed_, call_timeout: 3s")+"limits: {response_bytes: 1MiB}")
	cases := []struct{ path, tool, cause string }{
		{"/mcp/endless", "bytes", "response_bytes"},
		{"/mcp/endless", "line", "response_bytes"},
		{"/mcp/endless", "event", "response_bytes"},
		{"/mcp/timed", "timed_events", "call_timeout"},
		{"/mcp/timed", "timed_silence", "call_timeout"},
	}
	s.goodCaller(harness.Password).during(func() {
		t.Run("calls", func(t *testing.T) {
			n := len(cases) * len(harness.Revisions)
			inParallel(n, n, func(i int) {
				c, revision := cases[i%len(cases)], harness.Revisions[i/len(cases)]
				result := harness.Call(t, s.For(t).Connect(harness.Client{Revision: revision, Path: c.path}), c.tool, `{}`)
				if text := harness.Text(result); !result.IsError || !strings.Contains(text, c.cause) || !strings.Contains(text, "may have run") {
					t.Errorf("%s, %s: %.300s", revision, c.tool, text)
				}
			})
		})
	})
	app.awaitHangUps(t)
	s.wantGrowthUnder(150)
	t.Parallel() // idle connections to the apps lapse while other tests run
	s.wantNoLeak()
}
