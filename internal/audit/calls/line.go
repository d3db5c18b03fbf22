package calls

import (
	"bytes"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// line is what a search needs of a record, as pieces of its text. Decoding each into a struct takes several times as long.
type line struct {
	event, callID, caller, email, upstream, method, tool, action, outcome []byte
	approvalID, approvedBy, state, by, byEmail                            []byte
	rules                                                                 []byte // in JSON
	count                                                                 int    // of the calls that it stands for
}

type lineReader struct {
	text    bytes.Buffer
	decoder jsontext.Decoder
	line    line
}

// read returns nil for what is no JSON object. Its result is good until the next call.
func (r *lineReader) read(text []byte) *line {
	r.text, r.line = *bytes.NewBuffer(text), line{count: 1}
	r.decoder.Reset(&r.text, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if token, err := r.decoder.ReadToken(); err != nil || token.Kind() != '{' {
		return nil
	}
	for r.decoder.PeekKind() != '}' {
		name, value := r.next(text), r.next(text)
		if name == nil || value == nil {
			return nil
		}
		r.line.set(name[1:len(name)-1], value)
	}
	return &r.line
}

func (r *lineReader) next(text []byte) []byte {
	value, err := r.decoder.ReadValue()
	if err != nil {
		return nil
	}
	end := int(r.decoder.InputOffset())
	return text[end-len(value) : end]
}

func (l *line) set(name, value []byte) {
	switch string(name) {
	case "rules":
		l.rules = value
	case "count":
		count, _ := strconv.Atoi(string(value))
		l.count = max(1, count)
	}
	field := l.textField(name)
	switch {
	case field == nil || value[0] != '"':
	case bytes.IndexByte(value, '\\') < 0:
		*field = value[1 : len(value)-1]
	default:
		*field, _ = jsontext.AppendUnquote(nil, value) // bad UTF-8 comes back replaced
	}
}

func (l *line) textField(name []byte) *[]byte {
	switch string(name) {
	case "event":
		return &l.event
	case "call_id":
		return &l.callID
	case "caller":
		return &l.caller
	case "email":
		return &l.email
	case "upstream":
		return &l.upstream
	case "method":
		return &l.method
	case "tool":
		return &l.tool
	case "action":
		return &l.action
	case "outcome":
		return &l.outcome
	case "approval_id":
		return &l.approvalID
	case "approved_by":
		return &l.approvedBy
	case "state":
		return &l.state
	case "by":
		return &l.by
	case "by_email":
		return &l.byEmail
	}
	return nil
}
