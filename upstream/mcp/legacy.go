package mcp

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

// This file serves a legacy client from a legacy app: in the client's own
// session, or in a pooled one if its initialize never reached this app.

const (
	// ownSession starts the value of Client.Session, so that an app that gave no
	// session id still leaves a value. The id follows, and any cookies after a line break.
	ownSession = "="
	// The proxy seals the value into a header, so its size is limited.
	maxSessionValue = 1536
)

// sessionValue is the [upstream.Client.Session] that leads back to a session, even after Postern has restarted.
func (a *app) sessionValue(dest target) string {
	value := ownSession + dest.session
	if a.sse != nil {
		cookies := a.sse.client.cookies.header(cookieKeyOf(dest.from, dest.session), dest.cookies)
		if cookies != "" && len(value)+len(cookies) < maxSessionValue {
			value += "\n" + cookies
		}
	}
	return value
}

func hasOwnSession(e *era, from *upstream.Client) bool { return e.legacy && from.Session != "" }

func ownTarget(e *era, from *upstream.Client) target {
	id, cookies, _ := strings.Cut(strings.TrimPrefix(from.Session, ownSession), "\n")
	return target{transport: e.transport, revision: from.Revision, session: id, cookies: cookies, from: from}
}

// initialize lets a legacy client open its own session with the app.
func (a *app) initialize(ctx context.Context, e *era, from *upstream.Client, message wire.Message, to upstream.Receiver) error {
	dest := target{transport: e.transport, revision: from.Revision, from: from}
	err := a.exchange(ctx, dest, message, receiver{
		session: func(id string) { dest.session = id },
		receive: func(m wire.Message) error {
			// Without a session an app can neither ask questions nor send
			// notifications in the old way. If it knows the new way, the bridge does better.
			if m.Result != nil && (dest.session != "" || !e.modern) {
				to.Session(a.sessionValue(dest))
			}
			return to.Receive(m)
		},
	})
	// Some apps list the old revisions, and refuse them all the same.
	if _, rejected := errors.AsType[*rejection](err); rejected && e.modern {
		return a.sendToModern(ctx, e, from, message, to)
	}
	return err
}

func (a *app) sendInOwnSession(ctx context.Context, e *era, from *upstream.Client, message wire.Message, to upstream.Receiver) error {
	err := a.exchange(ctx, ownTarget(e, from), message, to)
	if errors.Is(err, upstream.ErrSessionLost) && isTaskMethod(message.Method) {
		return to.Receive(unknownTask(message)) // the session was the task's, and need not be the client's
	}
	return err
}

func (a *app) sendPooled(ctx context.Context, e *era, from *upstream.Client, message wire.Message, to upstream.Receiver) error {
	if message.Method == wire.Initialized {
		return nil
	}
	if message.Method == wire.SetLevel {
		// The session may be replaced without the client being told, and the next must get the level too.
		if level := wire.ObjectOf(message.Params).String("level"); slices.Contains(logLevels, level) {
			defer a.clients.of(from).setLogLevel(level)
		}
	}
	return a.inSession(ctx, e, from, legacySessionKey(from), func(s *session) error { return s.call(ctx, from, message, to) })
}

func legacySessionKey(from *upstream.Client) sessionKey {
	return sessionKey{caller: ownerOf(from), client: from.Key, revision: from.Revision, capabilities: string(wire.ObjectOf(from.Capabilities).Bytes())}
}

func infoOf(from *upstream.Client) []byte {
	if from.Info == nil {
		return posternInfo
	}
	return from.Info
}
