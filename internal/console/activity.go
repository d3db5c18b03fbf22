package console

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/audit"
)

const (
	activityPath = home + "/activity"
	activityRows = 50
	maxFilter    = 500      // bytes
	anyFailure   = "failed" // as a filter, the outcomes for which [isFailure] is true
	// A call's records are at most this far apart: a hold lasts a day, and its result half an hour.
	callSpan = 26 * time.Hour
)

var (
	activityView = mustView("activity.html", "calls.html")
	callView     = mustView("call.html", "calls.html")

	outcomes = []string{"ok", "denied", "held", anyFailure, "error", "unknown", "duplicate"}
)

func (c *Console) addActivity() {
	c.addSection(section{Title: "Activity", Path: activityPath, Icon: "M3 12h4l3-7 4 14 3-7h4"})
	c.handle("GET "+activityPath, (*visit).activity)
	c.handle("GET "+activityPath+"/{id}", (*visit).call)
}

// filter selects calls, or with Events all the other records.
type filter struct {
	Events                      bool
	Caller, Tool, Outcome, Call string
	Text                        string // anywhere in an event
}

func (f filter) Active() bool { return f != filter{Events: f.Events} }

func (f filter) words() (words []string) {
	if !f.Events {
		words = append(words, `"event":"call"`)
	}
	if f.Outcome != "" && f.Outcome != anyFailure {
		words = append(words, `"outcome":"`+audit.Spelling(f.Outcome)+`"`)
	}
	for _, text := range []string{f.Call, f.Caller, f.Tool, f.Text} {
		if text != "" {
			words = append(words, audit.Spelling(text))
		}
	}
	return words
}

// fits looks at the fields, since the words may have been anywhere in the line.
func (f filter) fits(r record) bool {
	return f.Events || r.Event == "call" && (f.Outcome == "" || r.Outcome == f.Outcome || f.Outcome == anyFailure && isFailure(r.Outcome)) &&
		mentions(f.Call, r.CallID) && mentions(f.Caller, r.Caller, r.ClientName) && mentions(f.Tool, r.Tool, r.Action, r.Method)
}

func (f filter) link(before time.Time) string {
	show := ""
	if f.Events {
		show = "events"
	}
	return link(activityPath, "show", show, "caller", f.Caller, "tool", f.Tool, "outcome", f.Outcome, "call", f.Call, "text", f.Text, "before", cursor(before))
}

// mentions reports whether any of the texts contains part, in any letter case.
func mentions(part string, texts ...string) bool {
	part = strings.ToLower(part)
	return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(strings.ToLower(text), part) })
}

func cursor(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339Nano)
}

func (v *visit) timeIn(name string) (time.Time, error) {
	t, err := time.Parse(time.RFC3339, v.query(name))
	if err != nil && v.query(name) != "" {
		return t, refuse(http.StatusBadRequest, "In the address, %s has to be a time such as 2026-01-31T09:00:00Z.", name)
	}
	return t, nil
}

// latest returns about limit records, and the time from which there may be more.
func (v *visit) latest(f filter, before time.Time, limit int) (found []record, next time.Time, err error) {
	next, err = v.Records.Search(v.ctx, audit.Query{Before: before, Words: f.words()}, func(_ time.Time, line []byte) bool {
		if event := string(textField(line, "event")); f.Events && (event == "call" || event == "start" || event == "lookup") {
			return true
		}
		if r := parseRecord(line); f.fits(r) {
			found = append(found, r)
		}
		return len(found) < limit
	})
	return found, next, err
}

func (v *visit) activity() error {
	f := filter{Caller: v.query("caller"), Tool: v.query("tool"), Outcome: strings.ToLower(v.query("outcome")), Call: v.query("call")}
	if v.query("show") == "events" {
		f = filter{Events: true, Text: v.query("text")}
	}
	if max(len(f.Caller), len(f.Tool), len(f.Outcome), len(f.Call), len(f.Text)) > maxFilter {
		return refuse(http.StatusBadRequest, "A filter can have %d characters at most.", maxFilter)
	}
	before, err := v.timeIn("before")
	if err != nil {
		return err
	}
	found, next, err := v.latest(f, before, activityRows)
	if err != nil {
		return err
	}
	data := struct {
		filter
		Outcomes       []string
		Records        []record
		Before, Next   time.Time
		Newest, Older  string
		SearchedEnough bool
	}{f, outcomes, found, before, next, f.link(time.Time{}), f.link(next), len(found) >= activityRows}
	return v.show(activityView, data)
}

// Link leads to the call. The time lets the page find it without a search.
func (r record) Link() string {
	return link(activityPath+"/"+r.CallID, "at", cursor(r.Time))
}

// call shows all the records of one call. They are in order, and share its id.
func (v *visit) call() error {
	id := v.r.PathValue("id")
	at, err := v.timeIn("at")
	if err != nil {
		return err
	}
	q := audit.Query{Words: []string{audit.Spelling(id)}}
	if !at.IsZero() {
		q.Since, q.Before = at.Add(-callSpan), at.Add(time.Microsecond)
	}
	var story []record
	if _, err := v.Records.Search(v.ctx, q, func(_ time.Time, line []byte) bool {
		if r := parseRecord(line); r.CallID == id || r.For == id {
			story = append(story, r)
		}
		return len(story) < activityRows
	}); err != nil {
		return err
	}
	end := slices.IndexFunc(story, func(r record) bool { return r.Event == "call" })
	if end < 0 {
		return refuse(http.StatusNotFound, "The recent audit log has no finished call with this id. The filter in Activity can search further back.")
	}
	data := struct {
		record
		Name  string
		Story []record
	}{story[end], cmp.Or(story[end].Tool, story[end].Method), story}
	slices.Reverse(data.Story)
	return v.show(callView, data)
}
