package openapi

import (
	"cmp"
	"mime"
	"slices"
	"strings"

	"github.com/postern-mcp/postern/upstream/openapi/internal/schema"
	"github.com/postern-mcp/postern/upstream/openapi/internal/tree"
)

const (
	jsonType      = "application/json"
	formType      = "application/x-www-form-urlencoded"
	multipartType = "multipart/form-data"
	binaryType    = "application/octet-stream"
)

// format is a family of media types, in the order in which they are preferred.
type format int

const (
	asJSON format = iota
	asForm
	asMultipart
	asLines // of JSON
	asXML
	asFile
)

func formatOf(mediaType string) format {
	switch t := mediaTypeOf(mediaType); {
	case strings.HasSuffix(t, "ndjson"), strings.HasSuffix(t, "jsonl"), strings.HasSuffix(t, "jsonlines"):
		return asLines
	case isJSON(t), strings.HasSuffix(t, "yaml"): // JSON is YAML too
		return asJSON
	case t == formType:
		return asForm
	case strings.HasPrefix(t, "multipart/"):
		return asMultipart
	case strings.HasSuffix(t, "/xml"), strings.HasSuffix(t, "+xml"):
		return asXML
	}
	return asFile
}

func mediaTypeOf(contentType string) string {
	mediaType, _, _ := strings.Cut(contentType, ";")
	return strings.ToLower(strings.TrimSpace(mediaType))
}

func isJSON(contentType string) bool {
	t := mediaTypeOf(contentType)
	return strings.HasSuffix(t, "/json") || strings.HasSuffix(t, "+json")
}

func isMediaType(text string) bool {
	_, _, err := mime.ParseMediaType(text)
	return err == nil && strings.Contains(text, "/") && !strings.ContainsAny(text, "\r\n")
}

// payload is an operation's body as its document has it, in the one media type that is sent.
type payload struct {
	mediaType        string
	schema, encoding *tree.Node
	description      string
	required         bool
}

func (e *entry) readPayload(parameters []*tree.Node) (payload, error) {
	written, err := e.document.Resolve(cmp.Or(e.node.Get("requestBody"), e.swaggerBody(parameters)))
	if written.Kind() != tree.Map {
		return payload{}, err
	}
	var offers []payload
	offer := func(mediaType string, media *tree.Node) {
		offers = append(offers, payload{mediaType, media.Get("schema"), media.Get("encoding"), written.Get("description").Text(), written.Get("required").True()})
	}
	for mediaType, media := range written.Get("content").Members() {
		switch t := mediaTypeOf(mediaType); {
		case t == "application/*+json", (t == "*/*" || t == "application/*" || !isMediaType(mediaType)) && !e.outline(media.Get("schema")).File:
			offer(jsonType, media)
		case isMediaType(mediaType):
			offer(mediaType, media)
		default:
			offer(binaryType, media)
		}
	}
	if offers == nil {
		offer(jsonType, nil)
	}
	best := slices.MinFunc(offers, func(a, b payload) int { return slices.Compare(a.rank(), b.rank()) })
	at := slices.IndexFunc(offers, func(p payload) bool { return formatOf(p.mediaType) == asMultipart })
	if at >= 0 && slices.ContainsFunc(e.outline(best.schema).Properties, func(p schema.Property) bool { return fieldOf(p.Schema).file }) {
		return offers[at], nil
	}
	return best, nil
}

// rank puts plain JSON first. A JSON Patch comes late, since documents tend to give it the schema of the whole object.
func (p *payload) rank() []int {
	t, oddity := mediaTypeOf(p.mediaType), 1
	switch {
	case t == jsonType:
		oddity = 0
	case !isJSON(t) || strings.Contains(t, "json-patch"):
		oddity = 2
	}
	return []int{int(formatOf(t)), oddity}
}

// outline reads a schema to see where it has files.
func (e *entry) outline(n *tree.Node) *schema.Schema {
	s, _ := schema.Fit(e.document, func(c *schema.Converter) *schema.Schema { return c.Convert(n, "", true) })
	return cmp.Or(s, &schema.Schema{})
}

// swaggerBody rewrites Swagger 2.0's body and formData parameters as OpenAPI 3's requestBody.
func (e *entry) swaggerBody(parameters []*tree.Node) *tree.Node {
	consumes := cmp.Or(e.node.Get("consumes"), e.document.Get("consumes")).Texts()
	request, fields, hasFile := tree.NewMap(), tree.NewMap(), false
	var media *tree.Node
	for _, n := range parameters {
		switch placeOf(n) {
		case inBody:
			content := tree.NewMap()
			for _, mediaType := range consumes {
				content.Set(mediaType, n)
			}
			if consumes == nil {
				content.Set("*/*", n)
			}
			return request.Set("description", n.Get("description")).Set("required", n.Get("required")).Set("content", content)
		case inForm:
			// Each parameter serves both as its field's schema and as its encoding.
			media = tree.NewMap().Set("schema", tree.NewMap().Set("properties", fields.Set(n.Get("name").Text(), n))).Set("encoding", fields)
			hasFile = hasFile || n.Get("type").Text() == "file" || n.Get("items", "type").Text() == "file"
			if n.Get("required").True() {
				request.Set("required", n.Get("required"))
			}
		}
	}
	if media == nil {
		return nil
	}
	takes := func(f format) bool {
		return slices.ContainsFunc(consumes, func(t string) bool { return formatOf(t) == f })
	}
	mediaType := formType
	if hasFile || takes(asMultipart) && !takes(asForm) {
		mediaType = multipartType
	}
	return request.Set("content", tree.NewMap().Set(mediaType, media))
}

// convert returns the schema of the argument, which for a format without structure is a text or a file.
func (p *payload) convert(c *schema.Converter) *schema.Schema {
	f := formatOf(p.mediaType)
	s := c.Convert(p.schema, p.description, f != asJSON && f != asForm || !isJSON(p.mediaType) && f == asJSON)
	switch structured := s.Is("object") || s.Is("array") || len(s.Branches()) > 1; {
	case f == asFile && strings.HasPrefix(p.mediaType, "text/") && !s.File && !structured:
		s.Description = strings.TrimSpace(s.Description + " Sent as " + p.mediaType + ".")
		if s.Types == nil {
			s.Types = []string{"string"}
		}
	case f == asFile, f == asXML && !structured:
		return &schema.Schema{File: true, Description: strings.TrimSpace(s.Description + " Sent as " + p.mediaType + ".")}
	case f == asLines && s.Is("object"):
		return &schema.Schema{Types: []string{"array"}, Items: s, Description: "Sent as one line for each item."}
	case (f == asForm || f == asMultipart) && s.Types == nil:
		s.Types = []string{"object"}
	}
	return s
}
