package openapi

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"mime"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"net/url"
	"path"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream/openapi/internal/schema"
)

// Outside JSON each value repeats the keys that lead to it, and 1e999 has all its digits, so a small call could make a huge request.
const (
	maxGrowthBytes = 2 << 20
	valueBytes     = 32 // about what it takes to set one value apart
)

// body is how the argument of that name is sent.
type body struct {
	mediaType string
	file      bool             // the whole argument is a file
	fields    map[string]field // of a form
	xml       *schema.Schema
}

// field is one member of a form.
type field struct {
	style       *style // nil if the document gives none, so that an object is JSON
	contentType string
	file        bool // it may be a file
	text        bool // it may be something else
}

func fieldOf(s *schema.Schema) (f field) {
	for _, branch := range s.Branches() {
		switch {
		case branch.Items != nil:
			item := fieldOf(branch.Items)
			f.file, f.text = f.file || item.file, f.text || item.text
		case branch.File:
			f.file = true
		case branch.Is("string"):
			f.text = true
		}
	}
	return f
}

func (b *body) complete(p *payload, s *schema.Schema) {
	switch b.file = s.File; formatOf(b.mediaType) {
	case asXML:
		b.xml = s
		s.XML.Name = cmp.Or(s.XML.Name, path.Base(cmp.Or(p.schema.Get("$ref").Text(), "root")))
	case asForm, asMultipart:
		b.fields = map[string]field{}
		for _, branch := range s.Branches() {
			for _, property := range branch.Properties {
				f, encoding := fieldOf(property.Schema), p.encoding.Get(property.Name)
				f.contentType, _, _ = strings.Cut(encoding.Get("contentType").Text(), ",")
				if cmp.Or(encoding.Get("style"), encoding.Get("explode"), encoding.Get("type")) != nil {
					f.style = new(styleOf(encoding, inForm))
				}
				b.fields[property.Name] = f
			}
		}
	}
}

func (b *body) encode(value []byte, reserved reserved, taken map[string]bool) (content []byte, contentType string, err error) {
	if b.file {
		f, err := fileOf(value, b.mediaType)
		return f.content, f.contentType, err
	}
	kind := formatOf(b.mediaType)
	if (b.fields != nil || kind == asXML) && growth(value, 0) > maxGrowthBytes {
		return nil, "", errGrowth
	}
	if err := b.checkKeys(value, reserved, taken); err != nil {
		return nil, "", err
	}
	switch {
	case kind == asMultipart:
		return b.multipart(wire.ObjectOf(value))
	case kind == asForm && wire.IsObject(value):
		var pairs []pair
		for _, member := range wire.ObjectOf(value) {
			pairs = append(pairs, b.fields[member.Name()].pairs(member.Name(), member.Value, escape)...)
		}
		content = []byte(strings.Join(encodePairs(pairs), "&"))
	case kind == asXML:
		content, err = encodeXML(b.xml, value)
	case kind == asLines && isArray(value):
		for _, item := range wire.Elements(value) {
			line, _ := jsontext.AppendFormat(nil, item) // the proxy has parsed it
			content = append(append(content, line...), '\n')
		}
	case isJSON(b.mediaType):
		content = value
	default:
		content = []byte(textOf(value))
	}
	return content, strings.Replace(b.mediaType, "text/*", "text/plain", 1), err
}

var errGrowth = fmt.Errorf("would grow by over %d MiB when each value is written out with its keys. Send fewer values in one call", maxGrowthBytes>>20)

// growth is about how many bytes a value gains when it is written out. It stops counting past the limit.
func growth(value []byte, keyBytes int) int {
	added := keyBytes + valueBytes
	switch {
	case wire.IsObject(value):
		for _, member := range wire.ObjectOf(value) {
			if added += growth(member.Value, keyBytes+len(member.Name())); added > maxGrowthBytes {
				break
			}
		}
	case isArray(value):
		for item := range wire.EachElement(value) {
			if added += growth(item, keyBytes); added > maxGrowthBytes {
				break
			}
		}
	case !wire.IsString(value):
		added += len(textOf(value))
	}
	return added
}

// checkKeys minds that many servers read a form and the query as one. A key that the
// document does not declare must not stand in for one that policy has read elsewhere.
func (b *body) checkKeys(value []byte, reserved reserved, taken map[string]bool) error {
	var names, inner []string
	for _, member := range wire.ObjectOf(value) {
		names = append(names, member.Name())
		if f := b.fields[member.Name()]; f.style != nil && f.style.explode && f.style.kind != "deepObject" {
			for _, exploded := range wire.ObjectOf(member.Value) {
				inner = append(inner, exploded.Name())
			}
		}
	}
	if b.fields != nil && wire.IsString(value) {
		written, _ := url.ParseQuery(strings.ReplaceAll(wire.Text(value), ";", "&")) // it returns all that it could read
		for name := range written {
			names = append(names, name)
		}
	}
	for i, name := range append(names, inner...) {
		_, declared := b.fields[name]
		if fold(name) == fold(methodOverride) || declared && i >= len(names) || b.fields != nil && !declared && (reserved.has(inQuery, name) || taken[fold(name)]) {
			return errTakenKey(name)
		}
	}
	return nil
}

