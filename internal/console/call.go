package console

import (
	"cmp"
	"net/http"

	"github.com/postern-mcp/postern/internal/audit"
	"github.com/postern-mcp/postern/internal/audit/calls"
)

var callView = mustView("call.html", "calls.html")

// Link leads to the call. The time lets the page find it without a search.
func (r record) Link() string {
	return link(activityPath+"/"+r.CallID, "at", cursor(r.Time))
}

// call shows all the records of one call, under the latest that says how it ended.
func (v *visit) call() error {
	at, err := v.timeIn("at")
	if err != nil {
		return err
	}
	id := v.r.PathValue("id")
	story, err := calls.Story(v.ctx, v.Records, id, at)
	if err != nil {
		return err
	}
	var page struct {
		record
		Name         string
		Story, Steps []record // the steps are those of a hold
	}
	var decision calls.Hold
	for _, r := range story {
		isOwn := r.Event == "call" && r.CallID == id
		isStep := r.Event == "approval" && (r.State != "pending" || r.By != "")
		if page.Story = append(page.Story, record{Record: r}); isOwn {
			page.Record = r
		}
		if isOwn && r.ApprovalID != "" || isStep {
			page.Steps = append(page.Steps, record{Record: r})
		}
		if isStep && r.State != "pending" {
			decision = calls.Hold{State: r.State, By: cmp.Or(r.ByEmail, r.By)}
		}
	}
	if page.Line == nil {
		return refuse(http.StatusNotFound, "The audit log has no finished call with this id.")
	}
	if page.Name = cmp.Or(page.Tool, page.Method, "Request"); page.Outcome == audit.OutcomeHeld {
		page.Hold = decision
	}
	return v.show(callView, page)
}
