package inbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/postern-mcp/postern/internal/approval"
	"github.com/postern-mcp/postern/internal/notify"
	"github.com/postern-mcp/postern/internal/safetext"
)

const (
	// SendButtonRoute is where [Inbox.ServeSendButton] belongs.
	SendButtonRoute = "POST " + sendPath + "{token}"

	sendPath    = "/inbox/send/"
	sendPurpose = "send button"
	// wholeTextBytes is less than any format of the webhook cuts. Nobody is offered to send what they cannot read.
	wholeTextBytes = 900
)

// Describe implements [approval.Owner]. It words the announcement of a proposal.
func (in *Inbox) Describe(ctx context.Context, h approval.HeldCall, a *notify.Announcement) {
	id, isReply := strings.CutPrefix(h.Ref, replyRef)
	if !isReply {
		return
	}
	reply, err := in.parts.Store.Reply(ctx, id)
	if err != nil {
		return // the plain announcement serves
	}
	c, err := in.conversation(ctx, reply.Source, reply.Thread)
	if err != nil {
		return
	}
	latest, _ := in.parts.Store.Message(ctx, c.Source, c.Latest) // only for the name
	to := fmt.Sprintf("%.40s in %s", cmp.Or(latest.Content.Sender, c.Key), c.Source)
	if a.Title = "Send this reply to " + to + "?"; !h.ReleaseAt.IsZero() {
		a.Title = fmt.Sprintf("Replying to %s in %s unless undone", to, h.ReleaseAt.Sub(h.Created))
	}
	a.Text, a.Link = reply.Content.Text+"\n", in.settings.Load().PublicURL+ThreadPath(c.Source, c.Key)
	for _, rule := range h.Rules {
		a.Text += fmt.Sprintf("\n%s: %s", rule.Rule, rule.Message)
	}
	readable := h.Reply != nil && h.Reply.Text == reply.Content.Text && len(safetext.Text(reply.Content.Text)) <= wholeTextBytes
	if !c.entry.SendButton || !h.ReleaseAt.IsZero() || !readable {
		return
	}
	if token, err := in.box.Seal(sendPurpose, h.ID); err == nil {
		a.Action = &notify.Action{Label: "Send", URL: in.settings.Load().PublicURL + sendPath + token}
	}
}

// ServeSendButton approves the one hold that its token names. A hold is approved only once.
func (in *Inbox) ServeSendButton(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	err := in.pressSend(r.Context(), r.PathValue("token"))
	_, tooLate := errors.AsType[*approval.DecidedError](err)
	switch {
	case err == nil:
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		fmt.Fprintln(w, "The reply is approved.")
	case tooLate:
		http.Error(w, "This reply no longer waits.", http.StatusGone)
	case errors.Is(err, approval.ErrNotFound):
		http.NotFound(w, r)
	default:
		in.parts.Log.Error("a Send button failed", "error", err)
		http.Error(w, "Postern's database failed.", http.StatusInternalServerError)
	}
}

func (in *Inbox) pressSend(ctx context.Context, token string) error {
	var id string
	if !in.box.Open(sendPurpose, token, &id) {
		return approval.ErrNotFound
	}
	h, err := in.parts.Approvals.Get(ctx, id)
	if err != nil {
		return err
	}
	if entry := in.settings.Load().Sources[h.Reply.Source]; entry == nil || !entry.SendButton {
		return approval.ErrNotFound
	}
	_, err = in.parts.Approvals.Approve(ctx, id, "send-button")
	return err
}
