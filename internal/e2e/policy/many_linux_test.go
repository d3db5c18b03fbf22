package policy_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

// processorTime is what a server's threads have used, which other load on the machine changes little.
func processorTime(b *testing.B, s *harness.Server) (total time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", s.Pid()))
	for _, thread := range threads {
		var used time.Duration
		text, _ := os.ReadFile(thread)
		_, _ = fmt.Sscan(string(text), &used) // one that has just ended counts for nothing
		total += used
	}
	if total == 0 {
		b.Skip("the kernel keeps no schedstat")
	}
	return total
}

// BenchmarkManyRules reports a server's processor time with 500 entries, as a multiple of that with none. Each
// round starts both anew before an app with 515 tools, lists them, calls 200 once, and then calls those again.
func BenchmarkManyRules(b *testing.B) {
	app := harness.NewApp(b)
	for i := range 514 {
		app.Tool(fmt.Sprint("tool_", i), nil, func(context.Context, json.RawMessage) string { return "done" })
	}
	for _, c := range []struct{ name, list, entry string }{
		{"tools, for one caller each", "tools", `{callers: ["token:NUMBER"], deny: [tool_NUMBER]}`},
		{"tools, that deny other tools", "tools", `{deny: ["other_NUMBER_*"]}`},
		{"tools, that each deny a listed one", "tools", `{deny: [tool_NUMBER]}`},
		{"caps, for one caller each", "caps", `{name: capNUMBER, callers: ["token:NUMBER"], tools: ["*"], max: 1000}`},
		{"caps, on other tools", "caps", `{name: capNUMBER, tools: [other_NUMBER], max: 1000, weight: {sum: n}}`},
		{"caps, that each count a called one", "caps", `{name: capNUMBER, tools: [tool_NUMBER], max: 1000}`},
		{"holds, for one caller each", "holds", `{callers: ["token:NUMBER"], tools: [tool_NUMBER]}`},
		{"holds, on other tools", "holds", `{tools: ["other_NUMBER_*"]}`},
	} {
		b.Run(c.name, func(b *testing.B) {
			settings := "policy:\n  settings:\n    " + c.list + ":\n"
			for i := range 500 {
				settings += "      - " + strings.ReplaceAll(c.entry, "NUMBER", fmt.Sprint(i)) + "\n"
			}
			var none, many [4]time.Duration
			for b.Loop() {
				measure(b, app.Config(), &none)
				measure(b, app.Config()+settings, &many)
			}
			b.ReportMetric(0, "ns/op")
			for i, step := range []string{"first-list", "first-calls", "later-calls"} {
				b.ReportMetric(float64(many[i])/float64(none[i]), "x-"+step)
			}
			b.ReportMetric(many[0].Seconds()*1000/float64(b.N), "ms-first-list")
			b.ReportMetric((many[3]-none[3]).Seconds()*1000/float64(b.N), "ms-more-at-start")
		})
	}
}

func measure(b *testing.B, config string, used *[4]time.Duration) {
	s := harness.Start(b, harness.Options{Config: config})
	defer s.Stop()
	s.WaitLog("upstream is ready")
	session := s.Connect(harness.Client{Token: s.Token("7")})
	defer session.Close()
	callEach := func() {
		for i := range 200 {
			_, _ = session.CallTool(b.Context(), &mcp.CallToolParams{Name: fmt.Sprint("tool_", 100+i), Arguments: map[string]int{"n": i}}) // it may be denied
		}
	}
	for before := time.Duration(0); processorTime(b, s)-before > 100*time.Millisecond; time.Sleep(2500 * time.Millisecond) {
		before = processorTime(b, s) // until the server has also checked the entries against the app's tools
	}
	used[3] += processorTime(b, s)
	for i, step := range []func(){func() { harness.Tools(b, session) }, callEach, callEach} {
		before := processorTime(b, s)
		step()
		used[i] += processorTime(b, s) - before
	}
}
