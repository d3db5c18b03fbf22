package policytool

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/postern-mcp/postern/internal/safetext"
)

const (
	maxChanges   = 10_000 // rows that a report keeps
	shownChanges = 20     // rows of each table
)

// Report says what a changed policy would have done to the calls in the log.
type Report struct {
	Revision string          `json:"revision"`
	Calls    int             `json:"calls"`
	Skipped  int             `json:"skipped"` // they ended before any policy was asked
	Counts   map[Verdict]int `json:"counts"`
	Changes  []Change        `json:"changes"` // and the rows for Recorded

	rows map[Change]int
}

// Change counts the calls that one rule would newly treat in one way.
type Change struct {
	Verdict  Verdict `json:"verdict"`
	Rule     string  `json:"rule"` // for Allowed, the one that used to stop them
	Lacks    string  `json:"lacks,omitempty"`
	Upstream string  `json:"upstream"`
	Tool     string  `json:"tool"`
	Caller   string  `json:"caller"`
	Calls    int     `json:"calls"`
	Example  string  `json:"example"` // the id of the first
}

func (r *Report) add(change Change) {
	r.Calls++
	if r.Counts[change.Verdict]++; change.Verdict != Unchanged {
		r.addRow(change)
	}
}

// addRecorded counts a call, which is counted under its verdict too, for a rule that only records it.
func (r *Report) addRecorded(call Change, rule string) {
	call.Verdict, call.Rule, call.Lacks = Recorded, rule, ""
	r.Counts[Recorded]++
	r.addRow(call)
}

func (r *Report) addRow(change Change) {
	example := change.Example
	change.Example = ""
	if _, known := r.rows[change]; !known && len(r.Changes) >= maxChanges {
		change = Change{Verdict: change.Verdict, Rule: "(others)"}
	}
	row, known := r.rows[change]
	if !known {
		if r.rows == nil {
			r.rows = map[Change]int{}
		}
		row, r.rows[change] = len(r.Changes), len(r.Changes)
		change.Example = example
		r.Changes = append(r.Changes, change)
	}
	r.Changes[row].Calls++
}

var headings = []struct {
	verdict Verdict
	text    string
}{{Refused, "Newly refused"}, {Allowed, "Newly allowed"}, {Held, "Newly held"}, {Inconclusive, "Inconclusive"}, {Recorded, "Recorded, not stopped"}}

// Write prints the counts, and a table for each kind of change.
func (r *Report) Write(out io.Writer) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "Replayed %s against policy %s.\n", count(r.Calls, "call"), r.Revision)
	if r.Skipped > 0 {
		fmt.Fprintf(w, "Left out %s that never reached a decision.\n", count(r.Skipped, "call"))
	}
	fmt.Fprintf(w, "\nUnchanged: %d\n", r.Counts[Unchanged])
	for _, heading := range headings {
		if heading.verdict != Recorded || r.Counts[Recorded] > 0 {
			fmt.Fprintf(w, "%s: %d\n", heading.text, r.Counts[heading.verdict])
		}
	}
	for _, heading := range headings {
		rows := slices.DeleteFunc(slices.Clone(r.Changes), func(c Change) bool { return c.Verdict != heading.verdict })
		if len(rows) == 0 {
			continue
		}
		slices.SortStableFunc(rows, func(a, b Change) int { return cmp.Compare(b.Calls, a.Calls) })
		fmt.Fprintf(w, "\n%s\n  CALLS\tRULE\tTOOL\tCALLER\tEXAMPLE\n", heading.text)
		for _, row := range rows[:min(len(rows), shownChanges)] {
			rule := row.Rule
			if row.Lacks != "" {
				rule = strings.TrimSpace(rule + " needs " + row.Lacks)
			}
			tool := strings.TrimPrefix(row.Upstream+"/"+row.Tool, "/")
			fmt.Fprintf(w, "  %d\t%s\t%s\t%s\t%s\n", row.Calls, safetext.Text(rule), safetext.Text(tool), safetext.Text(row.Caller), safetext.Text(row.Example))
		}
		if len(rows) > shownChanges {
			fmt.Fprintf(w, "  and %s; --json has them all\n", count(len(rows)-shownChanges, "more row"))
		}
	}
	return w.Flush()
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
