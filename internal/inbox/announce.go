package inbox

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/approval"
	"github.com/postern-mcp/postern/internal/notify"
	"github.com/postern-mcp/postern/internal/safetext"
	"github.com/postern-mcp/postern/internal/store"
)

const (
	// SendButtonRoute is where [Inbox.ServeSendButton] belongs.
	SendButtonRoute = "POST " + sendPath + "{token}"

	sendPath    = "/inbox/send/"
	sendPurpose = "send button"
	// wholeTextBytes is less than any format of the webhook cuts. Nobody is offered to send what they cannot read.
	wholeTextBytes = 900
	sendButtonWait = 5 * time.Second // for the send, so that the answer can say how it went
)

// sendButton is whoever has the link, who may be anyone that reads the notifications.
var sendButton = approval.Approver{ID: "send-button"}

// Describe implements [approval.Owner]. It words the announcement of a proposal.
func (in *Inbox) Describe(ctx context.Context, h approval.HeldCall, a *notify.Announcement) {
	id, isReply := strings.CutPrefix(h.Ref, replyRef)
	if !isReply {
		return
	}
	reply, c, err := in.replyAndThread(ctx, id)
	if err != nil {
		return // the plain announcement serves
	}
	to := in.titleOf(ctx, c)
	if a.Title = "Send this reply to " + to + "?"; !h.ReleaseAt.IsZero() {
		a.Title = fmt.Sprintf("Replying to %s in %s unless undone", to, time.Until(h.ReleaseAt).Round(time.Second))
	}
	a.Text, a.Link = reply.Content.Text+"\n", in.settings.Load().PublicURL+ThreadPath(c.Source, c.Key)
	for _, rule := range h.Rules {
		a.Text += fmt.Sprintf("\n%s: %s", rule.Rule, rule.Message)
	}
	readable := h.Reply != nil && h.Reply.Text == reply.Content.Text && len(safetext.Text(reply.Content.Text)) <= wholeTextBytes
	if !c.entry.SendButton || !h.ReleaseAt.IsZero() || !readable || h.CheckApprover(sendButton) != nil {
		return
	}
	if token, err := in.box.Seal(sendPurpose, h.ID); err == nil {
		a.Action = &notify.Action{Label: "Send", URL: in.settings.Load().PublicURL + sendPath + token}
	}
}

// titleOf names a thread and its source.
func (in *Inbox) titleOf(ctx context.Context, c *conversation) string {
	latest, _ := in.parts.Store.Message(ctx, c.Source, c.Latest) // without it, the key serves
	return c.audience(latest.Content).Title + " in " + c.Source
}

// announceUnsent tells of a reply that has failed or is unconfirmed, with nobody there to see it.
func (in *Inbox) announceUnsent(ctx context.Context, r *store.Reply) {
	c, err := in.conversation(ctx, r.Source, r.Thread)
	if err != nil {
		return
	}
	ending := " was not sent"
	if r.State == store.ReplyUnconfirmed {
		ending = " may not have been sent"
	}
	in.announceTrouble(r.ID, "The reply to "+in.titleOf(ctx, c)+ending, r.Progress.Note, ThreadPath(c.Source, c.Key))
}

func (in *Inbox) announceUnconfirmed(c *conversation, m *store.Message) {
	if m.State == store.MessageUnconfirmed {
		title := "A message from " + c.audience(m.Content).Title + " in " + c.Source + " may not have reached its handler"
		in.announceTrouble(fmt.Sprint(m.Delivery.ID, "-unconfirmed"), title, m.Delivery.Error, ThreadPath(c.Source, c.Key))
	}
}

func (w *worker) announceGap(text string) {
	w.parts.Log.Warn("source has a gap", "source", w.name, "error", text)
	if err := w.parts.Audit.Append("source", sourceEvent{Source: w.name, State: "gap", Error: text}); err != nil {
		w.parts.Log.Error("a source's gap is missing from the audit log", "error", err)
	}
	w.announceTrouble(rand.Text(), "Messages of "+w.name+" may be missing", text, "/console/inbox")
}

func (in *Inbox) announceTrouble(id, title, text, path string) {
	in.parts.Announce(notify.Announcement{Event: "trouble", ID: id, Title: title, Text: text, Link: in.settings.Load().PublicURL + path})
}

// ServeSendButton approves the one hold that its token names. A hold is approved only once.
func (in *Inbox) ServeSendButton(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	reply, err := in.pressSend(r.Context(), r.PathValue("token"))
	refusal, refused := errors.AsType[Refusal](err)
	status, text := http.StatusOK, "The reply was sent."
	switch {
	case errors.Is(err, ErrNotFound):
		status, text = http.StatusNotFound, "There is no such reply."
	case errors.Is(refusal, errTooLate):
		status, text = http.StatusGone, "This reply no longer waits."
	case refused: // whoever holds the link has not signed in, so the cause stays in the console
		status, text = http.StatusConflict, "Nothing was sent. Its thread in the console says why."
	case err != nil:
		in.parts.Log.Error("a Send button failed", "error", err)
		status, text = http.StatusInternalServerError, "Postern's database failed."
	case reply.Open():
		text = "The reply is approved, and has not been sent yet."
	case reply.State != store.ReplySent:
		status, text = http.StatusBadGateway, "The reply is marked "+reply.State+". Its thread in the console says why."
	}
	http.Error(w, text, status)
}

func (in *Inbox) pressSend(ctx context.Context, token string) (store.Reply, error) {
	var id string
	if !in.box.Open(sendPurpose, token, &id) {
		return store.Reply{}, ErrNotFound
	}
	h, err := in.parts.Approvals.Get(ctx, id)
	var c *conversation
	if err == nil {
		_, c, err = in.replyAndThread(ctx, strings.TrimPrefix(h.Ref, replyRef))
	}
	if errors.Is(err, approval.ErrNotFound) || err == nil && !c.entry.SendButton {
		err = ErrNotFound
	}
	if err != nil {
		return store.Reply{}, orNotFound(err)
	}
	return in.Decide(ctx, id, approval.Approved, sendButton, 0, sendButtonWait)
}
