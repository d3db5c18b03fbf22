package proxy

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/proxy/internal/catalog"
)

// An upstream that is down now may have any of these later.
var (
	mergedCapabilities = wire.ObjectOf([]byte(`{"tools":{"listChanged":true},"prompts":{"listChanged":true},` +
		`"resources":{"listChanged":true,"subscribe":true},"completions":{},"logging":{}}`))
	legacyTasks = []byte(`{"list":{},"cancel":{},"requests":{"tools":{"call":{}}}}`)
)

// The capabilities under which an app names its extensions.
var extensionKeys = []string{"extensions", "experimental"}

// discover asks each upstream by server/discover in either era, since that opens no session that the client would have to carry.
func (m *merged) discover(ctx context.Context) []wire.Message {
	capabilities, info := m.self()
	asker := request{caller: m.caller, address: m.address, revision: wire.Modern, recordedRevision: m.revision}
	asker.params = wire.WithMeta(wire.WithMeta(nil, wire.MetaCapabilities, capabilities), wire.MetaClientInfo, info)
	part := *asker.derive(wire.Discover, nil)
	switch m.method {
	case wire.Discover:
		part = *m.request
	case wire.Initialize:
		part.method = m.method
	}
	responses := make([]wire.Message, len(m.table.routes))
	m.eachRoute(ctx, mergeTimeout, func(ctx context.Context, i int, to *route) {
		if responses[i], _ = m.ask(ctx, to, part); responses[i].Result != nil {
			var ids []string
			for _, key := range extensionKeys {
				for _, extension := range wire.ObjectOf(responses[i].Result).Object("capabilities").Object(key) {
					ids = append(ids, extension.Name())
				}
			}
			if len(ids) > 0 || to.accounts == nil || to.extensions.Load() == nil { // else Postern may have greeted in the app's place
				to.extensions.Store(&ids)
			}
		}
	})
	return responses
}

// greet joins the upstreams' instructions and extensions.
func (m *merged) greet(ctx context.Context) error {
	responses := m.discover(ctx)
	if refused, allRefused := refusedByAll(responses); allRefused {
		return m.respond(refused)
	}
	capabilities := mergedCapabilities
	var sections []string
	for i, response := range responses {
		greeting, of := wire.ObjectOf(response.Result), m.table.routes[i]
		for _, key := range extensionKeys {
			for _, extension := range greeting.Object("capabilities").Object(key) {
				if known := capabilities.Object(key); known.Get(extension.Name()) == nil {
					capabilities = capabilities.WithObject(key, known.With(extension.Name(), extension.Value))
				}
			}
		}
		if text := strings.TrimSpace(greeting.String("instructions")); text != "" {
			heading := "# " + of.Name
			if of.Prefix != "" {
				heading += " (the names of its tools start with " + of.Prefix + ")"
			}
			sections = append(sections, heading+"\n\n"+text)
		}
	}
	var result wire.Object
	if len(sections) > 0 {
		result = result.With("instructions", wire.Quote(strings.Join(sections, "\n\n")))
	}
	info := wire.Object{}.With("name", wire.Quote("postern")).With("version", wire.Quote(m.p.services.Version)).Bytes()
	if m.modern() {
		capabilities = capabilities.WithObject("extensions", capabilities.Object("extensions").With(wire.TasksExtension, wire.EmptyObject))
		result = wire.WithMeta(result.With("supportedVersions", wire.Strings(wire.Revisions)), wire.MetaServerInfo, info)
	} else {
		result = result.With("protocolVersion", wire.Quote(m.revision)).With("serverInfo", info)
		capabilities = capabilities.WithObject("extensions", capabilities.Object("extensions").Without(wire.TasksExtension)).With("tasks", legacyTasks)
	}
	return m.respond(ownResult(m.request, result.With("capabilities", capabilities.Bytes())))
}

// toExtension passes a method that MCP itself lacks to the one upstream that can be meant: the owner of the resource that
// it names, or the one whose extension its name belongs to, or the only one with an extension. No other may see its params.
func (m *merged) toExtension(ctx context.Context) error {
	if uri := m.params.String("uri"); uri != "" {
		if owner := m.findOwner(ctx, catalog.Resources, uri); owner != nil {
			return m.p.forward(ctx, m.table, owner, m.request, m.to)
		}
	}
	owners := m.extensionOwners(ctx, m.method)
	if len(owners) == 0 {
		// The methods of these two are known, and this is none of them. An upstream that has not answered may have any.
		owners = slices.DeleteFunc(slices.Clone(m.table.routes), func(r *route) bool {
			return r.extensions.Load() != nil && !r.hasExtension(func(id string) bool { return id != wire.TasksExtension && id != wire.UIExtension })
		})
	}
	if len(owners) == 1 && owners[0].extensions.Load() != nil {
		return m.p.forward(ctx, m.table, owners[0], m.request, m.to)
	}
	unknown := methodNotFound(m.method)
	if len(owners) > 1 {
		unknown.Message += ". Several upstreams could be meant, so send it to /mcp/NAME."
	}
	return m.reject(unknown)
}

// extensionOwners returns the upstreams with an extension that a method is named after.
func (m *merged) extensionOwners(ctx context.Context, method string) []*route {
	if slices.ContainsFunc(m.table.routes, func(r *route) bool { return r.extensions.Load() == nil }) {
		m.discover(ctx)
	}
	return slices.DeleteFunc(slices.Clone(m.table.routes), func(r *route) bool {
		return !r.hasExtension(func(id string) bool { return belongsTo(method, id) })
	})
}

func (r *route) hasExtension(match func(id string) bool) bool {
	ids := r.extensions.Load()
	return ids != nil && slices.ContainsFunc(*ids, match)
}

// belongsTo matches "com.example/search/run" and "search/run" with the extension "com.example/search".
func belongsTo(method, extension string) bool {
	method += "/"
	return strings.HasPrefix(method, extension+"/") || strings.HasPrefix(method, path.Base(extension)+"/")
}
