package calls

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/postern-mcp/postern/internal/audit"
	"github.com/postern-mcp/postern/internal/store"
)

var midnight = time.Date(2026, 3, 10, 0, 0, 0, 0, time.UTC)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// writer lays out a log's files. A search does not verify the chain.
type writer struct {
	t    testing.TB
	dir  string
	text []byte
	seq  int
}

func (w *writer) add(after time.Duration, event string, fields any) {
	body, err := json.Marshal(fields)
	must(w.t, err)
	w.seq++
	w.text = fmt.Appendf(w.text, `{"v":1,"seq":%d,"time":%q,"event":%q,"prev":"%064d",%s`+"\n", w.seq, midnight.Add(after).Format("2006-01-02T15:04:05.000000Z"), event, 0, body[1:])
	if len(w.text) > 10<<20 {
		w.save(fmt.Sprintf("audit-%012d.jsonl", w.seq))
	}
}

func (w *writer) save(name string) {
	must(w.t, os.WriteFile(filepath.Join(w.dir, name), w.text, 0o600))
	w.text = w.text[:0]
}

func logOf(t testing.TB, fill func(*writer)) audit.Files {
	w := &writer{t: t, dir: t.TempDir()}
	fill(w)
	w.save("audit.jsonl")
	return audit.Files(w.dir)
}

// decoy has, in a call's arguments, what the filters look for in its fields.
const decoy = `{"a":1,"caller":"token:ci","email":"ann@example.com","outcome":"denied","rules":["size"],"count":99,"approval_id":"h1","state":"done","event":"approval"}`

func call(id, caller, tool, outcome string, rules ...string) *audit.CallRecord {
	return &audit.CallRecord{CallID: id, Upstream: "shop", Method: "tools/call", Tool: tool, Action: tool, Caller: caller, Outcome: outcome, Rules: rules, Arguments: []byte(decoy)}
}

func held(id, hold string) *audit.CallRecord {
	r := call(id, "token:agent", "pay", "held", "ask")
	r.ApprovalID = hold
	return r
}

func released(id, hold, outcome string) *audit.CallRecord {
	r := held(id, hold)
	r.Outcome, r.ApprovedBy = outcome, "admin"
	return r
}

func step(id, hold, state string) store.NoteFields {
	return store.NoteFields{CallID: id, ApprovalID: hold, State: state, Caller: "token:agent", By: "oidc:x#1", ByEmail: "bo@example.com"}
}

func sampleLog(t testing.TB) audit.Files {
	return logOf(t, func(w *writer) {
		const h = time.Hour
		w.add(-time.Microsecond, "call", call("early", "token:ci", "drop", "denied", "size"))
		w.add(0, "call", call("first", "token:ci", "drop", "denied", "size", "tools"))
		w.add(1*h, "call", call("nightly", "token:ci-nightly", "drop_all", "denied", "size-2"))
		w.add(2*h, "start", call("fine", "token:ci", "list", ""))
		w.add(2*h, "call", call("fine", "token:ci", "list", "ok"))
		person := call("person", "oidc:x#7", "list", "unknown")
		person.Email, person.Upstream = "Ann@Example.com", "mail"
		w.add(3*h, "call", person)
		sum := call("sum", "token:ci", "", "denied", "calls-per-minute")
		sum.Count, sum.Arguments = 40, nil
		w.add(4*h, "call", sum)

		w.add(5*h, "call", held("ran", "h2"))
		w.add(6*h, "call", released("ran", "h2", "ok"))
		approved := step("ran", "h2", "approved")
		approved.At = midnight.Add(6*h - time.Second)
		w.add(6*h, "approval", approved)
		w.add(6*h, "approval", step("ran", "h2", "done"))
		w.add(7*h, "call", held("refused", "h3"))
		w.add(8*h, "call", released("refused", "h3", "denied"))
		w.add(8*h, "approval", step("refused", "h3", "refused"))
		w.add(9*h, "call", held("revoked", "h4"))
		w.add(10*h, "approval", step("revoked", "h4", "refused"))
		w.add(11*h, "call", held("waits", "h5"))
		w.add(22*h, "call", held("rejected", "h1"))
		w.add(22*h, "approval", step("rejected", "h1", "pending"))
		w.add(23*h, "call", held("repeat", "h1"))
		w.add(24*h, "call", call("late", "token:ci", "drop", "denied", "size"))
		w.add(30*h, "approval", step("rejected", "h1", "rejected"))
	})
}

