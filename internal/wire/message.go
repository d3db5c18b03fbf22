// Package wire reads and writes MCP's messages, event streams and headers. It
// keeps JSON as it was written, so that digits and unknown fields survive.
package wire

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/postern-mcp/postern/internal/jsonscan"
	"github.com/postern-mcp/postern/upstream"
)

// Message is one JSON-RPC message.
type Message = upstream.Message

const maxIDBytes = 1024

var envelopeKeys = []string{"jsonrpc", "id", "method", "params", "result", "error"}

// ParseRequest reads a client's message. It refuses whatever two parsers could
// read differently, so that what policy sees is what the app runs.
func ParseRequest(data []byte) (Message, *Error) {
	return parse(data, requestBounds)
}

// envelopeOf checks and splits a message. For nearly all of them that takes one pass.
func envelopeOf(data []byte, within bounds) (Object, *Error) {
	envelope := make(Object, 0, 4)
	if jsonscan.Ordinary(data, func(key, value []byte) { envelope = append(envelope, Member{key[1 : len(key)-1], value}) }) && len(envelope) > 0 {
		return envelope, nil
	}
	if !jsontext.Value(data).IsValid() {
		return nil, syntaxError(data)
	}
	if err := within.check(data); err != nil {
		return nil, err
	}
	data = bytes.TrimSpace(data)
	if data[0] == '[' {
		return nil, Errorf(CodeInvalidRequest, "Batches are not accepted. Send each message on its own.")
	}
	envelope, ok := ParseObject(data)
	if !ok {
		return nil, Errorf(CodeInvalidRequest, "A JSON-RPC message must be an object.")
	}
	return envelope, nil
}

func parse(data []byte, within bounds) (Message, *Error) {
	envelope, err := envelopeOf(data, within)
	if err != nil {
		return Message{}, err
	}
	if err := envelope.CheckCase(envelopeKeys); err != nil {
		return Message{}, err
	}
	if envelope.String("jsonrpc") != "2.0" {
		return Message{}, Errorf(CodeInvalidRequest, `The message needs "jsonrpc": "2.0".`)
	}
	message := Message{
		ID:     envelope.Get("id"),
		Method: envelope.String("method"),
		Params: envelope.Value("params"),
		Result: envelope.Get("result"),
		Error:  envelope.Value("error"),
	}
	if message.Error != nil && IsNull(message.Result) {
		message.Result = nil
	}
	if extra := envelope.Without(envelopeKeys...); len(extra) > 0 {
		message.Extra = extra.Bytes()
	}
	if problem := shapeProblem(message, envelope.Get("method") != nil); problem != "" {
		return Message{}, Errorf(CodeInvalidRequest, "%s", problem)
	}
	return message, nil
}

func shapeProblem(m Message, hasMethod bool) string {
	usableID := m.ID != nil && len(m.ID) <= maxIDBytes && (m.ID[0] == '"' || m.ID[0] == '-' || isDigit(m.ID[0]))
	if hasMethod {
		switch {
		case m.Method == "":
			return `"method" must be a string that is not empty.`
		case m.Result != nil || m.Error != nil:
			return `A message with a "method" cannot have a "result" or an "error".`
		case m.ID != nil && !usableID:
			return fmt.Sprintf(`"id" must be a number or a string of at most %d bytes.`, maxIDBytes)
		case m.Params != nil && !IsObject(m.Params):
			return `"params" must be an object.`
		}
		return ""
	}
	switch {
	case (m.Result == nil) == (m.Error == nil) || m.Params != nil:
		return `The message needs exactly one of "method", "result" and "error".`
	case !IsObject(m.Result) && !IsObject(m.Error):
		return `"result" and "error" must be objects.`
	case m.Result != nil && !usableID:
		return `A result needs the "id" of its request.`
	}
	return ""
}

// syntaxError says what is wrong without quoting the input, which may hold a secret.
func syntaxError(data []byte) *Error {
	_, err := jsontext.AppendFormat(nil, data)
	var syntax *jsontext.SyntacticError
	switch {
	case !errors.As(err, &syntax):
		return Errorf(CodeParse, "The message is not valid JSON.")
	case errors.Is(err, jsontext.ErrDuplicateName):
		return Errorf(CodeInvalidRequest, "A key is repeated at byte %d. Send each key once.", syntax.ByteOffset)
	default:
		return Errorf(CodeParse, "The message is not valid JSON in UTF-8, from byte %d.", syntax.ByteOffset)
	}
}

// IsRequest reports whether a message expects a response.
func IsRequest(m Message) bool { return m.Method != "" && m.ID != nil }

// IsResponse reports whether a message is a result or an error.
func IsResponse(m Message) bool { return m.Method == "" }

// Size is at least the length of a message's encoding, unless its method needs escaping.
func Size(m Message) int {
	return 64 + len(m.ID) + len(m.Method) + len(m.Params) + len(m.Result) + len(m.Error) + len(m.Extra)
}

// Append encodes a message on one line.
func Append(dst []byte, m Message) []byte {
	start := len(dst)
	dst = append(dst, `{"jsonrpc":"2.0"`...)
	if m.ID == nil && IsResponse(m) {
		m.ID = []byte("null")
	}
	dst = appendMember(dst, `,"id":`, m.ID)
	if m.Method != "" {
		dst = AppendQuote(append(dst, `,"method":`...), m.Method)
	}
	dst = appendMember(dst, `,"params":`, m.Params)
	dst = appendMember(dst, `,"result":`, m.Result)
	dst = appendMember(dst, `,"error":`, m.Error)
	if len(m.Extra) > len("{}") {
		dst = appendMember(dst, ",", m.Extra[1:len(m.Extra)-1])
	}
	// In valid JSON a line break can only be white space.
	for _, lineBreak := range []byte("\r\n") {
		for rest := dst[start:]; ; {
			at := bytes.IndexByte(rest, lineBreak)
			if at < 0 {
				break
			}
			rest[at] = ' '
			rest = rest[at:]
		}
	}
	return append(dst, '}')
}

func appendMember(dst []byte, name string, value []byte) []byte {
	if value == nil {
		return dst
	}
	return append(append(dst, name...), value...)
}
