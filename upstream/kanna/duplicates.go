package kanna

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/postern-mcp/postern/upstream"
)

const (
	keyLifetime  = 30 * time.Minute
	textLifetime = 24 * time.Hour // longer than a turn
	maxNewChats  = 20             // that are searched for a message whose ack was lost
)

// The ways in which a repeat is recognised.
const (
	viaKey  = "idempotencyKey"
	viaText = "fingerprint"
)

func (m message) destination() string {
	if id := m.params.text("chatId"); id != "" {
		return "chat:" + id
	}
	return "project:" + m.params.text("projectId")
}

// fingerprint covers all that a message asks for, apart from its destination.
func (m message) fingerprint() string {
	rest := maps.Clone(m.params)
	for _, name := range []string{"chatId", "projectId", "clientTraceId", "content"} {
		delete(rest, name)
	}
	return digest(textDigest(m.params.text("content")), canonical(encode(rest)))
}

// repeats reports whether the message is the one that was sent. It may name the chat that that one started.
func (m message) repeats(s *sent) bool {
	to := m.destination()
	return m.fingerprint() == s.Request && (to == "chat:"+s.ChatID || s.NewChat && to == "project:"+s.ProjectID)
}

func (c *call) keyName(m message) string {
	return digest(viaKey, c.options.Name, c.from.Caller, c.clientID, m.key)
}

// chatName is where a chat's latest message is remembered, whoever sent it.
func (c *call) chatName(chatID string) string { return digest("latest", c.options.Name, chatID) }

func (c *call) textName(m message, destination string) string {
	return digest(viaText, c.options.Name, c.from.Caller, c.clientID, destination, m.fingerprint())
}

// sendOnce sends the message unless it repeats an earlier one. In that case it
// returns the original, and how the repeat was recognised.
func (c *call) sendOnce(ctx context.Context, m message) (s *sent, via string, err error) {
	name, via := c.textName(m, m.destination()), viaText
	if m.key != "" {
		name, via = c.keyName(m), viaKey
	}
	// One send at a time to a chat, so that each knows the entry after which its turn comes.
	for _, lock := range []string{name, m.destination()} {
		unlock, err := c.lockEverywhere(ctx, lock)
		if err != nil {
			return nil, "", err
		}
		defer unlock()
	}
	original, err := c.recall(ctx, name)
	if err == nil && original != nil && original.ChatID == "" {
		err = c.findChat(ctx, original)
	}
	if err != nil {
		return nil, "", fmt.Errorf("the message was not sent, since it could not be checked for being a repeat: %w", err)
	}
	repeat := original != nil && via == viaKey
	if repeat && !m.repeats(original) {
		return nil, "", coded{upstream.KeyReused, errors.New("the message was not sent: this idempotencyKey was used for another request in the last 30 minutes. Give each request its own key")}
	}
	if original != nil && original.ChatID != "" && via == viaText {
		if repeat, err = c.underWay(ctx, original); err != nil {
			return nil, "", err
		}
	}
	if !repeat {
		s, err = c.transmit(ctx, m)
		return s, "", err
	}
	c.report.Duplicate = true
	c.report.Refs = map[string]string{}
	c.ref("duplicateOf", original.CallID)
	c.ref("chatId", original.ChatID)
	if original.ChatID == "" {
		return nil, "", coded{upstream.NeverArrived, errors.New("the first call with this idempotencyKey got no answer from Kanna, and no chat shows its message. It was not sent again; to send it, use a new key")}
	}
	return original, via, nil
}

// aside is for reading chats that do not belong in this call's audit record.
func (c *call) aside() *call {
	other := *c
	other.report.Refs = map[string]string{}
	return &other
}

// underWay reports whether a message is still queued, running or waiting for the user.
func (c *call) underWay(ctx context.Context, s *sent) (bool, error) {
	f := follower{call: c.aside(), chatID: s.ChatID, sent: s, after: s.After}
	err := f.refresh(ctx)
	if _, deleted := errors.AsType[notFound](err); deleted {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	t := f.turn()
	if s.BuiltIn { // it has no turn of its own, and the chat may be busy with a later one
		t.ended = slices.ContainsFunc(f.entries, func(e entry) bool { return e.endsTurn() || e.Kind == "context_cleared" })
	}
	return t.queued || !t.ended && !f.chat.atRest() && (t.started || f.chat.Runtime.Status == "starting"), nil
}

// findChat looks for the chat that a message started, when the ack with its id was lost.
func (c *call) findChat(ctx context.Context, s *sent) error {
	project, err := c.project(ctx, s.ProjectID)
	if err != nil {
		return err
	}
	const clockSlack = 5 * time.Second
	since, searched := float64(s.At.Add(-clockSlack).UnixMilli()), 0
	for _, row := range project.Chats {
		if row.LastMessageAt < since || searched == maxNewChats {
			continue
		}
		searched++
		f := follower{call: c.aside(), chatID: row.ChatID, sent: s}
		if err := f.refresh(ctx); err != nil {
			return err
		}
		if t := f.turn(); t.started && f.entries[0].CreatedAt >= since {
			s.ChatID = row.ChatID
			break
		}
	}
	return nil
}

func (c *call) recall(ctx context.Context, name string) (*sent, error) {
	record, err := c.options.Sends.RecallSend(ctx, name)
	if err != nil || record == nil {
		return nil, err
	}
	s := new(sent)
	return s, json.Unmarshal(record, s)
}

// remember files a message under its key and under its text. Once a new chat's
// id is known, the same text sent to that id is a repeat too.
func (c *call) remember(ctx context.Context, m message, s *sent) error {
	until := map[string]time.Time{c.textName(m, m.destination()): s.At.Add(textLifetime)}
	if s.ChatID != "" {
		until[c.textName(m, "chat:"+s.ChatID)] = s.At.Add(textLifetime)
		until[c.chatName(s.ChatID)] = s.At.Add(textLifetime)
	}
	if m.key != "" {
		until[c.keyName(m)] = s.At.Add(keyLifetime)
	}
	for name, t := range until {
		if err := c.options.Sends.RememberSend(ctx, name, encode(s), t); err != nil {
			return err
		}
	}
	return nil
}

// forget frees the key of a message that Kanna did not take.
func (c *call) forget(ctx context.Context, m message) error {
	return c.remember(ctx, m, &sent{})
}
