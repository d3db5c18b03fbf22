package doctor

import (
	"context"
	"strings"
)

// checkApps needs no credential, since it asks the server on this machine.
func (e *exam) checkApps(ctx context.Context) {
	report, err := e.Status(ctx)
	if err != nil {
		e.step.Status = NotReached
		e.note("%v", err)
		return
	}
	if !report.Running {
		e.step.Status = NotReached
		e.note("the server does not run on this machine")
		return
	}
	if len(report.Upstreams) == 0 {
		e.fail(appDown, "The server says nothing of its upstreams: %s.", report.Lines[0].Text)
	}
	only := strings.Trim(strings.TrimPrefix(e.endpoint.Path, "/mcp"), "/")
	var up []string
	for _, upstream := range report.Upstreams {
		switch {
		case only != "" && only != upstream.Name:
		case upstream.OK:
			up = append(up, upstream.Name)
		default:
			e.fail(appDown, "%s", upstream.Text)
		}
	}
	if up != nil {
		e.note("up: %s", strings.Join(up, ", "))
	}
}