func (f field) pairs(name string, value []byte, escape func(string) string) []pair {
	switch {
	case f.style != nil:
		return f.style.pairs(name, value, escape)
	case isJSON(f.contentType) && !wire.IsString(value) && !wire.IsNull(value):
		return style{json: true}.pairs(name, value, escape)
	}
	return style{explode: true}.items(name, value, escape)
}

func (b *body) multipart(members wire.Object) (content []byte, contentType string, err error) {
	var out bytes.Buffer
	writer := multipart.NewWriter(&out)
	for _, member := range members {
		parts, err := b.fields[member.Name()].parts(member.Name(), member.Value)
		if err != nil {
			return nil, "", fmt.Errorf("has a field %.100q that %w", member.Name(), err)
		}
		for _, p := range parts {
			if strings.ContainsFunc(p.field+p.name, unicode.IsControl) {
				return nil, "", errors.New("cannot have a control character in a key or a filename")
			}
			header := textproto.MIMEHeader{"Content-Disposition": {`form-data; name="` + inQuotes.Replace(p.field) + `"`}}
			if p.name != "" {
				header["Content-Disposition"][0] += `; filename="` + inQuotes.Replace(p.name) + `"`
			}
			if isMediaType(p.contentType) && !strings.Contains(p.contentType, "*") {
				header.Set("Content-Type", p.contentType)
			}
			part, _ := writer.CreatePart(header) // a buffer takes every write
			_, _ = part.Write(p.content)
		}
	}
	err = writer.Close()
	return out.Bytes(), mediaTypeOf(b.mediaType) + "; boundary=" + writer.Boundary(), err
}

// inQuotes escapes as browsers do.
var inQuotes = strings.NewReplacer(`"`, "%22", `\`, "%5C")

// part is one part of a multipart body.
type part struct {
	field string
	file
}

func (f field) parts(name string, value []byte) (parts []part, err error) {
	if !f.file {
		contentType := f.contentType
		if items := itemsOf(value); f.style == nil && len(items) > 0 && wire.IsObject(items[0]) {
			contentType = cmp.Or(contentType, jsonType)
		}
		for _, p := range f.pairs(name, value, verbatim) {
			parts = append(parts, part{p.name, file{content: []byte(p.value), contentType: contentType}})
		}
		return parts, nil
	}
	for _, item := range itemsOf(value) {
		given := wire.ObjectOf(item)
		if isFile := wire.IsString(item) && !f.text || given.Get("text") != nil || given.Get("base64") != nil || given.Get("filename") != nil; !isFile {
			parts = append(parts, part{name, file{content: []byte(textOf(item))}})
			continue
		}
		content, err := fileOf(item, "*/*")
		if err != nil {
			return nil, err
		}
		if given.Value("content_type") == nil && isMediaType(f.contentType) && !strings.Contains(f.contentType, "*") {
			content.contentType = f.contentType
		}
		content.name = cmp.Or(content.name, "file")
		parts = append(parts, part{name, content})
	}
	return parts, nil
}

type file struct {
	name, contentType string
	content           []byte
}

// fileOf reads a file's argument. The caller may choose its type only within a range such as image/*.
func fileOf(value []byte, declared string) (f file, err error) {
	given := wire.ObjectOf(value)
	f = file{name: given.String("filename"), contentType: declared, content: []byte(wire.Text(value) + given.String("text"))}
	if wire.IsObject(value) && (given.Value("text") == nil) == (given.Value("base64") == nil) {
		return f, errors.New("needs either text or base64")
	}
	if given.Value("base64") != nil {
		if f.content, err = base64.RawStdEncoding.DecodeString(strings.TrimRight(given.String("base64"), "=\r\n")); err != nil {
			return f, errors.New("has base64 that cannot be decoded")
		}
	}
	family, isRange := strings.CutSuffix(mediaTypeOf(declared), "/*")
	if !isRange {
		return f, nil
	}
	f.contentType = cmp.Or(given.String("content_type"), mime.TypeByExtension(path.Ext(f.name)), http.DetectContentType(f.content))
	// The app would read a form's fields, which nothing has checked.
	if kind := formatOf(f.contentType); !isMediaType(f.contentType) || kind == asForm || kind == asMultipart ||
		family != "*" && !strings.HasPrefix(mediaTypeOf(f.contentType), family+"/") {
		return f, fmt.Errorf("needs a content_type that fits %s, and is no form's", declared)
	}
	return f, nil
}
