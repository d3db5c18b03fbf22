package proxy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/audit"
	"github.com/postern-mcp/postern/internal/dispatch"
	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/policy"
	"github.com/postern-mcp/postern/proxy/internal/catalog"
	"github.com/postern-mcp/postern/upstream"
)

// At an upstream with per_caller, an MCP app shows nothing to a caller who has not signed in to it. Postern then
// stands in for the app: it greets the client, lists one tool that gives the link, and says when the real ones are there.

const ruleSignIn = "sign-in-needed"

const signInDefinition = `{"name":"%[1]s_sign_in","title":"Sign in to %[2]s",` +
	`"description":"The tools of %[2]s are listed once the user has signed in to it. Call this to get the link at which they do so.",` +
	`"inputSchema":{"type":"object","properties":{}},"annotations":{"readOnlyHint":true,"openWorldHint":false}}`

// accounts is the part of a route that has per_caller.
type accounts struct {
	upstream.PerCaller
	signInTool *catalog.Item
}

// accountsOf returns nil for an upstream at which all callers share one account.
func accountsOf(r Route) *accounts {
	perCaller, ok := r.Upstream.(upstream.PerCaller)
	if !ok {
		return nil
	}
	return &accounts{perCaller, catalog.OwnTools([][]byte{fmt.Appendf(nil, signInDefinition, stemOf(r.Name), r.Name)}).Items[0]}
}

func (r *route) signsInBy(tool string) bool {
	return r.accounts != nil && r.accounts.signInTool.Name == tool
}

// signInOwner returns the upstream whose sign-in tool has a name. With unlisted it goes by the pins too: a client
// remembers the tools of an app that has not listed them to its caller since Postern started, and has to be given the link.
func (m *merged) signInOwner(ctx context.Context, name string, unlisted bool) *route {
	for _, r := range m.table.routes {
		if r.signsInBy(name) {
			return r
		}
		if tool, prefixed := strings.CutPrefix(name, r.Prefix); unlisted && r.accounts != nil && r.listsFor(m.request).Hint(catalog.Tools) == nil &&
			(r.doors.Named(name) != nil || prefixed && m.p.services.Pins.Has(ctx, r.Name, tool)) {
			return r
		}
	}
	return nil
}

// becomeSignIn makes a call of the sign-in tool a tools/list, so that whoever may list the app's tools may have the link.
func (c *call) becomeSignIn() {
	c.method, c.message.Method, c.signsIn = wire.ListTools, wire.ListTools, true
	c.setParams(wire.Object{}.With("_meta", c.params.Value("_meta")))
}

// MayList reports whether policy lets a caller list an upstream's tools.
func (p *Proxy) MayList(ctx context.Context, caller policy.Caller, address, name string) bool {
	table := p.table.Load()
	to := table.named(name)
	if to == nil {
		return false
	}
	sender := request{caller: caller, address: address, revision: wire.Modern}
	_, err := admit(p.newCall(ctx, table, to, sender.derive(wire.ListTools, nil)))
	return err == nil
}

// checkSignIn comes before holds and limits, so that nobody is asked to approve a call that cannot run.
func (c *call) checkSignIn(d *decision) error {
	if c.route.accounts == nil || d.joins != "" || !c.canWait() && !c.signsIn {
		return nil
	}
	return c.route.accounts.SignedIn(c.ctx, &c.client.Call)
}

// signInNeeded is the outcome of a call that lacks its caller's credential.
func signInNeeded(c *call, d *decision, needed *upstream.SignInError) outcome {
	// The app's list was needed before policy could be asked about the call.
	if d.effects == nil {
		if _, err := admit(c.p.newCall(c.ctx, c.table, c.route, c.derive(wire.ListTools, nil))); err != nil && !upstream.NeedsSignIn(err) {
			return stopped(c, d, err)
		}
	}
	refused := &refusal{rule: ruleSignIn, message: c.maskText(d, needed.Reason), link: needed.Link}
	if needed.Link != "" {
		refused.unrecorded = " Ask the user to open this link and sign in, and then make the call again: " + needed.Link
	}
	return outcome{status: dispatch.Denied, recorded: audit.OutcomeDenied, refusal: refused}
}

// standIn answers in the place of an app to which the caller has not signed in.
type standIn struct{ *reviewer }

