package proxy

import (
	"cmp"
	"context"
	"errors"

	"github.com/postern-mcp/postern/internal/audit"
	"github.com/postern-mcp/postern/internal/dispatch"
	"github.com/postern-mcp/postern/internal/mask"
	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/proxy/internal/catalog"
	"github.com/postern-mcp/postern/upstream"
)

// errWithheld tells the upstream that its answer went nowhere.
var errWithheld = errors.New("the answer was withheld")

// reviewer receives all that the app sends back for one call. Notifications and
// questions go on to the client once they are judged; the response becomes the outcome.
type reviewer struct {
	*call
	decision   *decision
	to         upstream.Receiver
	stamp      catalog.Stamp // from before the request left, in case it asks for a list
	known      *catalog.List // set if the catalog answers in the app's place
	appSession string
	asked      askedQuestions
	out        outcome // has a status once the response has come
}

func newReviewer(c *call, d *decision, to upstream.Receiver) *reviewer {
	d.CallID = c.client.ID
	return &reviewer{call: c, decision: d, to: to, stamp: c.route.lists.Stamp(d.Input.Upstream.Launch)}
}

func (r *reviewer) Session(id string) {
	r.appSession = id
	r.to.Session(id)
}

func (r *reviewer) Streaming() { r.to.Streaming() }

func (r *reviewer) Receive(m wire.Message) error {
	// An open stream is held to the policy now in force.
	if current := r.p.services.Policy.Current(); r.listens() && current != r.set {
		r.set = current
		if err := (admission{r.call, r.decision}).decide(); err != nil {
			r.out = r.ending(err) // more may come before the upstream has stopped
			return err
		}
	}
	switch {
	case r.out.status != "":
		return errWithheld
	case wire.IsRequest(m):
		return r.question(m)
	case !wire.IsResponse(m):
		return r.notification(m)
	}
	recorded := audit.OutcomeOK
	result := wire.ObjectOf(m.Result)
	if m.Error != nil || result.True("isError") {
		recorded = audit.OutcomeError
	}
	reviewed, err := r.response(m, result)
	if err != nil {
		r.out = withheld(r.call, r.decision, err)
		return errWithheld
	}
	report := result.Object("_meta").Object(upstream.ReportKey)
	if refs := report.Get("refs"); wire.IsObject(refs) {
		r.trail.record.Refs, _ = recordable(r.decision.masker, refs)
	}
	if report.True("duplicate") {
		recorded = audit.OutcomeDuplicate
	}
	r.out = answered(reviewed, recorded)
	return nil
}

// finish returns the outcome, once the upstream has returned with err.
func (r *reviewer) finish(err error) outcome {
	r.p.questions.forget(r.asked)
	return r.ending(err)
}

func (r *reviewer) ending(err error) outcome {
	sent := !errors.Is(err, upstream.ErrNotSent) && !errors.Is(err, upstream.ErrSessionLost)
	_, refused := errors.AsType[*refusal](err)
	switch {
	case r.out.status != "":
		return r.out
	case refused:
		return withheld(r.call, r.decision, err)
	case errors.Is(err, upstream.ErrNoStream):
		return outcome{status: dispatch.Answered, recorded: audit.OutcomeOK, sent: true, failure: &failure{cause: err}}
	case r.listens() && sent && r.ctx.Err() != nil, err == nil && (r.message.Method == "" || r.listens()):
		return answered(wire.Message{}, audit.OutcomeOK)
	case err == nil && !wire.IsRequest(r.message):
		return answered(wire.Message{}, "") // a notification that was delivered gets no record
	}
	return failed(r.call, r.decision, cmp.Or(err, errNoResponse), sent)
}

// judge returns the judge of what belongs to the call itself.
func (r *reviewer) judge() judge { return judge{r.call, &r.decision.terms} }

// response returns the response as the client may see it.
func (r *reviewer) response(m wire.Message, result wire.Object) (_ wire.Message, err error) {
	d, code := r.decision, wire.Code(m)
	switch resultType := result.String("resultType"); {
	case d.task != nil:
		return d.task.judge(r.call).taskResponse(m, result)
	case d.unlisted && (code == wire.CodeResourceNotFound || code == wire.CodeInvalidParams):
		return r.resourceNotFound(r.params.String("uri")).Response(m.ID), nil
	case r.modern() && resultType == inputRequired:
		return r.inputRequired(m, result)
	case r.method == wire.CallTool && (r.modern() && resultType == "task" || r.asksForTask() && wire.IsObject(result.Get("task"))):
		return r.judge().newTask(m, result, r.appSession)
	case m.Error == nil:
		if err := keepSubscription(r.call); err != nil {
			return m, err
		}
		if m.Result, err = r.adapt(m.Result, result); err != nil {
			return m, err
		}
	}
	var masker *mask.Masker
	if m, masker, err = r.judge().response(r.message.Method, m, result); err == nil {
		d.masker = masker // postern.response's masks cover the recorded arguments too
	}
	return m, err
}

