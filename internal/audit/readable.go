package audit

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/postern-mcp/postern/internal/safetext"
)

// Readable returns a line of the log as one line for a person, with its time in
// the local zone. Control and invisible characters are spelled out, and a value
// with spaces is quoted, so that nothing an agent wrote can pass for a field.
func Readable(line []byte) string { return ReadableIn(line, time.Local) }

// ReadableIn is [Readable] for another zone.
func ReadableIn(line []byte, zone *time.Location) string {
	r, err := parseFields(line)
	if err != nil {
		text, _ := cutText(string(line), maxText)
		return "not an audit record: " + safetext.Text(text)
	}
	when := r.text("time")
	if at, err := time.Parse(time.RFC3339, when); err == nil {
		when = at.In(zone).Format(time.DateTime)
	}
	parts := []string{when, fmt.Sprintf("%-5s", r.text("event"))}
	if r.text("event") == "call" || r.text("event") == "start" {
		parts = append(parts, r.call()...)
	} else {
		parts = append(parts, r.pairs(func(name string) bool { return !isHeaderField(name) })...)
	}
	return safetext.Text(strings.Join(parts, " "))
}

// fields are a record's members, in order.
type fields []field

type field struct {
	name  string
	value jsontext.Value
}

func parseFields(line []byte) (fields, error) {
	in := jsontext.NewDecoder(bytes.NewBuffer(line), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	if token, err := in.ReadToken(); err != nil || token.Kind() != '{' {
		return nil, errNoRecord
	}
	var all fields
	for in.PeekKind() != '}' {
		token, err := in.ReadToken()
		if err != nil {
			return nil, err
		}
		name := token.String()
		value, err := in.ReadValue()
		if err != nil {
			return nil, err
		}
		all = append(all, field{name, value.Clone()})
	}
	return all, nil
}

func (r fields) call() []string {
	what := cmp.Or(r.text("tool"), r.text("method"))
	if upstream := r.text("upstream"); upstream != "" {
		what = upstream + "/" + what
	}
	parts := []string{fmt.Sprintf("%-6s", cmp.Or(r.text("outcome"), "-")), cmp.Or(r.text("caller"), "-"), what}
	if took := r.text("duration_ms"); took != "" {
		parts = append(parts, took+"ms")
	}
	for _, wanted := range []string{"count", "email", "action", "rules", "reason", "call_id", "arguments", "arguments_cut"} {
		if wanted != "action" || r.text("action") != cmp.Or(r.text("tool"), r.text("method")) {
			parts = append(parts, r.pairs(func(name string) bool { return name == wanted })...)
		}
	}
	return parts
}

func (r fields) pairs(wanted func(name string) bool) (pairs []string) {
	for _, f := range r {
		if text := f.text(); wanted(f.name) && text != "" && (f.name != "arguments_cut" || text != "false") {
			pairs = append(pairs, word(f.name)+"="+text)
		}
	}
	return pairs
}

func (r fields) text(name string) string {
	if i := slices.IndexFunc(r, func(f field) bool { return f.name == name }); i >= 0 {
		return r[i].text()
	}
	return ""
}

// text is empty for an empty value.
func (f field) text() string {
	switch raw := string(f.value); {
	case raw == `""` || raw == "null" || raw == "[]" || raw == "{}":
		return ""
	case f.value.Kind() == '"':
		decoded, _ := jsontext.AppendUnquote(nil, raw) // bad UTF-8 comes back replaced
		return word(string(decoded))
	default:
		return raw
	}
}

func word(text string) string {
	if strings.ContainsAny(text, ` "=\`) {
		return strconv.Quote(text)
	}
	return text
}
