package approval

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/notify"
	"github.com/postern-mcp/postern/internal/safetext"
)

// announce leaves out the arguments: a webhook's service is not the place for them.
func (s *Service) announce(ctx context.Context, h HeldCall) {
	var text strings.Builder
	fmt.Fprintf(&text, "%s on %s, for %s", safetext.Text(h.Name()), h.Upstream, safetext.Text(h.Maker()))
	for _, rule := range h.Rules {
		fmt.Fprintf(&text, "\n%s: %s", safetext.Text(rule.Rule), safetext.Text(rule.Message))
	}
	if needs := h.Needs(); needs != "" {
		fmt.Fprintf(&text, "\nIt needs %s.", safetext.Text(needs))
	}
	title := "Approval needed: "
	if !h.ReleaseAt.IsZero() {
		title = fmt.Sprintf("Runs in %s unless stopped: ", time.Until(h.ReleaseAt).Round(time.Second))
	}
	announcement := notify.Announcement{
		Event: "hold", ID: h.ID, Title: title + h.Name(), Text: text.String(),
		Link: s.settings.Load().PublicURL + "/console/approvals/" + h.ID,
		Sent: func() { s.noteAnnounced(context.WithoutCancel(ctx), h.ID) },
	}
	if h.Ref != "" {
		s.parts.Owner.Describe(ctx, h, &announcement)
	}
	s.parts.Announce(announcement)
}

func (s *Service) noteAnnounced(ctx context.Context, id string) {
	_, _ = s.change(ctx, id, func(r *record, now time.Time) error { // or else it is announced twice
		if r.State != Pending {
			return errMovedOn
		}
		r.Unannounced = false
		r.schedule(now)
		return nil
	})
}
