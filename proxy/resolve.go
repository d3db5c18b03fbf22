package proxy

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/postern-mcp/postern/internal/budget"
	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/proxy/internal/catalog"
)

// resolver finds the tool, prompt, resource or task that a request names,
// refuses one that is unknown or hidden, and puts the app's own name in the message.
type resolver struct {
	*call
	d *decision
}

func (r resolver) resolve() error {
	if r.method == wire.CallTool && r.route.signsInBy(r.params.String("name")) {
		r.becomeSignIn()
	} else if r.method == wire.CallTool {
		if err := r.openDoor(); err != nil {
			return err
		}
	}
	switch r.method {
	case wire.CallTool:
		r.d.Input.Tool.Name = r.params.String("name")
		return r.resolveName(catalog.Tools, r.checkToolArguments)
	case wire.GetPrompt:
		return r.resolveName(catalog.Prompts, r.checkPromptArguments)
	case wire.ReadResource, wire.Subscribe:
		return r.resolveResource()
	case wire.Complete:
		return r.resolveReference()
	case wire.Listen:
		return r.dropHiddenSubscriptions()
	}
	if asksAboutTask(r.message.Method) {
		return r.resolveTask()
	}
	if r.params.String("uri") != "" && !slices.Contains(methods, r.method) { // an extension's method that names a resource
		err := r.resolveResource()
		r.d.unlisted = false // its errors may be about something else
		return err
	}
	return nil
}

func unknownItem(k *catalog.Kind, name string) *wire.Error {
	return wire.Errorf(wire.CodeInvalidParams, "Unknown %s: %.200q", k.Noun, name)
}

// find returns an item that the caller may see and that passes the check. The
// list may have changed a moment ago, so it is checked anew before any refusal.
func (r resolver) find(k *catalog.Kind, name string, check func(*catalog.Item) error) (*catalog.Item, error) {
	view := r.lists()
	list, fetched, err := view.Current(r.ctx, k, r.d.Input.Upstream.Launch)
	if err != nil {
		return nil, err
	}
	it, err := r.findIn(list, k, name, check)
	if err == nil || fetched {
		return it, err
	}
	if list, err = view.Recheck(r.ctx, k); err != nil {
		return nil, err
	}
	return r.findIn(list, k, name, check)
}

func (r resolver) findIn(list *catalog.List, k *catalog.Kind, name string, check func(*catalog.Item) error) (*catalog.Item, error) {
	it := r.route.itemNamed(list, name)
	if it == nil {
		return nil, disguised(ruleUnknown, unknownItem(k, name))
	}
	in, hidden, err := visibility(r).hides(k, it)
	r.d.Input.Tool = in.Tool
	switch {
	case err != nil:
		return nil, err
	case hidden:
		return nil, disguised(ruleHidden, unknownItem(k, name))
	case check != nil:
		return it, check(it)
	}
	return it, nil
}

func (r resolver) resolveName(k *catalog.Kind, check func(*catalog.Item) error) error {
	it, err := r.find(k, r.params.String("name"), check)
	if err == nil && it.Name != it.Exposed {
		r.setParams(r.params.With("name", wire.Quote(it.Name)))
	}
	return err
}

func (r resolver) checkToolArguments(tool *catalog.Item) error {
	checker, sent := tool.Schema(), r.arguments()
	r.client.NeedsTask = tool.NeedsTask
	var mismatch *wire.Error
	if r.client.Params, mismatch = checker.Headers(sent, r.header, r.modern() && r.header != nil); mismatch != nil {
		return disguised(ruleProtocol, mismatch)
	}
	arguments, err := budget.Decode(r.ctx, len(sent), func() ([]byte, error) { return checker.Check(sent, r.set.DroppedArguments()) })
	if err != nil && r.ctx.Err() != nil {
		return context.Cause(r.ctx)
	} else if err != nil {
		return misfit(err)
	}
	if !bytes.Equal(arguments, sent) {
		r.setParams(r.params.With("arguments", arguments))
		r.client.Params, _ = checker.Headers(arguments, nil, false) // with none sent, none can disagree
	}
	return nil
}