func TestAFilterFindsExactlyItsCalls(t *testing.T) {
	log, day := sampleLog(t), Span{midnight, midnight.AddDate(0, 0, 1)}
	for _, c := range []struct {
		filter      Filter
		ids, totals string
	}{
		{Filter{Caller: "token:ci", Outcome: "denied", Span: day}, "first sum", "41 calls: 41 denied."},
		{Filter{Caller: "token:ci"}, "early first fine sum late", "44 calls: 1 ok, 43 denied."},
		{Filter{Caller: "ci-nightly"}, "nightly", "1 call: 1 denied."},
		{Filter{Caller: "token:CI"}, "", "0 calls."},
		{Filter{Caller: "token:ci*", Tool: "DROP*", Span: day}, "first nightly", "2 calls: 2 denied."},
		{Filter{Caller: "ann@example.com"}, "person", "1 call: 1 unknown."},
		{Filter{Caller: "email:*"}, "person", "1 call: 1 unknown."},
		{Filter{Outcome: Failed, Upstream: "mail"}, "person", "1 call: 1 unknown."},
		{Filter{Tool: "drop"}, "early first late", "3 calls: 3 denied."},
		{Filter{Rule: "size", Span: day}, "first", "1 call: 1 denied."},
		{Filter{CallID: "RAN"}, "ran ran", "2 calls: 1 ok, 1 held."},
		{Filter{Tool: "pay", Outcome: "denied", Span: day}, "refused revoked rejected", "3 calls: 3 denied."},
		{Filter{Outcome: "held"}, "ran refused revoked waits rejected repeat", "6 calls: 2 denied, 4 held."},
	} {
		var ids []string
		totals, err := Find(t.Context(), log, c.filter, func(call Call) bool {
			ids = append(ids, Parse(call.Line).CallID)
			return true
		})
		must(t, err)
		if slices.Reverse(ids); strings.Join(ids, " ") != c.ids || totals.Sentence("") != c.totals {
			t.Errorf("%+v\n got %v %s\nwant [%s] %s", c.filter, ids, totals.Sentence(""), c.ids, c.totals)
		}
	}
}

func TestAStoryGoesOnToHowTheCallEnded(t *testing.T) {
	log := sampleLog(t)
	for _, c := range []struct {
		id   string
		near time.Time
		want string
	}{
		{"rejected", midnight.Add(22 * time.Hour), "held pending rejected"},
		{"ran", midnight.Add(5 * time.Hour), "held approved ok done"},
		{"ran", time.Time{}, "held approved ok done"},
		{"repeat", time.Time{}, "pending held rejected"},
		{"fine", time.Time{}, " ok"},
		{"token:ci", time.Time{}, ""},
	} {
		story, err := Story(t.Context(), log, c.id, c.near)
		must(t, err)
		var steps []string
		for _, r := range story {
			steps = append(steps, r.Outcome+r.State)
		}
		if got := strings.Join(steps, " "); got != c.want {
			t.Errorf("%s: %q, want %q", c.id, got, c.want)
		}
	}
}

func TestAnExportSaysHowAHoldEnded(t *testing.T) {
	log, f := sampleLog(t), Filter{Outcome: "denied", Span: Span{midnight.Add(4 * time.Hour), midnight.Add(23 * time.Hour)}}
	var lines, table bytes.Buffer
	totals, err := Export(t.Context(), log, f, JSON, 1, &lines)
	must(t, err)
	var got map[string]any
	if must(t, json.Unmarshal(lines.Bytes(), &got)); totals.Calls != 43 || got["call_id"] != "rejected" || got["hold"] != "rejected" || got["decided_by"] != "bo@example.com" {
		t.Errorf("%d calls, and %s", totals.Calls, &lines)
	}
	_, err = Export(t.Context(), log, f, CSV, 0, &table)
	must(t, err)
	rows, err := csv.NewReader(&table).ReadAll()
	must(t, err)
	cell := func(row int, column string) string { return rows[row][slices.Index(rows[0], column)] }
	if len(rows) != 5 || cell(1, "hold") != "rejected" || cell(1, "arguments") != decoy || cell(1, "count") != "1" || cell(4, "count") != "40" {
		t.Errorf("the table is %q", rows)
	}
}

