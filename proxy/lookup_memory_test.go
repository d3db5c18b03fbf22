package proxy_test

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/postern-mcp/postern/internal/budget"
	"github.com/postern-mcp/postern/internal/wire"
)

const lookUpFirst = `package postern.request
	lookup["board"] := {"tool": "read", "arguments": {}} if input.action.name == "write"`

// slowAfterLargeLookUps answers each look-up through the budget, as a transport does, and takes a minute over each call.
func slowAfterLargeLookUps(size int) *app {
	app, fact := newApp(), textResult(strings.Repeat("a", size))
	app.handle("tools/call", func(c *appCall) {
		if c.params.String("name") == "write" {
			time.Sleep(time.Minute)
			c.result(textResult("done"))
		} else if _, c.err = budget.ReadAnswer(c.ctx, strings.NewReader(fact), int64(len(fact)), 16<<20); c.err == nil {
			c.result(fact)
		}
	})
	return app
}

func TestLookUpsOfSlowCallsDoNotHoldUpAnswers(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s := start(t, setup{rego: []string{lookUpFirst}, memory: 16 << 20}, slowAfterLargeLookUps(140_000))
		client := s.connect(wire.Modern)
		var calls sync.WaitGroup
		for range 8 {
			calls.Go(func() { equal(t, "the answer", client.call("write", `{}`).text(), "done") })
			time.Sleep(time.Second)
		}
		calls.Wait()
		equal(t, "bytes still charged", s.MemoryUsed(), 0)
	})
}

func TestLookUpsCountAsPartOfTheirRequest(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		app := slowAfterLargeLookUps(1_200_000)
		s := start(t, setup{rego: []string{lookUpFirst}, memory: 16 << 20}, app)
		client := s.connect(wire.Modern)
		var calls sync.WaitGroup
		for range 2 {
			calls.Go(func() { equal(t, "the answer", client.call("write", `{}`).text(), "done") })
			time.Sleep(time.Second)
		}
		equal(t, "one too many", client.call("write", `{}`).rule(), "lookup")
		equal(t, "three look-ups and two calls at the app", len(app.calls("tools/call")), 5)
		calls.Wait()
		equal(t, "once there is room", client.call("write", `{}`).text(), "done")
	})
}
