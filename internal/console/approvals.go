package console

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/postern-mcp/postern/internal/approval"
	"github.com/postern-mcp/postern/internal/htmlpage"
	"github.com/postern-mcp/postern/internal/inbox"
)

const (
	approvalsPath = home + "/approvals"
	holdsPerPage  = 25
	recentHolds   = 20
	// Longer arguments are shown, and approved, only on the hold's own page.
	maxListedArguments = 4 << 10
	// A decision waits this long for its call to end, and a later refresh shows a slower one.
	outcomeWait = 500 * time.Millisecond
)

var (
	approvalsView = mustView("approvals.html", "hold.html", "marks.html")
	approvalView  = mustView("approval.html", "hold.html", "marks.html")
)

func (c *Console) addApprovals() {
	c.addSection(section{
		Title: "Approvals", Path: approvalsPath, waiting: (*visit).pendingHolds,
		Icon: "M12 3l7.5 3v5.5c0 4.5-3 7.8-7.5 9.5-4.5-1.7-7.5-5-7.5-9.5V6zM9 12l2.2 2.2L15.2 10",
	})
	c.handle("GET "+approvalsPath, (*visit).approvals)
	c.handle("GET "+approvalsPath+"/{id}", (*visit).approval)
	c.handleFor(approver, "POST "+approvalsPath+"/{id}", (*visit).decide)
}

func (v *visit) pendingHolds() (int, error) {
	return v.Approvals.CountPending(v.ctx)
}

// shownHold is a hold as a page has it.
type shownHold struct {
	*approval.HeldCall
	TooLong    bool
	InInbox    *inbox.HeldReply
	Ineligible error // why the visitor cannot approve it
}

func (v *visit) shownHold(h *approval.HeldCall) shownHold {
	return shownHold{HeldCall: h, InInbox: v.Inbox.HeldReply(v.ctx, h), Ineligible: h.CheckApprover(v.session.approver())}
}

// RunsByItself reports whether its time will release it.
func (h shownHold) RunsByItself() bool {
	return !h.ReleaseAt.IsZero() && (h.InInbox == nil || !h.InInbox.Outdated)
}

// holdTones gives colours to the labels of holds. Only a call that has succeeded is green.
var holdTones = map[string]string{
	"done": "good", "error": "bad", "rejected": "bad", "refused": "bad", "failed": "bad",
	"pending": "warn", "approved": "warn", "running": "warn", "unknown": "warn", "question": "warn", "replaced": "warn",
}

// Tone is the colour of the state.
func (h shownHold) Tone() string { return holdTones[h.Label()] }

// Verdict is what was decided, whatever became of the call then.
func (h shownHold) Verdict() string {
	switch h.State {
	case approval.Rejected:
		return "Rejected"
	case approval.Cancelled:
		return "Undid"
	}
	return "Approved"
}

func (v *visit) approvals() error {
	ids, err := v.Store.OpenHoldIDs(v.ctx, string(approval.Pending))
	if err != nil {
		return err
	}
	data := struct {
		Pending, Recent []shownHold
		Decided         *shownHold // a moment ago; the page follows what becomes of it
		Total, Skipped  int
		Next            int // to skip for the next page, if there is one
	}{Total: len(ids)}
	if id := v.query("decided"); id != "" {
		if h, err := v.Approvals.Get(v.ctx, id); err == nil && (!h.Decided.IsZero() || len(h.Approvals) > 0) {
			data.Decided = &shownHold{HeldCall: &h}
		}
	}
	if skip, err := strconv.Atoi(v.query("skip")); err == nil && 0 < skip && skip < len(ids) {
		data.Skipped = skip
	}
	ids, more := firstOf(ids[data.Skipped:], holdsPerPage)
	if more {
		data.Next = data.Skipped + holdsPerPage
	}
	for _, id := range ids {
		h, err := v.Approvals.Get(v.ctx, id)
		if err != nil {
			return err
		}
		shown := v.shownHold(&h)
		if shown.TooLong = len(h.Arguments) > maxListedArguments; shown.TooLong {
			h.Arguments = nil
		}
		data.Pending = append(data.Pending, shown)
	}
	recent, err := v.Approvals.Recent(v.ctx, recentHolds)
	if err != nil {
		return err
	}
	for i := range recent {
		data.Recent = append(data.Recent, shownHold{HeldCall: &recent[i]})
	}
	return v.show(approvalsView, data)
}

var errNoHold = refuse(http.StatusNotFound, "There is no such hold. One that has ended is kept for seven days, and the audit log has it after that.")

// approval is where announcements lead, so it decides nothing.
func (v *visit) approval() error {
	h, err := v.Approvals.Get(v.ctx, v.r.PathValue("id"))
	if errors.Is(err, approval.ErrNotFound) {
		return errNoHold
	}
	if err != nil {
		return err
	}
	return v.show(approvalView, v.shownHold(&h))
}

// verdicts are the buttons on a hold.
var verdicts = map[string]func(s *approval.Service, ctx context.Context, id string, by approval.Approver) (approval.HeldCall, error){
	"approve": (*approval.Service).Approve, "reject": (*approval.Service).Reject, "undo": (*approval.Service).Undo,
}

func (v *visit) decide() error {
	give, known := verdicts[v.field("verdict")]
	if !known {
		return refuse(http.StatusBadRequest, "The verdict has to be approve, reject or undo.")
	}
	h, err := give(v.Approvals, v.ctx, v.r.PathValue("id"), v.session.approver())
	if late, ok := errors.AsType[*approval.DecidedError](err); ok {
		return v.failed(approvalsPath, "Nothing was changed, because %s.", late)
	}
	if why, ok := errors.AsType[approval.IneligibleError](err); ok {
		return v.failed(approvalsPath, "Nothing was changed, because %s.", why)
	}
	if errors.Is(err, approval.ErrNotFound) {
		return errNoHold
	}
	if err != nil {
		return err
	}
	_, _ = v.Approvals.Watch(v.ctx, h.ID, outcomeWait) // the next page reads it again
	htmlpage.Redirect(v.w, link(approvalsPath, "decided", h.ID))
	return nil
}
