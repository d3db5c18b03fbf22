package console

import (
	"slices"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/audit"
	"github.com/postern-mcp/postern/internal/people"
	"github.com/postern-mcp/postern/internal/store"
)

const (
	flowsPath  = home + "/flows"
	flowRule   = "flow" // as rego/request/flows.rego names it
	marksShown = 100
	flowsShown = 20
	flowsSpan  = 7 * 24 * time.Hour
)

var flowsView = mustView("flows.html", "marks.html", "calls.html")

func (c *Console) addFlows() {
	c.addSection(section{Title: "Flows", Path: flowsPath, Icon: "M3 6h3c4 0 3 6 7 6h8M3 18h3c4 0 3-6 7-6M17 8l4 4-4 4"})
	c.handle("GET "+flowsPath, (*visit).flows)
	c.handle("POST "+flowsPath+"/clear", (*visit).clearMarks)
}

type markedCaller struct {
	ID    string
	Marks []store.CallerMark
}

func (v *visit) flows() error {
	data := struct {
		Search      string
		Calls       []record
		Callers     []markedCaller
		MoreCallers bool
	}{Search: v.query("caller")}
	callers, err := people.CallerIDs(v.ctx, v.Store, data.Search)
	if err != nil {
		return err
	}
	marks, err := people.Marks(v.ctx, v.Store, data.Search, marksShown)
	if err != nil {
		return err
	}
	data.MoreCallers = len(marks) == marksShown
	for i, mark := range marks {
		if i == 0 || mark.Caller != marks[i-1].Caller {
			data.Callers = append(data.Callers, markedCaller{ID: mark.Caller})
		}
		last := &data.Callers[len(data.Callers)-1]
		last.Marks = append(last.Marks, mark)
	}
	query := audit.Query{Since: v.now.Add(-flowsSpan), Words: []string{`"` + flowRule + `"`, `"event":"call"`}}
	_, err = v.Records.Search(v.ctx, query, func(_ time.Time, line []byte) bool {
		if r := parseRecord(line); r.Event == "call" && slices.Contains(r.Rules, flowRule) && (data.Search == "" || slices.Contains(callers, r.Caller)) {
			data.Calls = append(data.Calls, r)
		}
		return len(data.Calls) < flowsShown
	})
	if err != nil {
		return err
	}
	return v.show(flowsView, data)
}

func (v *visit) clearMarks() error {
	caller := v.field("caller")
	cleared, err := v.Store.ClearMarks(v.ctx, caller, nil, v.now)
	switch {
	case err != nil:
		return err
	case len(cleared) == 0:
		return v.failed(flowsPath, "Those marks have been cleared already, or have lapsed.")
	}
	return v.done(flowsPath, "Cleared %.200s of %s.", strings.Join(cleared, ", "), v.who(caller))
}
