package mcp

import (
	"context"
	"errors"
	"strings"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

// ownSession starts the value of Client.Session, so that an app that gave no
// session id still leaves a value.
const ownSession = "="

// initialize lets a legacy client open its own session with the app.
func (a *app) initialize(ctx context.Context, e *era, from *upstream.Client, message wire.Message, to upstream.Receiver) error {
	var id string
	err := a.exchange(ctx, target{transport: e.transport, revision: from.Revision, from: from}, message, receiver{
		session: func(given string) { id = given },
		receive: func(m wire.Message) error {
			if m.Error != nil && e.modern {
				return &rejection{response: m}
			}
			// Without a session an app can neither ask questions nor send
			// notifications in the old way. If it knows the new way, the bridge does better.
			if m.Result != nil && (id != "" || !e.modern) {
				to.Session(ownSession + id)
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

func hasOwnSession(e *era, from *upstream.Client) bool { return e.legacy && from.Session != "" }

func ownTarget(e *era, from *upstream.Client) target {
	return target{transport: e.transport, revision: from.Revision, session: strings.TrimPrefix(from.Session, ownSession), from: from}
}

// sendPooled serves a legacy client that never sent this app its own initialize, as on the merged endpoint.
func (a *app) sendPooled(ctx context.Context, e *era, from *upstream.Client, message wire.Message, to upstream.Receiver) error {
	if message.Method == wire.Initialized {
		return nil
	}
	return a.inSession(ctx, e, from, legacySessionKey(from), func(s *session) error { return s.call(ctx, from, message, to) })
}

func legacySessionKey(from *upstream.Client) sessionKey {
	return sessionKey{caller: from.Caller, client: from.Key, revision: from.Revision, capabilities: string(capabilitiesOf(from))}
}

func capabilitiesOf(from *upstream.Client) []byte { return wire.ObjectOf(from.Capabilities).Bytes() }

func infoOf(from *upstream.Client) []byte {
	if from.Info == nil {
		return posternInfo
	}
	return from.Info
}
