package console

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/audit"
	"github.com/postern-mcp/postern/internal/audit/calls"
)

const (
	activityPath = home + "/activity"
	activityRows = 50
	// A page whose search took longer does not keep itself up to date.
	slowSearch = 200 * time.Millisecond
)

var (
	activityView = mustView("activity.html", "calls.html")
	// counting lets one search at a time read a whole span, so that calls keep a processor.
	counting = make(chan struct{}, 1)
)

func (c *Console) addActivity() {
	c.addSection(section{Title: "Activity", Path: activityPath, Icon: "M3 12h4l3-7 4 14 3-7h4"})
	c.handle("GET "+activityPath, (*visit).activity)
	c.handle("GET "+activityPath+"/{id}", (*visit).call)
	for _, format := range []calls.Format{calls.CSV, calls.JSON} {
		c.handle("GET "+activityPath+"/calls."+string(format), func(v *visit) error { return v.export(format) })
	}
}

// question is what Activity's form asks: of calls, or with Events of all the other records.
type question struct {
	Events bool
	Text   string // anywhere in an event
	Filter calls.Filter
	asked  url.Values
}

func (v *visit) question() (q question, err error) {
	q.Events, q.asked = v.query("show") == "events", url.Values{}
	names := []string{"caller", "tool", "upstream", "rule", "outcome", "call", "since", "until"}
	if q.Events {
		names = []string{"text", "since", "until"}
	}
	for _, name := range names {
		if text := v.query(name); len(text) > calls.MaxText {
			return q, refuse(http.StatusBadRequest, "A filter can have %d characters at most.", calls.MaxText)
		} else if text != "" {
			q.asked.Set(name, text)
		}
	}
	get := q.asked.Get
	q.Text, q.Filter = get("text"), calls.Filter{
		Caller: get("caller"), Tool: get("tool"), Upstream: get("upstream"), Rule: get("rule"), Outcome: strings.ToLower(get("outcome")), CallID: get("call"),
	}
	q.Filter.Span, err = calls.ParseSpan(get("since"), get("until"), v.now.In(v.cfg.Location))
	if err = cmp.Or(err, q.Filter.Check()); err != nil {
		return q, refuse(http.StatusBadRequest, "That filter cannot be used: %v.", err)
	}
	return q, nil
}

// Active reports whether anything is filtered.
func (q question) Active() bool { return len(q.asked) > 0 }

// Tone is the colour of an outcome.
func (question) Tone(outcome string) string { return toneOfOutcome(outcome) }

// Asked is a field as it was filled in.
func (q question) Asked(name string) string { return q.asked.Get(name) }

// InputType is that of a bound's field. A date picker would drop anything but a date.
func (q question) InputType(name string) string {
	if _, err := time.Parse(time.DateOnly, q.Asked(name)); err != nil && q.Asked(name) != "" {
		return "search"
	}
	return "date"
}

// With links to the same question under a path below Activity, with some fields changed.
func (q question) With(path string, namesAndValues ...string) string {
	changed := map[string]string{}
	for name := range q.asked {
		changed[name] = q.Asked(name)
	}
	if q.Events {
		changed["show"] = "events"
	}
	for i := 0; i+1 < len(namesAndValues); i += 2 {
		changed[namesAndValues[i]] = namesAndValues[i+1]
	}
	var pairs []string
	for name, value := range changed {
		pairs = append(pairs, name, value)
	}
	return link(activityPath+path, pairs...)
}

// shortcut is a span of days that one press selects.
type shortcut struct{ Title, Since, Until string }