// adapt changes in a result what hiding, prefixes and Postern's own part in the protocol require.
func (r *reviewer) adapt(raw []byte, original wire.Object) ([]byte, error) {
	result, changed := withoutOwnKeys(original)
	method := r.message.Method
	if k := catalog.ListedBy(method); k != nil {
		visible, err := r.visibleItems(k, result)
		if err != nil {
			return nil, err
		}
		result, changed = result.With(k.Field, wire.Array(visible)), true
		if whole, _ := r.lists().Own(k); r.route.searches(k, whole) {
			result = result.Without("nextCursor")
		}
	}
	if method == wire.Discover {
		result, changed = result.With("supportedVersions", wire.Strings(wire.Revisions)), true
	}
	// What policy let this caller see is not for a shared cache.
	if result.Get("cacheScope") != nil || r.modern() && wire.Cacheable(method) {
		result, changed = result.With("cacheScope", wire.Quote("private")), true
	}
	if changed {
		return result.Bytes(), nil
	}
	return raw, nil
}

func (r *reviewer) visibleItems(k *catalog.Kind, page wire.Object) ([][]byte, error) {
	shows := visibility{r.call, r.decision}
	if r.known != nil {
		return shows.shown(k, r.known.Items, r.known)
	}
	// A parameter or a key of _meta that Postern does not know may have narrowed the list.
	first := r.params.Value("cursor") == nil && len(r.params.Without("_meta", "cursor")) == 0 &&
		len(r.params.Object("_meta").Without(nestedKeys["_meta"]...).Without("traceparent", "tracestate")) == 0
	items, err := r.lists().Learn(r.ctx, k, r.stamp, page, first)
	if _, refused := errors.AsType[*refusal](err); err != nil && !refused {
		return nil, &refusal{rule: ruleProtocol, message: failureText(r.route, err, func(text string) string { return r.maskText(r.decision, text) })}
	} else if err != nil {
		return nil, err
	}
	whole, _ := r.lists().Own(k)
	return shows.shown(k, items, whole)
}

// receiveKnownList answers a list through the catalog, which goes on fetching when the client can wait no longer.
func (r *reviewer) receiveKnownList(k *catalog.Kind) (err error) {
	p, caller := r.p, r.caller.ID
	if r.known, err = r.lists().FetchWithin(r.ctx, k, r.patience, func() { p.streams.announceChanges(caller) }); r.known == nil {
		return cmp.Or(err, context.DeadlineExceeded)
	}
	return r.Receive(wire.Message{ID: r.message.ID, Result: wire.EmptyObject})
}

// inputRequired judges each question of such a result, and seals the decision into its state.
func (r *reviewer) inputRequired(m wire.Message, result wire.Object) (wire.Message, error) {
	questions, err := r.judge().questions(result.Object("inputRequests"))
	var state string
	if err == nil {
		state, err = r.decision.seal(r.call, result.String("requestState"))
	}
	// Anything else in the result would pass without postern.response having seen it.
	info := result.Object("_meta").Value(wire.MetaServerInfo)
	if err == nil && info != nil {
		info, err = r.decision.masker.Value(info)
	}
	if err != nil {
		refused := *refusalOf(err)
		refused.unfinished = true
		return m, &refused
	}
	reviewed := wire.Object{}.With("resultType", wire.Quote(inputRequired)).WithObject("inputRequests", questions).With("requestState", wire.Quote(state))
	return wire.Message{ID: m.ID, Result: wire.WithMeta(reviewed, wire.MetaServerInfo, info).Bytes()}, nil
}

// notification passes one on, or drops it if policy keeps it from the caller.
func (r *reviewer) notification(m wire.Message) error {
	if wire.ListChanges[m.Method] != "" {
		r.route.lists.Invalidate()
	}
	// A stream outlives its route only for the sake of calls, and the rules for that upstream may be gone.
	retired := r.method == methodListen && r.route.life.Err() != nil && m.Method != wire.Cancelled
	if !r.streams || retired {
		return nil
	}
	switch params := wire.ObjectOf(m.Params); m.Method {
	case wire.Cancelled:
		id := r.p.questions.withdraw(r.asked, params.Get("requestId"))
		if id == "" {
			return nil
		}
		m.Params = params.With("requestId", []byte(id)).Bytes()
	case wire.ResourceUpdated:
		if hidden, _, err := (visibility{r.call, r.decision}).hidesResource(params.String("uri"), true); hidden || err != nil {
			return nil //nolint:nilerr // a notice that cannot be judged is dropped
		}
	case wire.Acknowledged:
		if agreed := params.Object("notifications"); agreed.Value(subscribedTasks) != nil {
			ids := wire.Strings(mapTexts(agreed.Get(subscribedTasks), r.route.clientTaskID))
			m.Params = params.WithObject("notifications", agreed.With(subscribedTasks, ids)).Bytes()
		}
	}
	m, err := r.aside("notification", m)
	if err != nil {
		r.trail.noteRules(shownRefusal(r.call, r.decision, err).rules()...)
		return nil
	}
	return r.to.Receive(m)
}
