package proxy

import (
	"errors"
	"fmt"
	"slices"

	"github.com/postern-mcp/postern/internal/wire"
)

// resolve finds the tool, prompt or resource that the request names, refuses
// one that is unknown or hidden, and puts the app's own name in the message.
func (c *call) resolve() (err error) {
	switch c.method {
	case wire.CallTool:
		err = c.resolveTool()
	case wire.GetPrompt:
		err = c.resolvePrompt()
	case wire.ReadResource, wire.Subscribe:
		err = c.resolveResource()
	case wire.Complete:
		err = c.resolveReference()
	case wire.Listen:
		err = c.dropHiddenSubscriptions()
	}
	if refused, ok := errors.AsType[*refusal](err); ok && refused.cause == nil {
		c.learnMasks()
	}
	return err
}

func unknownItem(k kind, name string) *wire.Error {
	return wire.Errorf(wire.CodeInvalidParams, "Unknown %s: %.200q", kinds[k].noun, name)
}

// find returns an item that the caller may see and that passes the check. The
// list may have changed a moment ago, so it is fetched anew before any refusal.
func (c *call) find(k kind, name string, check func(*item) error) (*item, error) {
	listed, err := c.current(k)
	if err != nil {
		return nil, err
	}
	it, err := c.findIn(listed, k, name, check)
	if err == nil || listed.fetched.After(c.began) {
		return it, err
	}
	if listed, err = c.p.fetch(c.ctx, c.route, k, &c.request); err != nil {
		return nil, err
	}
	return c.findIn(listed, k, name, check)
}

func (c *call) findIn(listed *listing, k kind, name string, check func(*item) error) (*item, error) {
	it := listed.items[name]
	if it == nil {
		return nil, disguised(ruleUnknown, unknownItem(k, name))
	}
	in, hidden, err := c.hides(k, it)
	c.input.Tool = in.Tool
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

func (c *call) resolveTool() error {
	c.input.Tool.Name = c.params.String("name")
	it, err := c.find(tools, c.input.Tool.Name, c.checkArguments)
	if err == nil {
		c.useOwnName(it)
	}
	return err
}

func (c *call) useOwnName(it *item) {
	if it.name != it.exposed {
		c.setParams(c.params.With("name", wire.Quote(it.name)))
	}
}

func (c *call) checkArguments(tool *item) error {
	checker, err := tool.schema()
	if err != nil {
		return &refusal{rule: ruleSchema, message: fmt.Sprintf("The tool's inputSchema is not valid, so no call to it can be checked (%s). It has to be mended in the app.", err)}
	}
	var mismatch *wire.Error
	if c.client.Params, mismatch = checker.Headers(c.arguments(), c.header, c.modern() && c.header != nil); mismatch != nil {
		return disguised(ruleProtocol, mismatch)
	}
	if err := checker.Check(c.arguments()); err != nil {
		// The details may quote a value that a path or key would have masked.
		return &refusal{rule: ruleSchema, message: "The arguments do not fit the tool's inputSchema", unrecorded: ": " + err.Error() + "."}
	}
	return nil
}

func (c *call) resolvePrompt() error {
	it, err := c.find(prompts, c.params.String("name"), func(prompt *item) error {
		var declared []string
		for _, argument := range wire.Elements(prompt.definition.Get("arguments")) {
			declared = append(declared, wire.ObjectOf(argument).String("name"))
		}
		if clash := c.params.Object("arguments").CheckCase(declared); clash != nil {
			return disguised(ruleProtocol, clash)
		}
		return nil
	})
	if err == nil {
		c.useOwnName(it)
	}
	return err
}

func (r *request) resourceNotFound(uri string) *wire.Error {
	missing := &wire.Error{Code: wire.CodeResourceNotFound, Message: "Resource not found", Data: wire.Object{}.With("uri", wire.Quote(uri)).Bytes()}
	if r.modern() {
		missing.Code = wire.CodeInvalidParams
	}
	return missing
}

func (c *call) resolveResource() error {
	uri := c.params.String("uri")
	hidden, listed, err := c.hidesResource(uri, c.current)
	if err == nil && hidden {
		return disguised(ruleHidden, c.resourceNotFound(uri))
	}
	c.unlisted = !listed
	return err
}

// referenceOf says what a completion is for.
func referenceOf(params wire.Object) (kind, string) {
	reference := params.Object("ref")
	if reference.String("type") == "ref/prompt" {
		return prompts, reference.String("name")
	}
	return templates, reference.String("uri")
}

func (c *call) resolveReference() error {
	k, name := referenceOf(c.params)
	if reference := c.params.Object("ref").String("type"); reference != "ref/prompt" && reference != "ref/resource" {
		return disguised(ruleProtocol, wire.Errorf(wire.CodeInvalidParams, `params.ref.type must be "ref/prompt" or "ref/resource".`))
	}
	it, err := c.find(k, name, nil)
	if refused, ok := errors.AsType[*refusal](err); ok && k == templates && refused.rule == ruleUnknown {
		it, err = c.find(resources, name, nil)
	}
	if err == nil && it.name != name {
		c.setParams(c.params.WithObject("ref", c.params.Object("ref").With("name", wire.Quote(it.name))))
	}
	return err
}

func (c *call) dropHiddenSubscriptions() (err error) {
	filter := c.params.Object("notifications")
	if filter.Value("resourceSubscriptions") == nil {
		return nil
	}
	visible := slices.DeleteFunc(wire.Texts(filter.Get("resourceSubscriptions")), func(uri string) bool {
		hidden := true
		if err == nil {
			hidden, _, err = c.hidesResource(uri, c.current)
		}
		return hidden
	})
	c.setParams(c.params.WithObject("notifications", filter.With("resourceSubscriptions", wire.Strings(visible))))
	return err
}
