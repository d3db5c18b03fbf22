package serve_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

// askingApp returns the upstreams section for an app whose tool "ask" returns what the client did with a question.
func askingApp(t *testing.T) string {
	server := mcp.NewServer(&mcp.Implementation{Name: "asking", Version: "1"}, nil)
	server.AddTool(&mcp.Tool{Name: "ask", InputSchema: json.RawMessage(`{"type":"object"}`)},
		func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			ctx, cancel := context.WithCancel(ctx)
			defer context.AfterFunc(t.Context(), cancel)() // an unanswered question would keep the app from closing
			answer, err := request.Session.Elicit(ctx, &mcp.ElicitParams{Message: "Sure?", RequestedSchema: json.RawMessage(`{"type":"object","properties":{}}`)})
			if err != nil {
				return nil, err
			}
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: answer.Action}}}, nil
		})
	// Without the newer revision, in which a question ends the request.
	return "upstreams:\n" + entry("app", harness.Serve(t, harness.Only2025(harness.BothEras(server))))
}

func entry(name, url string) string { return fmt.Sprintf("  %s: {type: mcp, url: %q}\n", name, url) }

// wantAnswerTaken calls "ask" as a 2025 client, and lets something happen before it answers.
func wantAnswerTaken(t *testing.T, s *harness.Server, path string, meanwhile func()) {
	t.Helper()
	session := s.Connect(harness.Client{Revision: harness.Revision2025, Path: path, Options: &mcp.ClientOptions{
		ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			meanwhile()
			return &mcp.ElicitResult{Action: "decline"}, nil
		},
	}})
	if got := harness.Text(harness.Call(t, session, "ask", nil)); got != "decline" {
		t.Errorf("got %q", got)
	}
}

func mustReload(t *testing.T, s *harness.Server, config string) {
	t.Helper()
	if s.WriteConfig(config); !s.Reload() {
		t.Error("the reload was refused")
	}
}

func TestQuestionCanBeAnsweredDuringTheDrain(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Config: askingApp(t)})
	wantAnswerTaken(t, s, "/mcp", func() {
		s.Signal(syscall.SIGTERM)
		s.WaitLog("draining")
	})
	if code := s.Wait(); code != 0 {
		t.Errorf("exited with %d", code)
	}
}

func TestQuestionCanBeAnsweredAfterAReload(t *testing.T) {
	t.Parallel()
	asking, other := askingApp(t), entry("other", newApp(t).URL)
	for name, c := range map[string]struct{ path, before, after string }{
		"a second upstream comes":  {"/mcp", asking, asking + other},
		"the second upstream goes": {"/mcp", asking + other, asking},
		"its upstream goes":        {"/mcp/app", asking + other, "upstreams:\n" + other},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := harness.Start(t, harness.Options{Config: c.before})
			wantAnswerTaken(t, s, c.path, func() { mustReload(t, s, c.after) })
		})
	}
}

// plainSession is a 2025 client that shows its HTTP.
type plainSession struct {
	*harness.Server
	headers []string
}

func openPlainSession(s *harness.Server) plainSession {
	greeted := s.Post("/mcp", `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"`+harness.Revision2025+
		`","capabilities":{},"clientInfo":{"name":"plain","version":"1"}}}`)
	session := plainSession{s, []string{"Mcp-Protocol-Version: " + harness.Revision2025, "Mcp-Session-Id: " + greeted.Header.Get("Mcp-Session-Id")}}
	session.post(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	return session
}

func (s plainSession) post(body string, headers ...string) harness.Response {
	return s.Post("/mcp", body, append(headers, s.headers...)...)
}

// listen opens the event stream. The function returned waits for its end, which must be clean.
func (s plainSession) listen(t *testing.T) (events func() string) {
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, s.URL+"/mcp", nil)
	for _, header := range append(s.headers, bearer(harness.Password), "Accept: text/event-stream") {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	response, err := s.HTTP.Do(request) //nolint:bodyclose // the function returned closes it
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatal(response, err)
	}
	return func() string {
		defer cancel()
		defer response.Body.Close()
		all, err := io.ReadAll(response.Body)
		if err != nil {
			t.Errorf("the stream ended with: %v", err)
		}
		return string(all)
	}
}

func plainCall(tool string) string {
	return `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"` + tool + `"}}`
}

// start returns once the app has the call.
func (s plainSession) start(t *testing.T, slow *slowCall) {
	go func() {
		defer close(slow.answer)
		slow.answer <- s.post(plainCall("slow")).Body
	}()
	slow.awaitArrival(t)
}

func TestAReloadLeavesAnOldSessionOnlyItsCalls(t *testing.T) {
	t.Parallel()
	app, next := newApp(t), newApp(t)
	slow := addSlowTool(t, app)
	s := harness.Start(t, harness.Options{Config: app.Config()})
	session := openPlainSession(s)
	session.start(t, slow)
	mustReload(t, s, "upstreams:\n"+entry("next", next.URL))

	wantStatus(t, session.post(plainCall("write")), http.StatusNotFound, "session has ended")
	const cancellation = `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`
	wantStatus(t, session.post(cancellation, bearer(s.Token("another"))), http.StatusNotFound, "session has ended")
	wantStatus(t, s.Post("/mcp/app", cancellation, session.headers...), http.StatusNotFound, "session has ended")
	wantStatus(t, session.post(cancellation), http.StatusAccepted, "")
	<-slow.answer
	wantSlowOutcome(t, s, "unknown") // as for any write that is cancelled in the app
	wantCalls(t, next)
	wantStatus(t, openPlainSession(s).post(plainCall("write")), http.StatusOK, "result")
	wantCalls(t, next, "write")
}

func TestAReplacedUpstreamsStreamIsSilentAndEndsWithTheLastCall(t *testing.T) {
	t.Parallel()
	old := newApp(t)
	slow := addSlowTool(t, old)
	s := harness.Start(t, harness.Options{Config: old.Config()})
	session := openPlainSession(s)
	events := session.listen(t)
	notice := func(text string) {
		for client := range old.Sessions() {
			_ = client.NotifyProgress(t.Context(), &mcp.ProgressNotificationParams{ProgressToken: 1, Message: text}) // not every session listens
		}
		time.Sleep(time.Second)
	}
	session.start(t, slow)
	notice("before")
	mustReload(t, s, newApp(t).Config())
	notice("after")
	slow.letGo()
	if answer := <-slow.answer; !strings.Contains(answer, "finished") {
		t.Errorf("the call got %s", answer)
	}
	if got := events(); !strings.Contains(got, "before") || strings.Contains(got, "after") {
		t.Errorf("the stream had: %s", got)
	}
}

func TestAStreamEndsCleanlyAtExit(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Config: newApp(t).Config()})
	events := openPlainSession(s).listen(t)
	s.Stop()
	events()
}
