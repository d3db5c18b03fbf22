package proxy_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/postern-mcp/postern/internal/wire"
)

func (s *server) listStatus() string { return fmt.Sprintln(s.ListStatus(s.t.Context())) }

func TestAnIncompleteListIsInTheLogAndTheStatus(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		up, down := namedApp("up", "u_"), namedApp("down", "d_")
		down.handle("tools/list", func(c *appCall) { c.fail(-32000, "out of order") })
		s := start(t, setup{}, up, down)
		client := s.connect(wire.Modern)
		for range 3 {
			equal(t, "the tools", client.tools(), "u_read u_write")
		}
		equal(t, "warnings", strings.Count(s.logText(), `a list is incomplete: an upstream is missing from it" list=tools upstream=down caller=token:main`), 1)
		contains(t, s.listStatus(), "the tools of down were missing for token:main")

		down.answer("tools/list", plainTools)
		time.Sleep(time.Minute)
		s.connect(wire.Modern, bearer("other")).tools()
		contains(t, s.listStatus(), "incomplete: ")
		equal(t, "the tools", client.tools(), "d_read d_write u_read u_write")
		contains(t, s.listStatus(), "none is known")
	})
}

func TestAListIsIncompleteIfPolicyFailsButNotIfItRefuses(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		with := withRego("package postern.list\nhide if { input.upstream.name == `broken`; to_number(input.tool.name) > 1 }")
		with.settings = `{"access": [{"upstreams": ["closed"], "callers": ["token:hr"]}]}`
		up := namedApp("up", "u_")
		up.handle("prompts/list", func(c *appCall) { c.fail(wire.CodeInvalidRequest, "no prompts here") })
		s := start(t, with, up, namedApp("closed", "c_"), namedApp("broken", "b_"))
		client := s.connect(wire.Modern)
		equal(t, "the tools", client.tools(), "u_read u_write")
		client.ask("prompts/list", `{}`)
		contains(t, s.listStatus(), "the tools of broken were missing")
		equal(t, "gaps", strings.Count(s.listStatus(), "were missing"), 1)
		time.Sleep(time.Hour)
		contains(t, s.listStatus(), "none is known")
	})
}
