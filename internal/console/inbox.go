package console

import (
	"errors"
	"net/http"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/postern-mcp/postern/internal/approval"
	"github.com/postern-mcp/postern/internal/inbox"
	"github.com/postern-mcp/postern/internal/inbox/source"
	"github.com/postern-mcp/postern/internal/store"
)

const (
	inboxPath       = home + "/inbox"
	threadsPerPage  = 50
	messagesPerPage = 30
	maxThreadSearch = 200
	sendWait        = 2 * time.Second // after that, the thread shows the outcome by itself
)

var (
	inboxView  = mustView("inbox.html")
	threadView = mustView("inbox_thread.html")

	// inboxTones gives the states of sources, messages and replies their colours.
	inboxTones = map[string]string{
		source.Listening: "good", source.Polling: "good", source.Retrying: "warn", source.Error: "bad",
		store.MessagePending: "warn", store.MessageHeld: "warn", store.MessageRejected: "bad",
		store.ReplySent: "good", store.ReplyWaiting: "warn", store.ReplyUnconfirmed: "warn", store.ReplyFailed: "bad",
	}
)

func (c *Console) addInbox() {
	c.addSection(section{
		Title: "Inbox", Path: inboxPath, Icon: "M3 13h5l1.5 3h5l1.5-3h5M5.5 5h13l2.5 8v6H3v-6z",
		waiting: func(v *visit) (int, error) {
			counts, err := v.Inbox.Waiting(v.ctx, "")
			return counts.Total(), err
		},
		waitingAt: (*visit).mostPressingView,
	})
	c.handle("GET "+inboxPath, (*visit).listThreads)
	c.handle("GET "+inboxPath+"/{source}", (*visit).showThread)
	c.handle("GET "+inboxPath+"/{source}/photos/{message}", (*visit).showPhoto)
	c.handleFor(approver, "POST "+inboxPath+"/{source}", (*visit).actOnThread)
}

func (v *visit) mostPressingView() string {
	switch counts, _ := v.Inbox.Waiting(v.ctx, ""); { // then the whole list serves
	case counts.Replies > 0:
		return link(inboxPath, "view", string(store.WaitingThreads))
	case counts.Failed > 0:
		return link(inboxPath, "view", string(store.FailedThreads))
	}
	return inboxPath
}

// inboxPage has what both of the inbox's templates call.
type inboxPage struct{}

func (inboxPage) Tone(state string) string           { return inboxTones[state] }
func (inboxPage) Clip(text string, runes int) string { return inbox.Clip(text, runes) }
func (inboxPage) Path(source, key string) string     { return inbox.ThreadPath(source, key) }

// ReplyState is a reply's state, but not "sent" for one that only an agent was asked to send.
func (inboxPage) ReplyState(r *store.Reply) string {
	if r.Progress.Note == inbox.GivenToHandler {
		return "delegated"
	}
	return r.State
}

// Unescaped writes \u0026 as & and so on, which is the same JSON and easier to read.
func (inboxPage) Unescaped(raw []byte) ([]byte, error) { return jsontext.AppendFormat(nil, raw) }

type threadsPage struct {
	inboxPage
	inbox.ThreadQuery
	Sources []inbox.SourceView
	Counts  inbox.Counts
	Threads []inbox.ThreadRow
	Older   string
}

// View is the address of the same search under another filter.
func (p threadsPage) View(filter string) string {
	return link(inboxPath, "source", p.Source, "view", filter, "q", p.Search)
}

// shownSource is a source's card.
type shownSource struct {
	inboxPage
	inbox.SourceView
}

// Cards are those of the sources that need attention, or of the others.
func (p threadsPage) Cards(needAttention bool) (cards []shownSource) {
	for _, s := range p.Sources {
		if s.NeedsAttention() == needAttention {
			cards = append(cards, shownSource{SourceView: s})
		}
	}
	return cards
}

func (v *visit) listThreads() (err error) {
	page := threadsPage{ThreadQuery: inbox.ThreadQuery{Source: v.query("source"), Search: v.query("q")}}
	if filter := store.ThreadFilter(v.query("view")); filter == store.WaitingThreads || filter == store.FailedThreads {
		page.Filter = filter
	}
	if utf8.RuneCountInString(page.Search) > maxThreadSearch {
		return refuse(http.StatusBadRequest, "A search can have %d characters at most.", maxThreadSearch)
	}
	if page.Sources, err = v.Inbox.Sources(v.ctx); err != nil {
		return err
	}
	if page.Counts, err = v.Inbox.Waiting(v.ctx, page.Source); err != nil {
		return err
	}
	offset, _ := strconv.ParseUint(v.query("from"), 10, 30) // anything else is the first page
	var more bool
	if page.Threads, more, err = v.Inbox.Threads(v.ctx, page.ThreadQuery, int(offset), threadsPerPage); err != nil {
		return asMissing(err)
	}
	if more {
		page.Older = link(inboxPath, "source", page.Source, "view", string(page.Filter), "q", page.Search, "from", strconv.Itoa(int(offset)+threadsPerPage))
	}
	return v.show(inboxView, page)
}