func TestNoCellCanBecomeAFormula(t *testing.T) {
	texts := []string{"=1+1", "+1", "-1", "@SUM(1)", " =1", "\t=1", "\r=1", "a\n=1", "＝1", "\u00a0=1", `"=1`, "a;=1", `a;"=1`, "a; -1", "a,=1", `a",=1`}
	log := logOf(t, func(w *writer) {
		for _, text := range texts {
			r := call("id", text, text, "denied", text)
			r.ClientName, r.Reason, r.Groups = text, text, []string{text}
			r.Arguments, _ = json.Marshal(map[string]string{text: text})
			w.add(0, "call", r)
		}
	})
	var table bytes.Buffer
	_, err := Export(t.Context(), log, Filter{}, CSV, 0, &table)
	must(t, err)
	rows, err := csv.NewReader(bytes.NewReader(table.Bytes())).ReadAll()
	if must(t, err); len(rows) != len(texts)+1 {
		t.Fatalf("there are %d rows", len(rows))
	}
	splitElsewhere := strings.FieldsFunc(table.String(), func(r rune) bool { return strings.ContainsRune(";\t\r\n", r) })
	for _, cell := range slices.Concat(append(rows, splitElsewhere)...) {
		if strings.IndexAny(strings.TrimLeft(cell, " \u00a0\""), "=+-@＝") == 0 {
			t.Errorf("a spreadsheet would calculate %q", cell)
		}
	}
}

func TestADamagedLineIsReported(t *testing.T) {
	log := logOf(t, func(w *writer) {
		w.add(0, "call", call("cut", "token:ci", "drop", "ok"))
		w.text = append(w.text[:len(w.text)-20], '\n')
		w.add(0, "call", call("whole", "token:ci", "drop", "ok"))
	})
	totals, err := Find(t.Context(), log, Filter{}, func(Call) bool { return true })
	if must(t, err); totals.Calls != 1 || totals.Damaged != 1 {
		t.Errorf("%+v", totals)
	}
}

func TestSpans(t *testing.T) {
	zone, err := time.LoadLocation("America/Santiago") // its clocks skip the midnight of 6 September 2026
	must(t, err)
	now := time.Date(2026, 9, 7, 0, 30, 0, 0, zone)
	for _, c := range [][3]string{
		{"", "", ""},
		{"Yesterday", "yesterday", "on 6 Sep 2026 (-03)"},
		{"2026-09-05", "2026-09-05", "on 5 Sep 2026 (-04)"},
		{"2026-01-01", "today", "from 1 Jan 2026 to 7 Sep 2026 (-03)"},
		{"", "2026-01-31 09:00", "until 31 Jan 2026, 09:00:00 (-03)"},
		{"2026-01-31T09:00:00Z", "", "since 31 Jan 2026, 06:00:00 (-03)"},
		{"90m", "", "since 6 Sep 2026, 23:00:00 (-03)"},
		{"7d", "", "since 30 Aug 2026, 23:30:00 (-04)"},
		{"today", "yesterday", "since must be earlier"},
		{"31.1.2026", "", "since must be a day"},
		{"", "2026-02-30", "until must be a day"},
		{"-1h", "", "since must be a day"},
	} {
		span, err := ParseSpan(c[0], c[1], now)
		if got := span.Words(zone); err == nil && got != c[2] || err != nil && !strings.HasPrefix(err.Error(), c[2]) {
			t.Errorf("%q: %s, %v", c, got, err)
		}
	}
}

func FuzzLine(f *testing.F) {
	f.Add([]byte(`{"event":"call","caller":"a\"b","rules":["x"],"count":3,"arguments":` + decoy + `}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		var fields map[string]any
		l := new(lineReader).read(bytes.Clone(text))
		if l != nil {
			Filter{Rule: "x"}.selector().fits(l)
		}
		if json.Unmarshal(text, &fields) == nil && fields != nil && l == nil {
			t.Errorf("%q was not read", text)
		}
	})
}

// BenchmarkAMillionCalls has all its calls, by 50 callers, on the day that is asked about.
func BenchmarkAMillionCalls(b *testing.B) {
	const total = 1_000_000
	log := logOf(b, func(w *writer) {
		for i := range total {
			r := call(fmt.Sprintf("%016x", i), fmt.Sprint("token:caller-", i%50), fmt.Sprint("tool_", i%31), "ok")
			r.Email, r.Arguments = fmt.Sprintf("person-%d@example.com", i%50), []byte(`{"text":"`+strings.Repeat("Some text ", 10)+`"}`)
			if i%7 == 0 {
				r.Outcome, r.Rules = "denied", []string{"tools"}
			}
			w.add(24*time.Hour/total*time.Duration(i), "call", r)
		}
	})
	day := Span{midnight, midnight.AddDate(0, 0, 1)}
	for _, c := range []struct {
		name   string
		filter Filter
		want   int
	}{
		{"one caller's refusals", Filter{Caller: "token:caller-1", Outcome: "denied", Span: day}, 2857},
		{"one address", Filter{Caller: "person-1@example.com", Span: day}, total / 50},
		{"all", Filter{Span: day}, total},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				if totals, err := Export(b.Context(), log, c.filter, JSON, 50, io.Discard); err != nil || totals.Calls != c.want {
					b.Fatal(totals, err)
				}
			}
		})
	}
}
