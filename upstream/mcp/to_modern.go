package mcp

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

const (
	maxRounds = 32
	// An app that wants another round but asks nothing is not ready yet.
	emptyRoundDelay = 250 * time.Millisecond
)

// sendToModern takes a legacy client's message to a modern app. What needs a
// session, which the app lacks, is answered here.
func (a *app) sendToModern(ctx context.Context, e *era, from *upstream.Client, message wire.Message, to upstream.Receiver) error {
	if wire.IsResponse(message) {
		a.clients.answer(from, message)
	}
	dest := target{transport: e.transport, revision: wire.Modern, from: from}
	params := wire.ObjectOf(message.Params)
	switch {
	case isExtensionNotification(message):
		message.Params = a.modernParams(from, params).Bytes()
		return a.exchange(ctx, dest, message, to)
	case !wire.IsRequest(message):
		return nil
	case isTaskMethod(message.Method):
		return to.Receive(unknownTask(message))
	}
	var refusal *wire.Error
	switch message.Method {
	case wire.Initialize:
		return a.initializeFromDiscover(ctx, dest, message, to)
	case wire.Ping:
	case wire.SetLevel:
		if level := params.String("level"); slices.Contains(logLevels, level) {
			a.clients.of(from).setLogLevel(level)
		} else {
			refusal = wire.Errorf(wire.CodeInvalidParams, "The level must be one of %v.", logLevels)
		}
	case wire.Subscribe, wire.Unsubscribe:
		refusal = a.clients.of(from).subscribe(ctx, params.String("uri"), message.Method == wire.Subscribe)
	default:
		return a.callModern(ctx, dest, message, to)
	}
	if refusal != nil {
		return to.Receive(refusal.Response(message.ID))
	}
	return to.Receive(wire.Message{ID: message.ID, Result: wire.EmptyObject})
}

// modernParams adds what a modern request says about its client.
func (a *app) modernParams(from *upstream.Client, params wire.Object) wire.Object {
	meta := modernMeta(params.Object("_meta"), withoutTasks(wire.ObjectOf(from.Capabilities)).Bytes(), infoOf(from))
	if level := a.clients.logLevel(from); level != "" {
		meta = meta.With(wire.MetaLogLevel, wire.Quote(level))
	}
	return params.WithObject("_meta", meta)
}

func (a *app) initializeFromDiscover(ctx context.Context, dest target, request wire.Message, to upstream.Receiver) error {
	response, _, err := a.ask(ctx, dest, wire.Discover, a.modernParams(dest.from, nil))
	if err != nil {
		return err
	}
	response.ID = request.ID
	if response.Result != nil {
		found := wire.ObjectOf(response.Result)
		info := found.Object("_meta").Value(wire.MetaServerInfo)
		if info == nil {
			info = posternInfo
		}
		response.Result = legacyResult(wire.Discover, found).Without("supportedVersions").
			With("protocolVersion", wire.Quote(wire.LegacyRevision(wire.ObjectOf(request.Params).String("protocolVersion")))).
			With("capabilities", withoutTasks(found.Object("capabilities")).Bytes()).
			With("serverInfo", info).Bytes()
	}
	return to.Receive(response)
}

// callModern repeats a request for as long as the app has questions, and puts those to the client in mid-call:
// https://modelcontextprotocol.io/specification/2026-07-28/basic/patterns/mrtr
func (a *app) callModern(ctx context.Context, dest target, request wire.Message, to upstream.Receiver) error {
	params := a.modernParams(dest.from, wire.ObjectOf(request.Params))
	if request.Method == wire.CallTool {
		params = params.Without("task")
	}
	for round := range maxRounds {
		var required wire.Object
		request.Params = params.Bytes()
		err := a.exchange(ctx, dest, request, receiver{streaming: to.Streaming, receive: func(m wire.Message) error {
			if m.Result != nil {
				result := wire.ObjectOf(m.Result)
				if result.String("resultType") == "input_required" {
					required = result
					return nil
				}
				m.Result = legacyResult(request.Method, result).Bytes()
			}
			return to.Receive(m)
		}})
		if round > 0 {
			err = afterStart(err)
		}
		if err != nil || required == nil {
			return err
		}
		responses, err := a.askClient(ctx, dest.from, required.Object("inputRequests"), to)
		if err != nil {
			if task := a.suspendedTask(dest, params, required.String("requestState")); task != nil {
				task.cancel(ctx)
			}
			return afterStart(err)
		}
		params = params.WithObject("inputResponses", responses).With("requestState", required.Value("requestState"))
	}
	return fmt.Errorf("it still had questions after %d rounds", maxRounds)
}

func (a *app) askClient(ctx context.Context, from *upstream.Client, questions wire.Object, to upstream.Receiver) (responses wire.Object, err error) {
	if len(questions) == 0 {
		return nil, sleep(ctx, emptyRoundDelay)
	}
	for _, member := range questions {
		question := wire.ObjectOf(member.Value)
		id := wire.Quote(rand.Text())
		params := question.Object("params")
		if params.String("mode") == "url" {
			params = params.With("elicitationId", id) // required until 2026
		}
		if question.String("method") == "" {
			return nil, unreadable(errors.New("a question has no method"))
		}
		answer, err := a.clients.ask(ctx, from, wire.Message{ID: id, Method: question.String("method"), Params: params.Bytes()}, to)
		if err != nil {
			return nil, err
		}
		if answer.Error != nil {
			return nil, fmt.Errorf("its question %.100s got no answer: %.300s", question.String("method"), errorText(answer))
		}
		responses = responses.With(member.Name(), answer.Result)
	}
	return responses, nil
}

// legacyResult removes what a legacy client would stumble over.
func legacyResult(method string, result wire.Object) wire.Object {
	result = wire.WithMeta(result.Without("resultType"), wire.MetaServerInfo, nil)
	if wire.Cacheable(method) {
		result = result.Without("ttlMs", "cacheScope")
	}
	// Until 2026 structured content had to be an object. The text content says the same.
	switch method {
	case wire.CallTool:
		if !wire.IsObject(result.Get("structuredContent")) {
			result = result.Without("structuredContent")
		}
	case wire.ListTools:
		tools := wire.Elements(result.Get("tools"))
		for i, raw := range tools {
			if tool := wire.ObjectOf(raw); tool.Get("outputSchema") != nil && tool.Object("outputSchema").String("type") != "object" {
				tools[i] = tool.Without("outputSchema").Bytes()
			}
		}
		result = result.With("tools", wire.Array(tools))
	}
	return result
}
