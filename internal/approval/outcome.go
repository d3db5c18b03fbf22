package approval

import (
	"context"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/dispatch"
	"github.com/postern-mcp/postern/internal/wire"
)

// Answer is what kind of answer the app gave to a hold that is [Done].
type Answer string

// The kinds of [Answer].
const (
	AnswerResult   Answer = "result"
	AnswerError    Answer = "error"    // a JSON-RPC error, or a result with isError
	AnswerQuestion Answer = "question" // input_required: the call goes on once its client has answered
)

func answerOf(o dispatch.Outcome) (_ Answer, reason string) {
	switch result := wire.ObjectOf(o.Result); {
	case o.Status != dispatch.Answered:
		return "", o.Message
	case o.Error != nil || result.True("isError"):
		return AnswerError, "The app answered with an error."
	case result.String("resultType") == "input_required":
		return AnswerQuestion, "The app has questions for the client, so the call has not finished."
	}
	return AnswerResult, ""
}

// Label is the state for a person, to whom "done" would mean that the call succeeded.
func (h *HeldCall) Label() string {
	if h.Answer == AnswerError || h.Answer == AnswerQuestion {
		return string(h.Answer)
	}
	return string(h.State)
}

var summaries = map[State]string{
	Pending:   "It waits for a decision.",
	Approved:  "It has not run yet. A server checks it again and runs it once.",
	Running:   "It is running.",
	Done:      "It ran.",
	Unknown:   "It may have run.",
	Rejected:  "It will not run.",
	Cancelled: "It will not run.",
	Expired:   "It expired, and did not run.",
	Refused:   "It was then refused, and did not run.",
	Failed:    "It could not be sent, and did not run.",
	Replaced:  "It has not run.",
}

// Summary tells a person, in sentences, what has become of the call so far.
func (h *HeldCall) Summary() string {
	if needs := h.Needs(); h.State == Pending && needs != "" {
		return "It needs " + needs + "."
	}
	return strings.TrimSpace(summaries[h.State] + " " + h.Reason)
}

// Watch returns a hold once it has ended or if it is pending, and otherwise as it is after patience. Unlike [Service.Await], it needs no running server.
func (s *Service) Watch(ctx context.Context, id string, patience time.Duration) (HeldCall, error) {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(25 * time.Millisecond) {
		if state, err := s.store.HoldState(ctx, id); err != nil || State(state).Ended() || State(state) == Pending {
			break
		}
	}
	return s.Get(ctx, id)
}
