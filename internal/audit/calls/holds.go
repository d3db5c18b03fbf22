package calls

import (
	"cmp"
	"context"
	"maps"
	"time"

	"github.com/postern-mcp/postern/internal/audit"
)

const (
	// longestHold is how far apart a call's records can be: a hold lasts a day, and its result half an hour.
	longestHold = 26 * time.Hour
	aboutAHold  = `"approval_id":"`
)

// Hold is what the log says became of a held call. It is zero while the call waits.
type Hold struct {
	State string // as in the latest approval event
	By    string // the person who decided, by address if that is known
	// TurnedDown says that it never ran, and that no other call event records the refusal.
	TurnedDown bool
}

// holds joins held calls to the events that follow them, which a search that runs backwards meets first.
type holds struct {
	byID    map[string]ending
	pruneAt int
}

type ending struct {
	at        time.Time
	callID    string
	state, by string
	released  bool // and so has a call event of its own
}

// readPast notes the endings that came after a span, of holds that may have been made in it.
func (h *holds) readPast(ctx context.Context, log Log, end time.Time) error {
	var reader lineReader
	later := audit.Query{Since: end, Before: end.Add(longestHold), Whole: true, Hint: audit.Hint{All: []string{aboutAHold}}}
	_, err := log.Search(ctx, later, func(at time.Time, text []byte) bool {
		if l := reader.read(text); l != nil {
			h.note(at, l)
		}
		return true
	})
	return err
}

func (h *holds) note(at time.Time, l *line) {
	isDecision := string(l.event) == "approval" && string(l.state) != "pending"
	if len(l.approvalID) == 0 || !isDecision && len(l.approvedBy) == 0 {
		return
	}
	e := h.byID[string(l.approvalID)]
	if e.at = at; !isDecision {
		e.released = true
	} else if e.state == "" || e.state == "approved" { // replicas may have recorded the steps out of order
		e.callID, e.state, e.by = string(l.callID), string(l.state), cmp.Or(string(l.byEmail), string(l.by))
	}
	h.byID[string(l.approvalID)] = e
	if len(h.byID) > h.pruneAt {
		maps.DeleteFunc(h.byID, func(_ string, e ending) bool { return e.at.Sub(at) > longestHold })
		h.pruneAt = 2*len(h.byID) + 1000
	}
}

func (h *holds) of(l *line) Hold {
	if string(l.outcome) != audit.OutcomeHeld {
		return Hold{}
	}
	e := h.byID[string(l.approvalID)]
	neverRan := e.state == "rejected" || e.state == "cancelled" || e.state == "expired" || e.state == "refused" && !e.released
	return Hold{State: e.state, By: e.by, TurnedDown: neverRan && e.callID == string(l.callID)} // a repeat is no second refusal
}