func shortcutsAt(now time.Time) []shortcut {
	ago := func(days int) string {
		return time.Date(now.Year(), now.Month(), now.Day()-days, 0, 0, 0, 0, time.UTC).Format(time.DateOnly)
	}
	return []shortcut{{"Any time", "", ""}, {"Today", ago(0), ""}, {"Yesterday", ago(1), ago(1)}, {"7 days", ago(6), ""}}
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

// recordPage is some records, newest first.
type recordPage struct {
	Records []record
	Next    time.Time     // before which there may be more
	Totals  *calls.Totals // of all pages; nil without a filter
}

// latestCalls returns about limit calls from before a time. With a filter, it reads on to count all that fit.
func (v *visit) latestCalls(f calls.Filter, before time.Time, limit int) (p recordPage, err error) {
	counts := f != calls.Filter{}
	if !counts {
		f.Before = before
	} else {
		select {
		case counting <- struct{}{}:
			defer func() { <-counting }()
		case <-v.ctx.Done():
			return p, v.ctx.Err()
		}
	}
	totals, err := calls.Find(v.ctx, v.Records, f, func(call calls.Call) bool {
		switch shown := len(p.Records); {
		case !before.IsZero() && !call.Time.Before(before):
		case shown < limit || call.Time.Equal(p.Records[shown-1].Time):
			p.Records = append(p.Records, record{calls.Parse(call.Line), call.Hold})
		default:
			p.Next = p.Records[shown-1].Time
		}
		return counts || p.Next.IsZero()
	})
	if counts {
		p.Totals = &totals
	}
	return p, err
}

func (v *visit) latestEvents(q question, before time.Time) (p recordPage, err error) {
	query := audit.Query{Since: q.Filter.Since, Before: cmp.Or(before, q.Filter.Before)}
	if q.Text != "" {
		query.Words = []string{audit.Spelling(q.Text)}
	}
	p.Next, err = v.Records.Search(v.ctx, query, func(_ time.Time, line []byte) bool {
		if event := string(textField(line, "event")); event != "call" && event != "start" && event != "lookup" {
			p.Records = append(p.Records, parseRecord(line))
		}
		return len(p.Records) < activityRows
	})
	return p, err
}

func (v *visit) activity() error {
	q, err := v.question()
	if err != nil {
		return err
	}
	before, err := v.timeIn("before")
	if err != nil {
		return err
	}
	var page recordPage
	if q.Events {
		page, err = v.latestEvents(q, before)
	} else {
		page, err = v.latestCalls(q.Filter, before, activityRows)
	}
	if err != nil {
		return err
	}
	return v.show(activityView, struct {
		question
		recordPage
		Outcomes     []string
		Shortcuts    []shortcut
		Span, Older  string
		Before, Now  time.Time
		Live, IsFull bool
	}{
		q, page, calls.Outcomes, shortcutsAt(v.now.In(v.cfg.Location)), q.Filter.Words(v.cfg.Location), q.With("", "before", cursor(page.Next)),
		before, v.now, before.IsZero() && (page.Totals == nil || time.Since(v.now) < slowSearch), len(page.Records) >= activityRows,
	})
}

// export sends every call that fits as a file.
func (v *visit) export(format calls.Format) error {
	q, err := v.question()
	if err != nil {
		return err
	}
	file := &download{w: v.w, name: "postern-calls-" + v.now.In(v.cfg.Location).Format(time.DateOnly) + "." + string(format)}
	if _, err = calls.Export(v.ctx, v.Records, q.Filter, format, 0, file); err == nil {
		_, err = file.Write(nil) // an empty one has its headers too
	}
	if err != nil && file.begun {
		if v.ctx.Err() == nil {
			v.Guard.Log.Error("an export of the audit log broke off", "error", err)
		}
		panic(http.ErrAbortHandler) // so that the browser does not take a part for the whole
	}
	return err
}

// download is a file of any length, for a browser that keeps reading.
type download struct {
	w     http.ResponseWriter
	name  string
	begun bool
}

func (d *download) Write(part []byte) (int, error) {
	if header := d.w.Header(); !d.begun {
		d.begun = true
		header.Set("Content-Type", "application/octet-stream")
		header.Set("Content-Disposition", `attachment; filename="`+d.name+`"`)
		header.Set("Cache-Control", "no-store")
	}
	_ = http.NewResponseController(d.w).SetWriteDeadline(time.Now().Add(2 * time.Minute)) // or the server's own applies
	return d.w.Write(part)
}