func asMissing(err error) error {
	if refusal, ok := errors.AsType[inbox.Refusal](err); ok {
		return refuse(http.StatusNotFound, "%s", refusal)
	}
	return err
}

// threadKey is not trimmed, because spaces may belong to it.
func (v *visit) threadKey() string { return v.r.URL.Query().Get("thread") }

func (v *visit) showThread() error {
	before, _ := strconv.ParseInt(v.query("before"), 10, 64) // anything else is the latest page
	thread, err := v.Inbox.Thread(v.ctx, v.r.PathValue("source"), v.threadKey(), max(before, 0), messagesPerPage)
	if err != nil {
		return asMissing(err)
	}
	page := struct {
		inboxPage
		*inbox.ThreadView
		Here, Draft string
		Again       string // the reply that the draft would repeat
	}{ThreadView: thread, Here: inbox.ThreadPath(thread.Source, thread.Key)}
	for _, event := range thread.Events {
		if event.Reply != nil && event.Reply.ID == v.query("edit") {
			page.Draft = event.Reply.Content.Text
		} else if event.Reply != nil && event.Reply.ID == v.query("again") {
			page.Draft, page.Again = event.Reply.Content.Text, event.Reply.ID
		}
	}
	return v.show(threadView, page)
}

func (v *visit) actOnThread() error {
	name, key, by := v.r.PathValue("source"), v.threadKey(), v.session.ID
	reviewed, _ := strconv.ParseInt(v.field("reviewed"), 10, 64) // there is no message 0
	decide := func(verdict approval.State) (store.Reply, error) {
		return v.Inbox.Decide(v.ctx, v.field("hold"), verdict, v.session.approver(), reviewed, sendWait)
	}
	back := inbox.ThreadPath(name, key)
	var said notice
	var reply store.Reply
	var err error
	switch v.field("do") {
	case "reply":
		var repeat bool
		reply, repeat, err = v.Inbox.Send(v.ctx, name, key, v.field("text"), v.session.approver(), v.field("again"))
		if said = noticeOf(&reply); repeat {
			back += "&again=" + reply.ID
			said = notice{Tone: "warn", Text: "Not sent a second time: the thread has this text from " + v.ago(reply.Created) + ", marked " + reply.State + "."}
		}
		said.TookReply = true
	case "send":
		reply, err = decide(approval.Approved)
		said = noticeOf(&reply)
	case "discard":
		said.Text = "The reply is discarded."
		_, err = decide(approval.Rejected)
	case "undo":
		said.Text = "Undone. The reply will not be sent."
		_, err = decide(approval.Cancelled)
	case "autonomy":
		if err := v.require(administrator); err != nil {
			return err
		}
		said.Text, err = "Saved.", v.Inbox.SetAutonomy(v.ctx, name, key, v.field("level"), v.field("allow_auto") != "", by)
	case "deliver":
		seq, _ := strconv.ParseInt(v.field("message"), 10, 64) // there is no message 0
		said, err = notice{Tone: "warn", Text: "The message will be delivered again."}, v.Inbox.DeliverAgain(v.ctx, name, seq, by)
	case "dismiss":
		back, said.Text, err = inboxPath, "Dismissed.", v.Inbox.Dismiss(v.ctx, name, key, by)
	default:
		return v.notFound()
	}
	if refusal, refused := errors.AsType[inbox.Refusal](err); refused {
		return v.failed(inbox.ThreadPath(name, key), "%s", refusal)
	} else if err != nil {
		return err
	}
	return v.leave(back, said)
}

// noticeOf says what has become of a reply that a person has sent or approved.
func noticeOf(r *store.Reply) notice {
	switch {
	case r.State == store.ReplySent && r.Progress.Note == inbox.GivenToHandler:
		return notice{Tone: "warn", Text: r.Progress.Note}
	case r.State == store.ReplySent:
		return notice{Text: "Sent. " + r.Progress.Note}
	case r.Open():
		return notice{Tone: "warn", Text: "The reply had not been sent when this page was loaded. The thread shows how it goes on."}
	}
	return notice{Tone: "bad", Text: "The reply is marked " + r.State + ". " + r.Progress.Note}
}