// sendOrStandIn is [call.send], with an answer of Postern's own wherever a failure would hide the upstream.
func (c *call) sendOrStandIn(to *reviewer) error {
	s := standIn{to}
	switch {
	case c.route.accounts == nil:
		return c.send(to)
	case c.signsIn:
		return s.answer(wire.Object{}.With("content", wire.Array([][]byte{textBlock(
			fmt.Sprintf("The user is signed in to %s. If its tools are not listed yet, the client has to list them again, or connect anew.", c.route.Name))})))
	case c.listens():
		return s.listen()
	}
	err := c.send(to)
	if !upstream.NeedsSignIn(err) || c.query != "" {
		return err
	}
	switch k, method := catalog.ListedBy(c.method), c.message.Method; {
	case k == catalog.Tools:
		return s.answer(wire.Object{}.With(k.Field, wire.Array([][]byte{c.route.accounts.signInTool.Raw})))
	case k != nil:
		return s.answer(wire.Object{}.With(k.Field, wire.Array(nil)))
	case method == wire.Initialize, method == wire.Discover:
		return s.answer(s.greeting())
	case method == wire.Ping, method == wire.SetLevel:
		return s.answer(nil)
	case !wire.IsRequest(c.message):
		return nil
	}
	return err
}

// answer passes by the review, since none of it is the app's, and the sign-in tool must not be pinned as one of the app's.
func (s standIn) answer(result wire.Object) error {
	s.trail.noteRules(ruleSignIn)
	s.out = answered(ownResult(&s.request, result), audit.OutcomeOK)
	return nil
}

func (s standIn) greeting() wire.Object {
	info := wire.Object{}.With("name", wire.Quote(s.route.Name)).With("version", wire.Quote(s.p.services.Version)).Bytes()
	result := wire.Object{}.With("capabilities", mergedCapabilities.Bytes())
	if s.modern() {
		return wire.WithMeta(result.With("supportedVersions", wire.Strings(wire.Revisions)), wire.MetaServerInfo, info)
	}
	return result.With("protocolVersion", wire.Quote(s.revision)).With("serverInfo", info)
}

// listen keeps a client's stream open while its caller signs in and out, and tells it each time to list again.
func (s standIn) listen() error {
	stream := &acknowledgedOnce{Receiver: s.to}
	s.to = stream
	for waited := false; ; waited = true {
		err := s.send(s.reviewer)
		if waited && errors.Is(err, upstream.ErrNoStream) {
			<-s.ctx.Done()
			return nil
		} else if !upstream.NeedsSignIn(err) {
			return err
		}
		if stream.open {
			s.announceChanges()
		} else {
			s.open(stream)
		}
		s.route.accounts.AwaitSignIn(s.ctx, &s.client.Call)
		if s.ctx.Err() == nil {
			s.announceChanges()
		}
		if !pause(s.ctx, time.Second) { // an app may refuse its stream alone
			return nil
		}
	}
}

func (s standIn) notice(method string, params wire.Object) wire.Message {
	return wire.Message{Method: method, Params: wire.WithMeta(params, wire.MetaSubscription, s.message.ID).Bytes()}
}

func (s standIn) open(stream *acknowledgedOnce) {
	stream.Streaming()
	if s.modern() {
		flags, wanted := slices.Collect(maps.Values(wire.ListChanges)), s.params.Object("notifications")
		agreed := wanted.WithoutFunc(func(flag []byte) bool { return !slices.Contains(flags, string(flag)) || !wanted.True(string(flag)) })
		_ = stream.Receive(s.notice(wire.Acknowledged, wire.Object{}.With("notifications", agreed.Bytes()))) // a client that is gone also ends the context
	}
}

func (s standIn) announceChanges() {
	for method, flag := range wire.ListChanges {
		if !s.modern() || s.params.Object("notifications").True(flag) {
			_ = s.to.Receive(s.notice(method, nil)) // a client that is gone also ends the context
		}
	}
}

// acknowledgedOnce is a client's stream, which Postern and the app may each have opened.
type acknowledgedOnce struct {
	upstream.Receiver
	open, acknowledged bool
}

func (a *acknowledgedOnce) Streaming() {
	if !a.open {
		a.open = true
		a.Receiver.Streaming()
	}
}

func (a *acknowledgedOnce) Receive(m wire.Message) error {
	if m.Method == wire.Acknowledged {
		if a.acknowledged {
			return nil
		}
		a.open, a.acknowledged = true, true
	}
	return a.Receiver.Receive(m)
}