// misfit keeps the details out of the record: they may quote a value that a path or key would have masked.
func misfit(err error) *refusal {
	return &refusal{rule: ruleSchema, message: "The arguments do not fit the tool's inputSchema", unrecorded: ": " + err.Error() + "."}
}

func (r resolver) checkPromptArguments(prompt *catalog.Item) error {
	var declared []string
	for _, argument := range wire.Elements(prompt.Definition.Get("arguments")) {
		declared = append(declared, wire.ObjectOf(argument).String("name"))
	}
	if clash := r.params.Object("arguments").CheckCase(declared); clash != nil {
		return disguised(ruleProtocol, clash)
	}
	return nil
}

func (r *request) resourceNotFound(uri string) *wire.Error {
	missing := &wire.Error{Code: wire.CodeResourceNotFound, Message: "Resource not found", Data: wire.Object{}.With("uri", wire.Quote(uri)).Bytes()}
	if r.modern() {
		missing.Code = wire.CodeInvalidParams
	}
	return missing
}

func (r resolver) resolveResource() error {
	uri := r.params.String("uri")
	hidden, listed, err := visibility(r).hidesResource(uri, false)
	if err == nil && hidden {
		return disguised(ruleHidden, r.resourceNotFound(uri))
	}
	r.d.unlisted = !listed
	return err
}

// referenceOf says what a completion is for.
func referenceOf(params wire.Object) (*catalog.Kind, string) {
	reference := params.Object("ref")
	if reference.String("type") == "ref/prompt" {
		return catalog.Prompts, reference.String("name")
	}
	return catalog.Templates, reference.String("uri")
}

func (r resolver) resolveReference() error {
	k, name := referenceOf(r.params)
	if reference := r.params.Object("ref").String("type"); reference != "ref/prompt" && reference != "ref/resource" {
		return disguised(ruleProtocol, wire.Errorf(wire.CodeInvalidParams, `params.ref.type must be "ref/prompt" or "ref/resource".`))
	}
	it, err := r.find(k, name, nil)
	if refused, ok := errors.AsType[*refusal](err); ok && k == catalog.Templates && refused.rule == ruleUnknown {
		it, err = r.find(catalog.Resources, name, nil)
	}
	if err == nil && it.Name != name {
		r.setParams(r.params.WithObject("ref", r.params.Object("ref").With("name", wire.Quote(it.Name))))
	}
	return err
}

func (r resolver) resolveTask() (err error) {
	id := r.route.appTaskID(r.params.String("taskId"))
	if r.d.task, err = r.p.tasks.find(r.call, id); err != nil {
		return err
	}
	if r.d.task == nil {
		return disguised(ruleUnknown, errUnknownTask)
	}
	r.trail.record.For, r.client.Session = r.d.task.CallID, cmp.Or(r.d.task.Session, r.client.Session)
	r.setParams(r.params.With("taskId", wire.Quote(id)))
	return nil
}

// dropHiddenSubscriptions leaves in a filter only the resources that the caller may see, and its own tasks.
func (r resolver) dropHiddenSubscriptions() (err error) {
	filter := r.params.Object("notifications")
	if uris := filter.Value(subscribedResources); uris != nil {
		filter = filter.With(subscribedResources, wire.Strings(slices.DeleteFunc(wire.Texts(uris), func(uri string) bool {
			hidden := true
			if err == nil {
				hidden, _, err = visibility(r).hidesResource(uri, false)
			}
			return hidden
		})))
	}
	if ids := filter.Value(subscribedTasks); ids != nil {
		filter = filter.With(subscribedTasks, wire.Strings(slices.DeleteFunc(mapTexts(ids, r.route.appTaskID), func(id string) bool {
			var owned *task
			if err == nil {
				owned, err = r.p.tasks.find(r.call, id)
			}
			return owned == nil
		})))
	}
	if len(filter) > 0 {
		r.setParams(r.params.WithObject("notifications", filter))
	}
	return err
}
