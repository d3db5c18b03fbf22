package nats

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	natsgo "github.com/nats-io/nats.go"

	"github.com/postern-mcp/postern/internal/selector"
	"github.com/postern-mcp/postern/internal/wire"
)

// A burst waits in memory until it is read. Past this, or one message of the largest size, the rest is dropped.
const pendingBytes = 16 << 20

// capture is one call of capture_messages, and its answer.
type capture struct {
	Subject    string    `json:"subject"`
	DurationMs int       `json:"durationMs"`
	Count      int       `json:"count"`
	Messages   []message `json:"messages"`
	Truncated  bool      `json:"truncated,omitzero"`
	Note       string    `json:"note,omitzero"`

	most         int // messages
	room         int // bytes that payloads may still take
	payloadBytes int
	cut          int // payloads
	mask         func(string) string
}

func (b *bus) run(ctx context.Context, caller selector.Caller, c *capture) error {
	select {
	case b.captures <- struct{}{}:
		defer func() { <-b.captures }()
	default:
		return fmt.Errorf("%d captures are running, which is the most. Try again in a few seconds", maxCaptures)
	}
	conn, err := b.connect(ctx, caller)
	if err != nil {
		return err
	}
	defer conn.Close()
	err = c.listen(ctx, conn)
	switch {
	case errors.Is(err, natsgo.ErrPermissionViolation):
		return fmt.Errorf("the NATS server does not let this caller's NATS user subscribe to %q. Choose another subject, "+
			"or have the operator widen that user's permissions or check the upstream's credentials", c.Subject)
	case err != nil:
		return fmt.Errorf("the capture at %s broke off (%w). Try again; the NATS server's log should say why", b.address, err)
	}
	return nil
}

func (c *capture) listen(ctx context.Context, conn *natsgo.Conn) error {
	subscription, err := conn.SubscribeSync(c.Subject)
	if err != nil {
		return err
	}
	// The time starts once the server has the subscription, and has had its chance to refuse it.
	err = errors.Join(
		subscription.SetPendingLimits(-1, max(pendingBytes, int(conn.MaxPayload()))),
		subscription.AutoUnsubscribe(c.most),
		conn.FlushTimeout(connectTimeout),
	)
	if err != nil {
		return err
	}
	window, cancel := context.WithTimeout(ctx, time.Duration(c.DurationMs)*time.Millisecond)
	defer cancel()
	dropped := false
	for c.Count < c.most && c.room > 0 {
		received, err := subscription.NextMsgWithContext(window)
		switch {
		case err == nil:
			c.add(received)
		case errors.Is(err, natsgo.ErrSlowConsumer):
			dropped = true
		case ctx.Err() != nil, window.Err() == nil:
			return err
		default:
			c.report(dropped)
			return nil
		}
	}
	c.report(dropped)
	return nil
}

func (c *capture) add(received *natsgo.Msg) {
	limit := min(c.payloadBytes, c.room)
	m := newMessage(received.Subject, received.Data, limit)
	if m.Encoding == "base64" && c.hasSecret(received.Data[:min(len(received.Data), limit+maxWordBytes)]) {
		m.Payload = wire.Quote(wire.Placeholder)
	}
	if m.Truncated {
		c.cut++
	}
	c.room -= min(len(received.Data), limit)
	c.Messages = append(c.Messages, m)
	c.Count++
}

func (c *capture) hasSecret(data []byte) bool {
	text := strings.ToValidUTF8(string(data), "\n")
	return c.mask != nil && c.mask(text) != text
}

func (c *capture) report(dropped bool) {
	var notes []string
	if c.cut > 0 {
		notes = append(notes, fmt.Sprintf("%d of the payloads were cut; one may take %d bytes, or what is left of the capture's.", c.cut, c.payloadBytes))
	}
	if c.room == 0 && c.Count < c.most {
		notes = append(notes, "The capture ended early because its payloads used up its bytes. Choose a narrower subject.")
	}
	if dropped {
		notes = append(notes, "Messages came faster than they were read, and some were dropped.")
	}
	c.Truncated, c.Note = len(notes) > 0, strings.Join(notes, " ")
}
