package proxy

import (
	"errors"
	"slices"

	"github.com/postern-mcp/postern/internal/audit"
	"github.com/postern-mcp/postern/internal/mask"
	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/policy"
	"github.com/postern-mcp/postern/upstream"
)

const (
	maxInputRequests = 64
	tasksExtension   = "io.modelcontextprotocol/tasks"
)

// errWithheld tells the upstream that its answer went nowhere.
var errWithheld = errors.New("the answer was withheld")

func (c *call) Session(id string) { c.to.Session(id) }

func (c *call) Streaming() { c.to.Streaming() }

// Receive takes each message from the app.
func (c *call) Receive(m wire.Message) error {
	if c.listens() {
		if err := c.redecide(); err != nil {
			return err
		}
	}
	switch {
	case c.answered:
		return errWithheld
	case wire.IsRequest(m):
		return c.ask(m)
	case !wire.IsResponse(m):
		return c.notify(m)
	}
	m, outcome, err := c.review(m)
	if err == nil {
		if err = c.recordEnd(outcome, ""); err == nil {
			return c.deliver(m)
		}
		err = auditError(err)
	}
	if _, refused := errors.AsType[*refusal](err); !refused {
		return err
	}
	refused := c.asRefusal(err)
	if c.input.Action.Risk != policy.RiskRead && outcome != "" {
		refused.message += "\nThe call has run; only its answer is withheld."
	}
	_ = c.refuse(refused) // a request's refusal is no error
	return errWithheld
}

// review returns the response as the client may see it. The outcome is empty while the app is still asking.
func (c *call) review(m wire.Message) (_ wire.Message, outcome string, err error) {
	var masker *mask.Masker
	result := wire.ObjectOf(m.Result)
	switch {
	case m.Error != nil:
		outcome = outcomeError
		if code := wire.Code(m); c.unlisted && (code == wire.CodeResourceNotFound || code == wire.CodeInvalidParams) {
			return c.resourceNotFound(c.params.String("uri")).Response(m.ID), outcome, nil
		}
		masker, err = c.judge("error", m.Error)
	case c.modern() && result.String("resultType") == inputRequired:
		m, err = c.reviewQuestions(m, result)
		if err != nil {
			return m, "", refusalOf(err)
		}
		return m, outcomeOK, nil
	default:
		outcome = outcomeOK
		if result.True("isError") {
			outcome = outcomeError
		}
		if m.Result, err = c.adapt(m.Result, result); err != nil {
			return m, outcome, err
		}
		masker, err = c.judge("result", m.Result)
	}
	if err == nil {
		m, err = maskMessage(masker, c.message.Method, m)
	}
	if err != nil {
		return m, outcome, refusalOf(err)
	}
	if masker != c.masker {
		c.masker, c.record.Arguments = masker, nil
	}
	if c.takeReport(result) {
		outcome = outcomeDuplicate
	}
	return m, outcome, nil
}

// judge asks postern.response, sets its marks, and returns the masks of both stages.
func (c *call) judge(kind string, result []byte) (*mask.Masker, error) {
	decision, err := c.set.Response(c.ctx, &policy.ResponseInput{RequestInput: c.input, Kind: kind, Result: result})
	if err != nil {
		return nil, policyError(err)
	}
	if len(decision.Denials) > 0 {
		return nil, denied(decision.Denials)
	}
	if err := c.mark(decision.Marks); err != nil {
		return nil, err
	}
	if len(decision.Masks) == 0 && len(decision.Filters) == 0 {
		return c.masker, nil
	}
	return c.table.masks.Compile(slices.Concat(c.decision.Masks, decision.Masks), slices.Concat(c.decision.Filters, decision.Filters))
}

