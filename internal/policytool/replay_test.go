package policytool

import (
	"bufio"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/postern-mcp/postern/policy"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// version is rules in postern.request, and settings.
type version struct{ rules, settings string }

func (v version) load(t testing.TB) *policy.Set {
	file := filepath.Join(t.TempDir(), "own.rego")
	must(t, os.WriteFile(file, []byte("package postern.request\n"+v.rules), 0o600))
	engine, err := policy.Load(policy.Options{Paths: []string{file}, Settings: []byte(v.settings), Location: time.UTC})
	must(t, err)
	return engine.Current()
}

// line is the record of an allowed write at noon, with some fields changed.
func line(t testing.TB, revision, changes string) []byte {
	var fields, changed map[string]json.RawMessage
	must(t, json.Unmarshal([]byte(`{"event":"call","time":"2026-01-05T12:00:00Z","call_id":"c","upstream":"app","method":"tools/call",
		"tool":"t","action":"t","risk":"write","caller":"token:a","scopes":["mcp:write"],"outcome":"ok","rules":[],"arguments":{},
		"policy":"`+revision+`"}`), &fields))
	must(t, json.Unmarshal([]byte("{"+changes+"}"), &changed))
	maps.Copy(fields, changed)
	text, err := json.Marshal(fields)
	must(t, err)
	return text
}

const (
	denyIf  = `deny contains {"rule": "r", "message": ""} if `
	holdIf  = `hold contains {"rule": "h", "message": ""} if `
	denied  = `"outcome":"denied","rules":["r"]`
	overTen = denyIf + `input.action.arguments.n > 10`
	byEmail = denyIf + `input.caller.email == "a@example.com"`
	euros   = `limit contains {"rule": "r", "key": input.caller.id, "max": 0.3, "per": "1h", "cost": input.action.arguments.n}`
)

func TestReplay(t *testing.T) {
	long := `"` + strings.Repeat("é", 500) + `"`
	type step struct{ record, want string }
	for name, c := range map[string]struct {
		live, changed version
		steps         []step
	}{
		"a new rule that reads an argument": {changed: version{rules: overTen}, steps: []step{
			{`"arguments":{"n":11}`, "refused r"},
			{`"arguments":{"n":10}`, "unchanged"},
			{`"arguments":{"n":11,"key":"[postern:redacted]"}`, "refused r"},
			{`"arguments":{"n":1,"text":` + long + `},"arguments_cut":true`, "unchanged"},
			{`"arguments":{"n":"[postern:redacted]"}`, "inconclusive r action.arguments.n"},
			{`"arguments":{"n":` + long + `},"arguments_cut":true`, "inconclusive r action.arguments.n"},
			{`"arguments":{"n":[1]},"arguments_cut":true`, "inconclusive r action.arguments.n"},
			{`"arguments":null`, "inconclusive r action.arguments.n"},
			{`"arguments":{"n":11},"outcome":"denied","rules":["sampling"],"admitted":true`, "refused r"},
			{`"arguments":{"n":11},"outcome":"denied","rules":["schema"]`, ""},
			{`"arguments":{"n":11},"event":"start"`, ""},
			{`"event":"other","rules":7`, ""},
			{`"rules":7`, "inconclusive a readable record"},
		}},
		"a removed rule": {live: version{rules: overTen}, steps: []step{
			{`"arguments":{"n":11},` + denied, "allowed r"},
			{`"scopes":["mcp:read"],"outcome":"denied","rules":["r","scope"]`, "unchanged"},
		}},
		"a new rule that reads what no record has": {changed: version{rules: denyIf + `{ input.tool.name == "u"; input.caller.email == "" }`}, steps: []step{
			{``, "unchanged"},
			{`"tool":"u","action":"u"`, "inconclusive r caller.email"},
		}},
		"an unchanged rule that does": {live: version{rules: byEmail}, changed: version{rules: byEmail + "\n" + holdIf + `"a" in input.caller.groups`}, steps: []step{
			{``, "unchanged"},
			{denied, "unchanged"},
			{`"groups":["a"]`, "held h"},
			{`"groups":["a"],"outcome":"held","rules":["h"]`, "unchanged"},
			{`"groups":["a"],"approval_id":"1"`, "unchanged"},
			{`"scopes":null`, "inconclusive h caller.groups"},
		}},
		"a rule about inbox replies": {changed: version{rules: denyIf + `input.reply.confidence == 0.5`}, steps: []step{
			{``, "unchanged"},
			{`"reply_to":"chats"`, "inconclusive r reply.confidence"},
			{`"approval_id":"1","outcome":"denied","rules":["approval"]`, ""},
		}},
		"an edit made in place": {live: version{rules: byEmail}, changed: version{rules: byEmail}, steps: []step{
			{``, "unchanged"},
			{`"policy":"older"`, "inconclusive r caller.email"},
		}},
		"a rule that fails": {changed: version{rules: euros}, steps: []step{{``, "refused policy-error"}}},
		"a new limit": {changed: version{rules: euros}, steps: []step{
			{`"arguments":{"n":0.1}`, "unchanged"},
			{`"arguments":{"n":0.2},"time":"2026-01-05T12:30:00Z"`, "unchanged"},
			{`"arguments":{"n":0.1},"time":"2026-01-05T12:59:59Z"`, "refused r"},
			{`"arguments":{"n":0.1},"time":"2026-01-05T12:59:59Z","caller":"token:b"`, "unchanged"},
			{`"arguments":{"n":0.1},"time":"2026-01-05T13:00:00Z"`, "unchanged"},
		}},
		"an unchanged limit": {live: version{rules: euros}, changed: version{rules: euros, settings: `{"sampling":true}`}, steps: []step{
			{`"arguments":{"n":0.1},` + denied, "unchanged"},
		}},
		"a mark that was cleared": {changed: version{rules: `mark contains {"name": "m", "for": "1h"}` + "\n" + holdIf + `"m" in input.caller.marks`}, steps: []step{
			{``, "unchanged"},
			{`"event":"marks_cleared","marks":["m"]`, ""},
			{``, "unchanged"},
			{``, "held h"},
		}},
		"a mark and a time": {changed: version{rules: `mark contains {"name": "m", "for": "1h"} if input.time.minute_of_day == 720` + "\n" + holdIf + `"m" in input.caller.marks`}, steps: []step{
			{``, "unchanged"},
			{`"time":"2026-01-05T12:59:00Z"`, "held h"},
			{`"time":"2026-01-05T13:01:00Z"`, "unchanged"},
		}},
		"a hidden tool":    {changed: version{settings: `{"tools":[{"deny":["t"]}]}`}, steps: []step{{``, "refused hidden"}}},
		"no default allow": {changed: version{settings: `{"default_allow":false}`}, steps: []step{{``, "refused not-allowed"}}},
		"a risk newly set": {changed: version{settings: `{"risk":[{"tools":["t"],"risk":"write"}]}`}, steps: []step{
			{`"risk":"read","scopes":["mcp:read"]`, "refused scope"},
		}},
		"a risk no longer set": {live: version{settings: `{"risk":[{"tools":["t"],"risk":"read"}]}`}, steps: []step{
			{`"risk":"read","scopes":["mcp:read"]`, "inconclusive"},
			{`"risk":"read","scopes":["mcp:read"],"tool":"u","action":"u"`, "unchanged"},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			live := c.live.load(t)
			replay, err := NewReplay(t.Context(), live, c.changed.load(t), nil)
			must(t, err)
			for _, step := range c.steps {
				replay.Report = Report{Counts: map[Verdict]int{}}
				must(t, replay.add(t.Context(), line(t, live.Revision(), step.record)))
				got := when(replay.Report.Counts[Unchanged] > 0, "unchanged")
				for _, change := range replay.Report.Changes {
					got = strings.Join(strings.Fields(fmt.Sprint(change.Verdict, " ", change.Rule, " ", change.Lacks)), " ")
				}
				if !strings.HasPrefix(got, step.want) || (got == "") != (step.want == "") {
					t.Errorf("%.120s: got %q, want %q", step.record, got, step.want)
				}
			}
		})
	}
}

func TestReportOfASavedFileIsInertAndBounded(t *testing.T) {
	t.Parallel()
	var log strings.Builder
	log.WriteString("\ufeff")
	for i := range maxChanges + 5 {
		fmt.Fprintf(&log, `{"event":"call","method":"tools/call","tool":"\u001b[2J\t","caller":"token:%d","outcome":"ok"}`+"\r\n\r\n", i)
	}
	file := filepath.Join(t.TempDir(), "audit.jsonl")
	must(t, os.WriteFile(file, []byte(log.String()), 0o600))
	replay, err := NewReplay(t.Context(), version{}.load(t), version{rules: denyIf + "true"}.load(t), nil)
	must(t, err)
	must(t, replay.Read(t.Context(), file))

	var text strings.Builder
	must(t, replay.Report.Write(&text))
	if r := replay.Report; r.Counts[Refused] != maxChanges+5 || len(r.Changes) != maxChanges+1 || r.Changes[maxChanges].Calls != 5 {
		t.Errorf("%v in %d rows", r.Counts, len(r.Changes))
	}
	if !strings.Contains(text.String(), `\u001b[2J\u0009`) || strings.Count(text.String(), "\n") > 2*shownChanges {
		t.Error(text.String())
	}
}

// BenchmarkReplay replays a million records from a file, against a rule and a limit that read the arguments.
func BenchmarkReplay(b *testing.B) {
	const records = 1_000_000
	live, file := version{}.load(b), filepath.Join(b.TempDir(), "audit.jsonl")
	changed := version{rules: denyIf + `{ input.action.name == "tool0"; input.action.arguments.n > 900 }
		limit contains {"rule": "n", "key": input.caller.id, "max": 50000, "per": "24h", "cost": input.action.arguments.n} if input.action.name == "tool1"`,
		settings: `{"calls_per_minute": 600}`}.load(b)
	out, err := os.Create(file)
	must(b, err)
	w := bufio.NewWriter(out)
	for i := range records {
		fmt.Fprintf(w, `{"v":1,"seq":%d,"time":%q,"event":"call","prev":"%064x","call_id":"%020x","upstream":"app","method":"tools/call",`+
			`"tool":"tool%[5]d","action":"tool%[5]d","risk":"write","caller":"token:%d","scopes":["mcp:read","mcp:write"],"client_id":"","client_name":"",`+
			`"via":"token","address":"192.0.2.1","protocol":"2026-07-28","duration_ms":1.5,"outcome":"ok","rules":[],"policy":%q,"refs":{},`+
			`"arguments":{"n":%d,"text":"Refund the order that came late"}}`+"\n",
			i+1, time.Unix(1.8e9+int64(i), 0).UTC().Format(time.RFC3339), i, i, i%10, i%101, live.Revision(), i%997)
	}
	must(b, w.Flush())
	must(b, out.Close())

	for b.Loop() {
		replay, err := NewReplay(b.Context(), live, changed, nil)
		must(b, err)
		must(b, replay.Read(b.Context(), file))
		if r := replay.Report; r.Calls != records || r.Counts[Refused] == 0 || r.Counts[Inconclusive] > 0 {
			b.Fatal(r.Calls, r.Counts)
		}
	}
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64(memory.Sys)/1e6, "peak-MB") // all that the runtime has ever mapped
}
