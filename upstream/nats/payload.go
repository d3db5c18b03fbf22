package nats

import (
	"bytes"
	"encoding/base64"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/postern-mcp/postern/internal/wire"
)

const (
	// JSON past these bounds is given as text, so that no publisher can make a whole answer unreadable.
	maxDepth        = 32
	maxNumberLength = 100
	// How far a cut in text moves back to fall between two words.
	maxWordBytes = 4096
)

type message struct {
	Subject   string         `json:"subject"`
	TS        int64          `json:"ts"`
	Size      int            `json:"size"`
	Payload   jsontext.Value `json:"payload"`
	Encoding  string         `json:"encoding,omitzero"` // empty for JSON
	Truncated bool           `json:"truncated,omitzero"`
}

// newMessage keeps at most limit bytes of the data. It cuts where masks still
// recognise what is left: half a secret matches no pattern.
func newMessage(subject string, data []byte, limit int) message {
	m := message{Subject: subject, TS: time.Now().UnixMilli(), Size: len(data), Truncated: len(data) > limit}
	if m.Payload = startOfJSON(data, limit); m.Payload != nil {
		return m
	}
	if text := startOfText(data, limit); isText(text) {
		m.Encoding, m.Payload = "text", wire.Quote(string(text))
	} else {
		m.Encoding, m.Payload = "base64", wire.Quote(base64.StdEncoding.EncodeToString(data[:min(len(data), limit)]))
	}
	return m
}

// startOfJSON returns the values that lie whole within the limit, with the open
// brackets closed after them. It is nil unless the data is JSON that far.
func startOfJSON(data []byte, limit int) jsontext.Value {
	if len(data) <= limit && !jsontext.Value(data).IsValid() {
		return nil
	}
	var kept, closers, closersAtKept []byte
	decoder := jsontext.NewDecoder(bytes.NewBuffer(data))
	for {
		before := decoder.InputOffset()
		token, err := decoder.ReadToken()
		if err != nil {
			return nil
		}
		end := int(decoder.InputOffset())
		if end > limit {
			break
		}
		switch token.Kind() {
		case '{':
			closers = append([]byte{'}'}, closers...)
		case '[':
			closers = append([]byte{']'}, closers...)
		case '}', ']':
			closers = closers[1:]
		case '0':
			if !isModest(bytes.TrimLeft(data[before:end], ",: \t\r\n")) {
				return nil
			}
		}
		if len(closers) > maxDepth {
			return nil
		}
		if len(closers) == 0 {
			if len(bytes.TrimSpace(data[end:])) > 0 {
				return nil // lines of JSON, or prose that starts with a number
			}
			return bytes.Clone(data[:end])
		}
		if kind, length := decoder.StackIndex(decoder.StackDepth()); kind == '[' || length%2 == 0 { // not after a key
			kept, closersAtKept = data[:end], closers
		}
	}
	if kept == nil {
		return nil
	}
	return append(bytes.Clone(kept), closersAtKept...)
}

// isModest reports whether every JSON reader takes a number.
func isModest(number []byte) bool {
	_, exponent, _ := bytes.Cut(bytes.ToLower(number), []byte("e"))
	return len(number) <= maxNumberLength && len(bytes.TrimLeft(exponent, "+-")) <= 2
}

// startOfText cuts after the last whole line, or else word, or else character.
func startOfText(data []byte, limit int) []byte {
	if len(data) <= limit {
		return data
	}
	from := max(0, limit-maxWordBytes)
	for _, breaks := range []string{"\n", " \t"} {
		if i := bytes.LastIndexAny(data[from:limit+1], breaks); i >= 0 && from+i > 0 {
			return data[:from+i]
		}
	}
	end := limit
	for end > 0 && end > limit-utf8.UTFMax && !utf8.RuneStart(data[end]) {
		end--
	}
	return data[:end]
}

// isText takes colour codes for text, so that masks reach a log that has them.
func isText(data []byte) bool {
	const escape = 0x1b
	return utf8.Valid(data) && !bytes.ContainsFunc(data, func(r rune) bool { return r < ' ' && r != escape && !unicode.IsSpace(r) })
}