func maskMessage(masker *mask.Masker, method string, m wire.Message) (_ wire.Message, err error) {
	switch {
	case m.Result != nil:
		m.Result, err = masker.Result(method, m.Result)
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

// adapt changes in a result what hiding, prefixes and Postern's own part in the protocol require.
func (c *call) adapt(raw []byte, original wire.Object) ([]byte, error) {
	result, changed := withoutOwnKeys(original)
	method := c.message.Method
	if k, isList := kindListedBy(method); isList {
		visible, err := c.visibleItems(k, result)
		if err != nil {
			return nil, err
		}
		result, changed = result.With(kinds[k].field, wire.Array(visible)), true
	}
	if method == wire.Initialize || method == wire.Discover {
		capabilities := result.Object("capabilities").Without("tasks")
		if extensions := capabilities.Object("extensions"); extensions.Get(tasksExtension) != nil {
			capabilities = capabilities.WithObject("extensions", extensions.Without(tasksExtension))
		}
		result, changed = result.With("capabilities", capabilities.Bytes()), true
	}
	if method == wire.Discover {
		result = result.With("supportedVersions", wire.Strings(wire.Revisions))
	}
	// What policy let this caller see is not for a shared cache.
	if result.Get("cacheScope") != nil || c.modern() && wire.Cacheable(method) {
		result, changed = result.With("cacheScope", wire.Quote("private")), true
	}
	if changed {
		return result.Bytes(), nil
	}
	return raw, nil
}

// takeReport moves what an adapter left for the audit log into the record.
func (c *call) takeReport(result wire.Object) (duplicate bool) {
	report := result.Object("_meta").Object(upstream.ReportKey)
	if refs := report.Get("refs"); wire.IsObject(refs) {
		if masked, err := c.masker.Value(refs); err == nil {
			c.record.Refs, _ = audit.Shorten(masked)
		}
	}
	return report.True("duplicate")
}

// reviewQuestions judges each question of an input_required result, and seals its state.
func (c *call) reviewQuestions(m wire.Message, result wire.Object) (wire.Message, error) {
	questions := result.Object("inputRequests")
	if len(questions) > maxInputRequests {
		return m, &refusal{rule: ruleProtocol, message: "The app asked too many questions at once."}
	}
	for _, member := range questions {
		question := wire.ObjectOf(member.Value)
		method := question.String("method")
		masker, err := c.judge("question", questionOf(method, question.Get("params")))
		if err != nil {
			return m, err
		}
		masked, err := maskMessage(masker, method, wire.Message{Method: method, Params: question.Value("params")})
		if err != nil {
			return m, err
		}
		questions = questions.With(member.Name(), wire.Object{}.With("method", wire.Quote(method)).With("params", masked.Params).Bytes())
	}
	// Anything else in the result would pass without postern.response having seen it.
	info := result.Object("_meta").Value(wire.MetaServerInfo)
	state, err := c.sealState(result.String("requestState"))
	if err == nil && info != nil {
		info, err = c.masker.Value(info)
	}
	if err != nil {
		return m, err
	}
	reviewed := wire.Object{}.With("resultType", wire.Quote(inputRequired)).WithObject("inputRequests", questions).
		With("requestState", wire.Quote(state))
	return wire.Message{ID: m.ID, Result: wire.WithMeta(reviewed, wire.MetaServerInfo, info).Bytes()}, nil
}

// notify passes on a notification, or drops one that policy keeps from the caller.
func (c *call) notify(m wire.Message) error {
	if wire.ListChanges[m.Method] != "" {
		c.route.forgetCatalogs()
	}
	// A stream outlives its route only for the sake of calls, and the rules for that upstream may be gone.
	retired := c.method == methodListen && c.route.life.Err() != nil && m.Method != wire.Cancelled
	if !c.streams || retired {
		return nil
	}
	switch params := wire.ObjectOf(m.Params); m.Method {
	case wire.Cancelled:
		id := c.p.questions.withdraw(c, params.Get("requestId"))
		if id == "" {
			return nil
		}
		m.Params = params.With("requestId", []byte(id)).Bytes()
	case wire.ResourceUpdated:
		if hidden, _, err := c.hidesResource(params.String("uri"), c.knownItems); hidden || err != nil {
			return nil //nolint:nilerr // a notice that cannot be judged is dropped
		}
	}
	masker, err := c.judge("notification", questionOf(m.Method, m.Params))
	if err == nil {
		m, err = maskMessage(masker, m.Method, m)
	}
	if err != nil {
		c.noteRules(c.asRefusal(err).rules()...)
		return nil
	}
	return c.to.Receive(m)
}
