package inbox

import (
	"errors"

	"github.com/postern-mcp/postern/internal/dispatch"
	"github.com/postern-mcp/postern/internal/inbox/source"
	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

// usesKanna reports whether the handler has the default tool and arguments, whose answers this file reads.
func (c *conversation) usesKanna() bool {
	h := c.entry.Handler
	return h != nil && h.Arguments == nil && h.StartArguments == nil
}

// isKannaRepeat says that an earlier attempt left, but not that it arrived.
func isKannaRepeat(outcome dispatch.Outcome) bool {
	return source.PickOutput(outcome.Result, "duplicate") == "true"
}

// kannaProbe is the same call, which sends nothing, waiting long enough to see whether the chat has the message.
func kannaProbe(call dispatch.Request) dispatch.Request {
	call.Arguments = wire.ObjectOf(call.Arguments).With("wait", wire.True).With("timeoutSeconds", wire.Int(10)).Bytes()
	return call
}

// kannaNews is what an answer tells of a message, beyond that the call failed.
type kannaNews struct {
	mayHaveArrived, neverArrived, chatGone bool
}

func readKanna(outcome dispatch.Outcome, failure error) (kannaNews, error) {
	if failure == nil {
		if isKannaRepeat(outcome) && source.PickOutput(outcome.Result, "outcome") == "not_run" {
			return kannaNews{neverArrived: true}, errors.New("the chat never got the message")
		}
		return kannaNews{}, nil
	}
	code := upstream.Failure(wire.ObjectOf(outcome.Result).Object("_meta").String(upstream.FailureKey))
	return kannaNews{code == upstream.MayHaveArrived || code == upstream.KeyReused, code == upstream.NeverArrived, code == upstream.ChatNotFound}, failure
}
