package inbox_test

import (
	"testing"
	"time"

	"github.com/postern-mcp/postern/internal/notify"
	"github.com/postern-mcp/postern/internal/store"
)

const holdDeliveries = `policy: {settings: {holds: [{tools: [run]}]}}` + "\n"

func TestAHeldDeliveryKeepsItsThreadInOrder(t *testing.T) {
	inWorld(t, func(w *world) {
		w.burst("message ", 3, 1)
		w.serve(handled + holdDeliveries)
		only := func() string {
			w.pass(time.Second)
			if len(w.pending()) != 1 {
				w.Fatalf("the holds are %v", w.pending())
			}
			return w.pending()[0].ID
		}
		must(w.approvals.Reject(w.Context(), only(), admin))
		w.equal(w.handled())
		must(w.approvals.Approve(w.Context(), only(), admin))

		// The last is held under the source's old name.
		before := only()
		w.reload(renamed(handled) + holdDeliveries)
		if after := only(); after != before {
			must(w.approvals.Approve(w.Context(), after, admin))
		}
		w.pass(time.Second)
		w.equal(w.handled(), "message 1", "message 2")
		var states []string
		for _, e := range w.thread("0").Events {
			states = append(states, e.Message.State)
		}
		w.equal(states, "rejected", "delivered", "delivered")
	})
}

func TestADeliveryThatIsCutOffIsReported(t *testing.T) {
	inWorld(t, func(w *world) {
		w.hang = true
		w.burst("message ", 2, 1)
		w.serve(handled).stop()
		w.serve(handled)
		w.pass(time.Hour / 4)
		w.equal(w.handled(), "message 0", "message 1")
		w.equal(w.titles("trouble"), "A message from An in chats may not have reached its handler")
		w.needsAPerson(1)
		must(0, w.DeliverAgain(w.Context(), "chats", w.thread("0").Events[0].Message.Seq, "admin"))
		w.pass(time.Second)
		w.equal(w.handled(), "message 0", "message 1", "message 0")
		w.needsAPerson(0)
	})
}

func TestAWebhookGetsAMessageAgainAfterACrash(t *testing.T) {
	inWorld(t, func(w *world) {
		w.app.Say("42", "An", "hello")
		w.serve(chats("")).stop()
		w.crashDuringDelivery(1)
		w.serve(chats(""))
		if ids := w.told("message", func(a notify.Announcement) string { return a.ID }); len(ids) != 2 || ids[0] != ids[1] {
			w.Errorf("the webhook got the ids %q", ids)
		}
		w.needsAPerson(0)
	})
}

// crashDuringDelivery leaves a message as a server does that dies before it has stored the outcome.
func (w *world) crashDuringDelivery(seq int64) {
	must(w.store.ChangeMessage(w.Context(), "chats", seq, func(m *store.Message) error {
		m.State = store.MessageDelivering
		return nil
	}))
}
