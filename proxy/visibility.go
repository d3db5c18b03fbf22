package proxy

import (
	"github.com/postern-mcp/postern/internal/budget"
	"github.com/postern-mcp/postern/internal/pins"
	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/policy"
	"github.com/postern-mcp/postern/proxy/internal/catalog"
)

// visibility asks postern.list what a caller may see, for lists and for calls alike.
type visibility struct {
	*call
	d *decision
}

// inputFor is what postern.list sees of an item.
func (v visibility) inputFor(k *catalog.Kind, it *catalog.Item) (in policy.ListInput, err error) {
	in = policy.ListInput{Kind: k.Noun, Item: it.ForPolicy, Upstream: v.d.Input.Upstream, Caller: v.d.Input.Caller}
	in.Requested = catalog.ListedBy(v.method) == nil
	if k != catalog.Tools {
		in.Action = policy.Action{Name: wire.ReadResource, Risk: policy.RiskRead}
		if k == catalog.Prompts {
			in.Action.Name = wire.GetPrompt
		}
		return in, nil
	}
	status, gone, err := v.p.services.Pins.Status(v.ctx, v.route.Name, it.Name, it.Pinned)
	if err != nil {
		return in, storeError(err)
	}
	in.Tool = policy.Tool{Name: it.Name, Annotations: it.Annotations, HTTP: it.HTTP}
	if in.Tool.Status, err = pins.WithholdRenamed(v.ctx, v.set, in.Upstream, status, gone); err != nil {
		return in, policyError(err)
	}
	in.Action, err = v.set.Action(v.ctx, &policy.RequestInput{
		Method: wire.CallTool, Action: policy.Action{Name: it.Name}, Tool: in.Tool, Upstream: in.Upstream, Caller: in.Caller,
	})
	if err != nil {
		return in, policyError(err)
	}
	return in, nil
}

func (v visibility) hides(k *catalog.Kind, it *catalog.Item) (policy.ListInput, bool, error) {
	in, err := v.inputFor(k, it)
	if err != nil {
		return in, true, err
	}
	hidden, err := v.set.Hide(v.ctx, &in)
	if err != nil {
		return in, true, policyError(err)
	}
	if !hidden && k != catalog.Tools {
		hidden, err = v.hasNoTool()
	}
	return in, hidden || err != nil, err
}

// hasNoTool reports whether the caller is denied each of the app's tools, which closes its resources and prompts too.
func (v visibility) hasNoTool() (bool, error) {
	var listErr error
	denied, err := v.set.DeniesEveryTool(v.ctx, v.d.Input.Upstream, v.d.Input.Caller, func() (names []string, _ error) {
		var tools *catalog.List
		if tools, listErr = v.list(catalog.Tools, v.listens()); listErr == nil {
			for _, tool := range tools.Items {
				names = append(names, tool.Name)
			}
		}
		return names, listErr
	})
	if err != nil && listErr == nil {
		err = policyError(err)
	}
	return denied, err
}

// list returns a list to judge by. With anyAge it waits for the app only if the caller has never had one.
func (v visibility) list(k *catalog.Kind, anyAge bool) (*catalog.List, error) {
	view := v.lists()
	if list, _ := view.Own(k); anyAge && list != nil {
		return list, nil
	}
	list, _, err := view.Current(v.ctx, k, v.d.Input.Upstream.Launch)
	return list, err
}

// hidesResource judges a URI by its entry in the list. One that is not listed
// is judged by the URI alone, by entries spelled alike, and by each template that it fits.
func (v visibility) hidesResource(uri string, anyAge bool) (hidden, listed bool, err error) {
	all, err := v.list(catalog.Resources, anyAge)
	if err != nil {
		return true, false, err
	}
	if it := all.Named(uri); it != nil {
		_, hidden, err = v.hides(catalog.Resources, it)
		return hidden, true, err
	}
	bare := &catalog.Item{ForPolicy: wire.Object{}.With("uri", wire.Quote(uri)).With("name", wire.Quote(uri)).Bytes()}
	for _, alike := range append([]*catalog.Item{bare}, all.SpelledLike(uri)...) {
		if _, hidden, err = v.hides(catalog.Resources, alike); hidden {
			return true, false, err
		}
	}
	if all, err = v.list(catalog.Templates, anyAge); err != nil || catalog.IsUntidy(uri, all) {
		return true, false, err
	}
	hidden, err = v.hiddenByTemplate(uri, all)
	return hidden, false, err
}

// hiddenByTemplate lets a loose fit to a hidden template count, unless a visible one fits closely.
func (v visibility) hiddenByTemplate(uri string, templates *catalog.List) (bool, error) {
	var mayBeHidden, fitsVisible bool
	for _, template := range templates.Items {
		loosely, closely := template.Fits(uri)
		if !loosely {
			continue
		}
		_, hidden, err := v.hides(catalog.Templates, template)
		if err != nil || hidden && closely {
			return true, err
		}
		mayBeHidden, fitsVisible = mayBeHidden || hidden, fitsVisible || closely
	}
	return mayBeHidden && !fitsVisible, nil
}

// shown returns those of the items that the caller may see, as it sees them. Whole is the list that they are from.
func (v visibility) shown(k *catalog.Kind, items []*catalog.Item, whole *catalog.List) (visible [][]byte, err error) {
	if v.query != "" || v.route.searches(k, whole) {
		return v.shownBySearch(whole)
	}
	if err := budget.Build(v.ctx, listCost(items)); err != nil {
		return nil, err
	}
	needsAliases := k == catalog.Tools && v.route.Prefix != "" && v.drawsWidgets()
	for _, it := range items {
		in, hidden, err := v.hides(k, it)
		if err != nil {
			return nil, err
		}
		if hidden {
			continue
		}
		shown, err := v.show(k, it, &in)
		if err != nil {
			return nil, err
		}
		if visible = append(visible, shown); needsAliases && whole.Named(it.Name) == nil && whole.CalledByWidget(v.route.Prefix, it.Name) != nil {
			visible = append(visible, it.WidgetAlias(shown))
		}
	}
	return visible, nil
}

// show returns an item that is not hidden, as the caller sees it.
func (v visibility) show(k *catalog.Kind, it *catalog.Item, in *policy.ListInput) ([]byte, error) {
	if k != catalog.Tools {
		return it.Shown(nil), nil
	}
	if in.Tool.Status != pins.Accepted {
		v.d.unaccepted = append(v.d.unaccepted, it.Name)
	}
	overlay, err := v.set.Annotations(v.ctx, in)
	if err != nil {
		return nil, policyError(err)
	}
	return it.Shown(overlay), nil
}

// listCost is about the memory that it takes to judge, join, mask and merge a list for one client.
func listCost(items []*catalog.Item) (bytes int64) {
	for _, it := range items {
		bytes += 4*int64(len(it.Raw)) + 256
	}
	return bytes
}
