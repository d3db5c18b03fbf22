package faults

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/postern-mcp/postern/internal/approval"
	"github.com/postern-mcp/postern/internal/e2e/harness"
)

const (
	kills  = 20
	budget = 12

	crashRules = `package postern.request

limit contains {"rule": "budget", "key": input.action.arguments.budget, "max": 12, "per": "24h"} if input.action.name == "spend"

hold contains {"rule": "four-eyes", "message": "Wait."} if input.action.name == "wipe"
`
)

// write is the arguments of each tool.
type write struct {
	ID     string `json:"id"`
	Budget string `json:"budget,omitempty"`
	Stall  bool   `json:"stall,omitempty"` // the app does not answer
}

// books is what the app has done.
type books struct {
	mu    sync.Mutex
	runs  map[string]int // by id
	spent map[string]int // by budget
}

func (b *books) note(ctx context.Context, arguments json.RawMessage) string {
	var w write
	_ = json.Unmarshal(arguments, &w) // the test wrote them
	b.mu.Lock()
	b.runs[w.ID]++
	b.spent[w.Budget]++
	b.mu.Unlock()
	if w.Stall {
		<-ctx.Done()
	}
	return "written"
}

func (b *books) read(table map[string]int, key string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return table[key]
}

type crashes struct {
	*harness.Server
	t      *testing.T
	books  books
	serial atomic.Int64
}

func (c *crashes) call(tool string, w write) string {
	if w.ID == "" {
		w.ID = fmt.Sprint(tool, c.serial.Add(1))
	}
	arguments, _ := json.Marshal(w)
	_, body := send(c.HTTP, callRequest(c.t.Context(), c.URL+"/mcp", harness.Password, tool, string(arguments)))
	return body
}

// Every other hold is still running when the server dies. These come first, so
// that the later rounds see their leases lapse.
func holdOf(round int) write {
	return write{ID: fmt.Sprint("hold", round), Stall: round < kills/2 && round%2 == 0}
}

var approvalID = regexp.MustCompile(`"approval_id":"(\w+)"`)

// round kills the server in the midst of writes, of a budget and of a hold's release.
func (c *crashes) round(n int) {
	var load sync.WaitGroup
	defer load.Wait()
	defer c.Kill()
	repeat := func(tool string, w write) {
		load.Go(func() {
			for strings.Contains(c.call(tool, w), `"written"`) && c.Running() {
				continue
			}
		})
	}
	repeat("write", write{})
	if n > 0 {
		c.exhaust(n - 1)
		c.call("wipe", holdOf(n-1)) // as its client would, to collect the result
	}

	hold, own := holdOf(n), fmt.Sprint("budget", n)
	answer := c.call("wipe", hold)
	id := approvalID.FindStringSubmatch(answer)
	if id == nil {
		c.t.Fatalf("the call was not held: %s", answer)
	}
	c.MustRun("approvals", "approve", id[1])
	if hold.Stall || n%4 == 1 {
		harness.Eventually(c.t, "the hold to run", func() bool { return c.books.read(c.books.runs, hold.ID) > 0 })
	}
	for range 3 {
		repeat("write", write{})
		repeat("spend", write{Budget: own})
	}
	repeat("spend", write{Budget: own, Stall: true})
	harness.Eventually(c.t, "the budget to be in use", func() bool { return c.books.read(c.books.spent, own) > n%3 })
}

// exhaust spends what a crash has left of a round's budget.
func (c *crashes) exhaust(round int) {
	for range budget + 1 {
		if strings.Contains(c.call("spend", write{Budget: fmt.Sprint("budget", round)}), `"rule":"budget"`) {
			return
		}
	}
	c.t.Errorf("the budget of round %d never ran out", round)
}

func TestKilledUnderLoad(t *testing.T) {
	app := harness.NewApp(t)
	c := &crashes{t: t, books: books{runs: map[string]int{}, spent: map[string]int{}}}
	for _, tool := range []string{"write", "spend", "wipe"} {
		app.Tool(tool, nil, c.books.note)
	}
	c.Server = harness.Start(t, harness.Options{
		Config: app.Config() + "approvals: {wait: 0s}", Files: map[string]string{"policy/rules.rego": crashRules},
	})
	for n := range kills {
		c.round(n)
		c.Start()
	}
	c.exhaust(kills - 1)

	t.Parallel() // the last leases lapse while other tests run
	var holds []approval.HeldCall
	harness.Eventually(t, "every hold to end", func() bool {
		if err := json.Unmarshal([]byte(c.MustRun("approvals", "list", "--recent", "--json")), &holds); err != nil {
			t.Fatal(err)
		}
		return len(holds) >= kills && holds[0].State.Ended()
	})
	for n := range kills {
		c.call("wipe", holdOf(n))
	}
	c.Stop()
	c.MustRun("audit", "verify")
	c.check(holds)
}

func (c *crashes) check(holds []approval.HeldCall) {
	c.books.mu.Lock()
	defer c.books.mu.Unlock()
	started, ended := c.audited()
	cutOff := 0
	for id, runs := range c.books.runs {
		if runs != 1 || !started[id] {
			c.t.Errorf("%s ran %d times; it has a start event: %v", id, runs, started[id])
		}
		if !ended[id] {
			cutOff++
		}
	}
	if c.t.Logf("the app saw %d writes, of which the crashes cut off %d", len(c.books.runs), cutOff); cutOff == 0 {
		c.t.Error("no crash came in the midst of a write")
	}
	maps.DeleteFunc(c.books.spent, func(name string, spent int) bool { return name == "" || spent <= budget })
	if len(c.books.spent) > 0 {
		c.t.Errorf("spent past the cap of %d: %v", budget, c.books.spent)
	}
	for _, hold := range holds {
		var w write
		_ = json.Unmarshal(hold.Arguments, &w) // the test wrote them
		if done := hold.State == approval.Done && c.books.runs[w.ID] == 1 && !w.Stall; !done && hold.State != approval.Unknown {
			c.t.Errorf("%s is %s, and ran %d times: %s", w.ID, hold.State, c.books.runs[w.ID], hold.Reason)
		}
	}
}

// audited reads the ids of writes from every audit file.
func (c *crashes) audited() (started, ended map[string]bool) {
	ids := map[string]map[string]bool{"start": {}, "call": {}}
	files, _ := filepath.Glob(filepath.Join(c.DataDir, "audit", "*.jsonl"))
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			c.t.Fatal(err)
		}
		for line := range bytes.Lines(text) {
			var event struct {
				Event     string
				Arguments write
			}
			if json.Unmarshal(line, &event) == nil && ids[event.Event] != nil {
				ids[event.Event][event.Arguments.ID] = true
			}
		}
	}
	return ids["start"], ids["call"]
}
