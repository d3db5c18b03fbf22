package proxy

import (
	"github.com/postern-mcp/postern/internal/budget"
	"github.com/postern-mcp/postern/internal/mask"
	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/policy"
)

const maxInputRequests = 64

// judge holds an app's messages to one call's terms: postern.response, then filters and masks.
type judge struct {
	*call
	terms *terms
}

// ask asks postern.response, sets its marks, and returns the masks of both stages.
func (j judge) ask(kind string, content []byte, members wire.Object) (*mask.Masker, error) {
	decision, err := budget.Decode(j.ctx, len(content)+len(j.terms.Input.Action.Arguments), func() (*policy.Decision, error) {
		return j.set.Response(j.ctx, &policy.ResponseInput{RequestInput: j.terms.Input, Kind: kind, Result: content, Members: members, Unaccepted: j.terms.unaccepted})
	})
	if err != nil {
		return nil, policyError(err)
	}
	if len(decision.Denials) > 0 {
		return nil, denied(decision.Denials)
	}
	masker, err := j.terms.maskerWith(decision, j.table.masks)
	if err != nil {
		return nil, err
	}
	return masker, setMarks(j.call, j.terms, masker, decision.Marks)
}

// response judges the result or error of a request for method. Members are the result's, or nil if it has not been split.
func (j judge) response(method string, m wire.Message, members wire.Object) (wire.Message, *mask.Masker, error) {
	kind, content := "result", m.Result
	if m.Error != nil {
		kind, content = "error", m.Error
	}
	if method == wire.CallTool || method == wire.ReadResource {
		budget.From(j.ctx).Reuse(content)
	}
	masker, err := j.ask(kind, content, members)
	if err == nil {
		m, err = j.mask(masker, method, m)
	}
	return m, masker, err
}

// request judges a message that has a method. Its kind is "question" or "notification".
func (j judge) request(kind string, m wire.Message) (wire.Message, error) {
	params, changed := withoutOwnKeys(wire.ObjectOf(m.Params))
	if changed {
		m.Params = params.Bytes()
	}
	masker, err := j.ask(kind, wire.Object{}.With("method", wire.Quote(m.Method)).With("params", params.Bytes()).Bytes(), nil)
	if err != nil {
		return m, err
	}
	return j.mask(masker, m.Method, m)
}

// questions judges each of a 2026 app's inputRequests.
func (j judge) questions(all wire.Object) (judged wire.Object, err error) {
	if len(all) > maxInputRequests {
		return nil, &refusal{rule: ruleProtocol, message: "The app asked too many questions at once."}
	}
	for _, member := range all {
		question := wire.ObjectOf(member.Value)
		masked, err := j.request("question", wire.Message{Method: question.String("method"), Params: question.Value("params")})
		if err != nil {
			return nil, err
		}
		judged = judged.With(member.Name(), wire.Object{}.With("method", wire.Quote(masked.Method)).With("params", masked.Params).Bytes())
	}
	return judged, nil
}

// mask masks a message, and counts in the call's record what it has masked.
func (j judge) mask(masker *mask.Masker, method string, m wire.Message) (_ wire.Message, err error) {
	masker = masker.Counting(&j.trail.record.Masked)
	if j.set.HasOwnMasks() {
		masker = masker.ForAnyMasks()
	}
	switch {
	case m.Result != nil:
		m.Result, err = budget.Mask(j.ctx, len(m.Result), func() ([]byte, error) { return masker.Result(method, m.Result) })
	case m.Error != nil:
		m.Error, err = masker.Error(m.Error)
	case m.Params != nil:
		m.Params, err = masker.Params(method, m.Params)
	}
	if err == nil && m.Extra != nil {
		m.Extra, err = masker.Value(m.Extra)
	}
	return m, err
}
