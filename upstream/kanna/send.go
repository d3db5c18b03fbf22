package kanna

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/postern-mcp/postern/upstream"
)

const (
	commandSend    = "chat.send"
	commandEnqueue = "message.enqueue"
)

// builtIn matches the messages that Kanna carries out itself, recording no prompt.
var builtIn = regexp.MustCompile(`^\s*(/clear\s*$|/compact([ \t].*)?\s*$|/cron(\s|$))`)

// message is a prompt on its way to Kanna.
type message struct {
	command string // commandSend or commandEnqueue
	params  object
	key     string // the caller's idempotency key, if any
}

// sent is what is remembered of a message, to find its turn again. Kanna gives
// no id for a turn. The text itself is not kept.
type sent struct {
	At        time.Time `json:"at"`
	CallID    string    `json:"callId"`
	ProjectID string    `json:"projectId,omitempty"`
	ChatID    string    `json:"chatId,omitempty"` // empty while a new chat's id is unknown
	Accepted  bool      `json:"accepted"`         // false while it is unknown whether Kanna got it
	QueuedID  string    `json:"queuedId,omitempty"`
	Digest    string    `json:"digest"`  // of the text as sent
	Request   string    `json:"request"` // see [message.fingerprint]
	Choice    choice    `json:"choice"`
	NewChat   bool      `json:"newChat,omitzero"`
	BuiltIn   bool      `json:"builtIn,omitzero"` // it will leave no prompt
	After     position  `json:"after"`            // the chat's last entry before it
	Twins     int       `json:"twins,omitzero"`   // queued messages of the same text that will run first
}

func digest(parts ...string) string {
	sum := sha256.Sum256(encode(parts))
	return hex.EncodeToString(sum[:])
}

func textDigest(text string) string { return digest(strings.TrimSpace(text)) }

// attributed names the sender, if that was asked for. Clients choose their own
// names, so the name is quoted.
func (c *call) attributed(text string) string {
	if !c.options.Attribute {
		return text
	}
	name := []rune(cmp.Or(c.from.ClientName, c.from.Caller))
	return fmt.Sprintf("%s\n\n(via MCP, from %s, call %s)", text, strconv.Quote(string(name[:min(len(name), 100)])), c.from.ID)
}

func (c *call) sendMessage(ctx context.Context, args object) (any, error) {
	w := c.waitFor(args)
	if args["wait"].Kind() == 'f' {
		w = waiting{}
	}
	return c.sendAndFollow(ctx, newMessage(commandSend, args), w)
}

func (c *call) enqueueMessage(ctx context.Context, args object) (any, error) {
	return c.sendAndFollow(ctx, newMessage(commandEnqueue, args), waiting{})
}

func newMessage(command string, args object) message {
	params := maps.Clone(args)
	maps.DeleteFunc(params, func(name string, _ jsontext.Value) bool {
		return name == "idempotencyKey" || name == "wait" || name == "timeoutSeconds"
	})
	return message{command, params, args.text("idempotencyKey")}
}

func (c *call) sendAndFollow(ctx context.Context, m message, w waiting) (any, error) {
	if _, err := commands().find(m.command).frame(m.params); err != nil {
		return nil, err
	}
	c.refer(m.params)
	if m.params.text("chatId") == "" && (m.command == commandEnqueue || m.params.text("projectId") == "") {
		return nil, errors.New("give chatId to go on with a chat, or projectId to start one with send_message")
	}
	if strings.TrimSpace(m.params.text("content")) == "" && m.params["attachments"] == nil {
		return nil, errors.New("content is empty; write the prompt for the agent")
	}
	s, via, err := c.sendOnce(ctx, m)
	if err != nil {
		return nil, err
	}
	f := follower{call: c, chatID: s.ChatID, sent: s, after: s.After}
	answer, err := f.follow(ctx, w)
	if _, deleted := errors.AsType[notFound](err); deleted {
		return nil, coded{upstream.MayHaveArrived, fmt.Errorf("the message was sent, but its chat is gone. %w", err)}
	}
	if err != nil {
		return nil, coded{upstream.MayHaveArrived, fmt.Errorf("the message was sent, so do not send it again: call wait_for_chat with chatId %q. Following it failed: %w", s.ChatID, err)}
	}
	if via != "" {
		answer.Duplicate, answer.DuplicateOf, answer.DuplicateVia = true, s.ChatID, via
		answer.Next = "This request was made before, so nothing new was started; a new idempotencyKey would run it again. " + answer.Next
	}
	return answer, nil
}

// transmit sends the message. It is remembered first, so that a crash or a lost
// connection cannot lead to its being sent twice.
func (c *call) transmit(ctx context.Context, m message) (*sent, error) {
	text := m.params.text("content")
	s := &sent{At: time.Now(), CallID: c.from.ID, ChatID: m.params.text("chatId"), ProjectID: m.params.text("projectId"), BuiltIn: builtIn.MatchString(text)}
	s.Request, s.NewChat = m.fingerprint(), s.ChatID == ""
	params := maps.Clone(m.params)
	if !s.BuiltIn { // more text would make it an ordinary prompt
		text = c.attributed(text)
		params["content"] = encode(text)
	}
	s.Digest = textDigest(text)
	twins := 0
	var about *chat
	var err error
	if !s.NewChat {
		if about, err = c.chat(ctx, s.ChatID, defaultEntries); err != nil {
			return nil, err
		}
		if entries := about.entries(); len(entries) > 0 {
			last := entries[len(entries)-1]
			s.After = position{last.ID, last.CreatedAt}
		}
		twins = len(slices.DeleteFunc(slices.Clone(about.Queue), func(q queuedMessage) bool { return textDigest(q.Content) != s.Digest }))
	} else if _, err := c.project(ctx, s.ProjectID); err != nil {
		return nil, err
	}
	if s.Choice, err = c.choose(ctx, m.params, about); err != nil {
		return nil, fmt.Errorf("the message was not sent, since its model could not be chosen: %w", err)
	}
	params["provider"], params["planMode"], params["modelOptions"] = encode(s.Choice.Provider), encode(s.Choice.PlanMode), encode(s.Choice.Options)
	if s.Choice.Model != "" {
		params["model"] = encode(s.Choice.Model)
	}
	if err := c.remember(ctx, m, s); err != nil {
		return nil, fmt.Errorf("the message was not sent, since it could not be recorded: %w", err)
	}

	// A client that hangs up now will try again, and must find the outcome.
	ctx = context.WithoutCancel(ctx)
	result, err := c.client.run(ctx, m.command, params)
	if errors.Is(err, errUnanswered) {
		return nil, coded{upstream.MayHaveArrived, fmt.Errorf("%w. The same call, with the same idempotencyKey, finds out without sending twice", err)}
	}
	if err != nil {
		return nil, errors.Join(err, c.forget(ctx, m))
	}
	var ack object
	_ = json.Unmarshal(result, &ack) // an ack without ids is dealt with below
	s.Accepted, s.ChatID, s.QueuedID = true, cmp.Or(s.ChatID, ack.text("chatId")), ack.text("queuedMessageId")
	if s.QueuedID != "" {
		s.Twins = twins
	}
	if s.ChatID == "" {
		return nil, coded{upstream.MayHaveArrived, errors.New("the message was sent, but Kanna did not say to which chat; look for it with list_chats")}
	}
	if err := c.remember(ctx, m, s); err != nil {
		c.client.log.Warn("cannot record that Kanna accepted a message", "call_id", c.from.ID, "error", err)
	}
	return s, nil
}
