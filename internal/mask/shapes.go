package mask

import "maps"

// shape describes a part of an MCP message, so that an exemption holds only at
// its real position. Whatever has no shape is data, and every mask applies.
// The elements of an array have the array's shape.
type shape struct {
	role     role
	members  members
	others   *shape // of the members not named
	tag      string // the member that chooses among variants
	variants members
}

type members map[string]*shape

type role uint8

const (
	roleStructure    role = iota
	roleAnswer            // a result in which required filters must find their path
	roleOpaque            // ids, cursors and enums: never changed
	roleBinary            // base64, which changes only if it holds text
	roleDefinition        // names and schemas: only patterns and literals apply
	roleOutputSchema      // a definition that masked results must still fit
	roleIcon              // opaque if it is a data: URI
	roleText              // a text block's or resource's text
	roleStructured        // structuredContent
)

func (s *shape) is(r role) bool {
	return s != nil && s.role == r
}

// member returns the shape under a key, and whether the protocol names that key, which must then stay as it is.
func (s *shape) member(key []byte) (_ *shape, isNamed bool) {
	if s == nil {
		return nil, false
	}
	if own := s.members[string(key)]; own != nil {
		return own, true
	}
	return s.others, false
}

// variant returns the shape for the object that src starts with.
func (s *shape) variant(src []byte) *shape {
	if s == nil || s.tag == "" {
		return s
	}
	if tag := field(src, s.tag); len(tag) > 0 && tag[0] == '"' {
		var room [32]byte
		q := scanString(tag, 0)
		if chosen := s.variants[string(unescape(room[:0], tag[q.start:q.end]))]; chosen != nil {
			return chosen
		}
	}
	return s
}

func object(parts ...members) *shape {
	s := &shape{members: members{}}
	for _, part := range parts {
		maps.Copy(s.members, part)
	}
	return s
}

func tagged(tag string, common members, variants map[string]members) *shape {
	s := object(common, members{tag: opaque})
	s.tag, s.variants = tag, members{}
	for name, own := range variants {
		s.variants[name] = object(s.members, own)
	}
	return s
}

func answer(parts ...members) *shape {
	s := object(append(parts, anyResult)...)
	s.role = roleAnswer
	return s
}

var (
	opaque     = &shape{role: roleOpaque}
	encoded    = &shape{role: roleBinary}
	definition = &shape{role: roleDefinition}
	textBody   = &shape{role: roleText}
	structured = &shape{role: roleStructured}

	icons  = object(members{"src": {role: roleIcon}, "mimeType": opaque, "sizes": definition, "theme": opaque})
	titled = members{"name": definition, "title": definition, "icons": icons}

	implementation = object(titled, members{"version": definition})
	meta           = object(members{
		"progressToken":                           opaque,
		"io.modelcontextprotocol/subscriptionId":  opaque,
		"io.modelcontextprotocol/protocolVersion": opaque,
		"io.modelcontextprotocol/related-task":    object(members{"taskId": opaque}),
		"io.modelcontextprotocol/serverInfo":      implementation,
	})

	tool = object(titled, members{
		"description": definition, "inputSchema": definition, "outputSchema": {role: roleOutputSchema},
		"annotations": definition, "execution": definition,
	})
	prompt   = object(titled, members{"description": definition, "arguments": definition})
	resource = object(titled, members{
		"uri": definition, "uriTemplate": definition, "mimeType": opaque, "size": opaque, "annotations": definition,
	})
	contents = object(members{"uri": definition, "mimeType": opaque, "text": textBody, "blob": encoded})

	blockCommon = members{"mimeType": opaque, "annotations": definition}
	blockKinds  = map[string]members{
		"text":          {"text": textBody},
		"image":         {"data": encoded},
		"audio":         {"data": encoded},
		"resource":      {"resource": contents},
		"resource_link": resource.members,
	}
	block      = tagged("type", blockCommon, blockKinds)
	toolOutput = members{"content": block, "structuredContent": structured, "isError": opaque}

	samplingBlock = tagged("type", blockCommon, map[string]members{
		"image":       blockKinds["image"],
		"audio":       blockKinds["audio"],
		"tool_use":    {"id": opaque, "name": definition},
		"tool_result": object(toolOutput, members{"toolUseId": opaque}).members,
	})
	task = members{"taskId": opaque, "status": opaque, "ttl": opaque, "pollInterval": opaque}

	anyParams   = members{"_meta": meta}
	otherParams = object(anyParams)
	elicitation = object(anyParams, members{"mode": opaque, "elicitationId": opaque, "requestedSchema": definition})
	sampling    = object(anyParams, members{
		"messages": object(members{"role": opaque, "content": samplingBlock}),
		"tools":    tool, "toolChoice": definition, "modelPreferences": definition,
		"includeContext": opaque, "maxTokens": opaque, "temperature": opaque,
	})
	paramsShapes = map[string]*shape{
		"elicitation/create":                       elicitation,
		"sampling/createMessage":                   sampling,
		"notifications/progress":                   object(anyParams, members{"progressToken": opaque, "progress": opaque, "total": opaque}),
		"notifications/cancelled":                  object(anyParams, members{"requestId": opaque}),
		"notifications/message":                    object(anyParams, members{"level": opaque}),
		"notifications/resources/updated":          object(anyParams, members{"uri": definition}),
		"notifications/subscriptions/acknowledged": object(anyParams, members{"notifications": definition}),
		"notifications/elicitation/complete":       object(anyParams, members{"elicitationId": opaque}),
		"notifications/tasks/status":               object(anyParams, task),
	}

	anyResult = members{
		"_meta": meta, "resultType": opaque, "ttlMs": opaque, "cacheScope": opaque, "requestState": opaque,
		"inputRequests": {others: tagged("method", nil, map[string]members{
			"elicitation/create":     {"params": elicitation},
			"sampling/createMessage": {"params": sampling},
		})},
	}
	page        = members{"nextCursor": opaque}
	otherResult = answer(page)
	emptyResult = object(anyResult)
	handshake   = object(anyResult, members{
		"protocolVersion": opaque, "supportedVersions": definition, "capabilities": definition, "serverInfo": implementation,
	})
	resultShapes = map[string]*shape{
		"tools/call":               answer(toolOutput, members{"task": object(task)}),
		"tasks/result":             answer(toolOutput),
		"resources/read":           answer(members{"contents": contents}),
		"prompts/get":              answer(members{"messages": object(members{"role": opaque, "content": block})}),
		"initialize":               handshake,
		"server/discover":          handshake,
		"tools/list":               object(anyResult, page, members{"tools": tool}),
		"prompts/list":             object(anyResult, page, members{"prompts": prompt}),
		"resources/list":           object(anyResult, page, members{"resources": resource}),
		"resources/templates/list": object(anyResult, page, members{"resourceTemplates": resource}),
		"tasks/list":               object(anyResult, page, members{"tasks": object(task)}),
		"tasks/get":                object(anyResult, task),
		"tasks/cancel":             object(anyResult, task),
		"completion/complete":      object(anyResult, members{"completion": object(members{"total": opaque, "hasMore": opaque})}),
		"ping":                     emptyResult,
		"logging/setLevel":         emptyResult,
		"resources/subscribe":      emptyResult,
		"resources/unsubscribe":    emptyResult,
		"subscriptions/listen":     emptyResult,
	}

	errorShape = object(members{"code": opaque})
)
