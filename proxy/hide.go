package proxy

import (
	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/policy"
)

// listInput is what postern.list sees of an item.
func (c *call) listInput(k kind, it *item) (in policy.ListInput, err error) {
	in = policy.ListInput{Kind: kinds[k].noun, Item: it.forPolicy, Upstream: c.input.Upstream, Caller: c.input.Caller}
	if k != tools {
		in.Action = policy.Action{Name: wire.ReadResource, Risk: policy.RiskRead}
		if k == prompts {
			in.Action.Name = wire.GetPrompt
		}
		return in, nil
	}
	in.Tool = policy.Tool{Name: it.name, Annotations: it.annotations}
	if in.Tool.Status, err = c.p.options.Pins.Status(c.ctx, c.route.Name, it.name, it.pinned); err != nil {
		return in, storeError(err)
	}
	in.Action, err = c.set.Action(c.ctx, &policy.RequestInput{
		Method: wire.CallTool, Action: policy.Action{Name: it.name}, Tool: in.Tool, Upstream: in.Upstream, Caller: in.Caller,
	})
	if err != nil {
		return in, policyError(err)
	}
	return in, nil
}

func (c *call) hides(k kind, it *item) (policy.ListInput, bool, error) {
	in, err := c.listInput(k, it)
	if err != nil {
		return in, true, err
	}
	hidden, err := c.set.Hide(c.ctx, &in)
	if err != nil {
		return in, true, policyError(err)
	}
	return in, hidden, nil
}

// hidesResource judges a URI by its entry in the list. One that is not listed
// is judged by the URI alone, by entries spelled alike, and by each template that it fits.
func (c *call) hidesResource(uri string, list func(kind) (*listing, error)) (hidden, listed bool, err error) {
	all, err := list(resources)
	if err != nil {
		return true, false, err
	}
	if it := all.items[uri]; it != nil {
		_, hidden, err = c.hides(resources, it)
		return hidden, true, err
	}
	for _, alike := range all.folded()[foldURI(uri)] {
		if _, hidden, err = c.hides(resources, alike); hidden {
			return true, false, err
		}
	}
	bare := wire.Object{}.With("uri", wire.Quote(uri)).With("name", wire.Quote(uri)).Bytes()
	if _, hidden, err = c.hides(resources, &item{forPolicy: bare}); hidden {
		return true, false, err
	}
	if all, err = list(templates); err != nil || isUntidy(uri, all) {
		return true, false, err
	}
	hidden, err = c.hiddenByTemplate(uri, all)
	return hidden, false, err
}

// hiddenByTemplate lets a loose fit to a hidden template count, unless a visible one fits closely.
func (c *call) hiddenByTemplate(uri string, all *listing) (bool, error) {
	var mayBeHidden, fitsVisible bool
	for _, template := range all.items {
		loosely, closely := template.fits(uri)
		if !loosely {
			continue
		}
		_, hidden, err := c.hides(templates, template)
		if err != nil || hidden && closely {
			return true, err
		}
		mayBeHidden, fitsVisible = mayBeHidden || hidden, fitsVisible || closely
	}
	return mayBeHidden && !fitsVisible, nil
}

// visibleItems returns a page's items as the caller may see them.
func (c *call) visibleItems(k kind, page wire.Object) (visible [][]byte, err error) {
	items, err := c.learn(k, page)
	if err != nil {
		return nil, err
	}
	for _, it := range items {
		in, hidden, err := c.hides(k, it)
		if err != nil {
			return nil, err
		}
		if hidden {
			continue
		}
		var overlay []byte
		if k == tools {
			if overlay, err = c.set.Annotations(c.ctx, &in); err != nil {
				return nil, policyError(err)
			}
		}
		visible = append(visible, it.shown(overlay))
	}
	return visible, nil
}

// shown is the item under its exposed name, with a profile's annotations laid over its own.
func (it *item) shown(overlay []byte) []byte {
	if overlay == nil && it.exposed == it.name {
		return it.raw
	}
	definition := it.definition
	if it.exposed != it.name {
		definition = definition.With("name", wire.Quote(it.exposed))
	}
	if overlay != nil {
		annotations := wire.ObjectOf(it.annotations)
		for _, member := range wire.ObjectOf(overlay) {
			annotations = annotations.With(member.Name(), member.Value)
		}
		definition = definition.WithObject("annotations", annotations)
	}
	return definition.Bytes()
}
