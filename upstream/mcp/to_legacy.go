package mcp

import (
	"context"
	"errors"
	"slices"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

var logLevels = []string{"debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}

// sendToLegacy takes a modern client's request to a legacy app, in a pooled session.
func (a *app) sendToLegacy(ctx context.Context, e *era, from *upstream.Client, message wire.Message, to upstream.Receiver) error {
	if !wire.IsRequest(message) && !isExtensionNotification(message) {
		return nil
	}
	if isTaskMethod(message.Method) {
		return to.Receive(unknownTask(message))
	}
	params := wire.ObjectOf(message.Params)
	meta := params.Object("_meta")
	key := sessionKey{caller: ownerOf(from), revision: from.Revision, capabilities: string(withoutTasks(meta.Object(wire.MetaCapabilities)).Bytes())}
	if level := meta.String(wire.MetaLogLevel); slices.Contains(logLevels, level) {
		key.logLevel = level
	}
	round := &modernRequest{request: message, progressToken: meta.Value(wire.MetaProgress), logLevel: key.logLevel, to: to}
	if state := params.String("requestState"); state != "" {
		return a.resume(ctx, from, state, params.Object("inputResponses"), round)
	}

	named := *from
	named.Info = meta.Value(wire.MetaClientInfo)
	from = &named
	meta = meta.Without(wire.MetaRevision, wire.MetaCapabilities, wire.MetaClientInfo, wire.MetaLogLevel)
	message.Params = params.Without("inputResponses", "requestState", "task").WithObject("_meta", meta).Bytes()

	return a.inSession(ctx, e, from, key, func(s *session) error {
		round.session = s
		switch {
		case message.Method == wire.Discover:
			return round.discover(ctx)
		case message.Method == wire.Listen:
			return s.serveListen(ctx, from, message, to)
		case wire.TargetKey(message.Method) != "" && canBeAsked([]byte(key.capabilities)):
			return a.follow(ctx, a.startCall(ctx, s, from, message), round)
		}
		return s.call(ctx, from, message, receiver{streaming: to.Streaming, receive: func(m wire.Message) error {
			if wire.IsRequest(m) {
				return a.exchange(ctx, s.target(from), answerWithoutClient(m), discard)
			}
			return round.pass(m)
		}})
	})
}

// modernRequest is one request of a modern client: a whole call, or one round of a call with questions.
type modernRequest struct {
	request       wire.Message
	progressToken []byte
	logLevel      string
	session       *session
	to            upstream.Receiver
}

// pass hands on a notification or the response, in its modern form.
func (r *modernRequest) pass(m wire.Message) error {
	switch {
	case m.Result != nil:
		return r.finish(wire.Completed(r.request.Method, wire.ObjectOf(m.Result)))
	case m.Error != nil:
		m.ID = r.request.ID
		if code, retired := retiredCodes[wire.Code(m)]; retired {
			m.Error = wire.ObjectOf(m.Error).With("code", wire.Int(code)).Bytes()
		}
	case m.Method == wire.Progress && r.progressToken != nil:
		// Each round of a call has its own token.
		m = withProgressToken(m, r.progressToken)
	case m.Method == wire.LogMessage && r.logLevel != "":
		if slices.Index(logLevels, wire.ObjectOf(m.Params).String("level")) < slices.Index(logLevels, r.logLevel) {
			return nil
		}
	case m.Method == wire.Progress, m.Method == wire.LogMessage, m.Method == wire.Cancelled, m.Method == wire.TaskStatus, isChangeNotification(m.Method):
		return nil
	}
	return r.to.Receive(m)
}

// retiredCodes maps the error codes that a modern server must not send.
var retiredCodes = map[int]int{
	wire.CodeResourceNotFound: wire.CodeInvalidParams,
	wire.CodeURLElicitation:   wire.CodeInternal,
}

func (r *modernRequest) finish(result wire.Object) error {
	result = wire.WithMeta(result, wire.MetaServerInfo, r.session.initializeResult.Value("serverInfo"))
	return r.to.Receive(wire.Message{ID: r.request.ID, Result: result.Bytes()})
}

// discover answers from the handshake, once a ping has shown that it still holds.
func (r *modernRequest) discover(ctx context.Context) error {
	_, err := r.session.ask(ctx, wire.Ping, nil)
	if errors.Is(err, upstream.ErrNotSent) || errors.Is(err, upstream.ErrSessionLost) {
		return err
	}
	result := r.session.initializeResult.Without("protocolVersion", "serverInfo").With("supportedVersions", wire.Strings(wire.Revisions))
	result = result.With("capabilities", withoutTasks(result.Object("capabilities")).Bytes())
	return r.finish(wire.Completed(wire.Discover, result))
}
