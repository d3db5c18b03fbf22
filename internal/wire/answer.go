package wire

import (
	"bytes"
	"encoding/json"

	"github.com/go-json-experiment/json/jsontext"
)

// ParseAnswer reads an upstream's message. The app has done its work by now, so
// JSON that a JavaScript client could read is repaired, and not refused.
func ParseAnswer(data []byte) (Message, error) {
	message, err := parse(data, answerBounds)
	if err != nil {
		if repaired := repair(data); repaired != nil {
			message, err = parse(repaired, answerBounds)
		}
	}
	if err != nil {
		return Message{}, err
	}
	return message, nil
}

// ParseValue reads JSON that an adapter will put inside an answer, as [ParseAnswer] would. It returns nil for anything else.
func ParseValue(data []byte) []byte {
	if value := bytes.TrimSpace(repair(data)); len(value) > 0 && answerBounds.check(value) == nil {
		return value
	}
	return nil
}

// Batch returns the elements of an upstream's JSON array, and any other data as it is.
func Batch(data []byte) [][]byte {
	if bytes.HasPrefix(bytes.TrimLeft(data, "\ufeff \t\r\n"), []byte("[")) {
		if repaired := repair(data); repaired != nil {
			return Elements(repaired)
		}
	}
	return [][]byte{data}
}

// repair returns the JSON that TextDecoder and JSON.parse make of data, or nil.
// A byte order mark goes. Invalid UTF-8 becomes U+FFFD, as does half a surrogate
// pair, which an app writes when it cuts text inside an emoji. Of a repeated key
// only the last value stays, so that no client can read one that the masks did not.
func repair(data []byte) []byte {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	repaired, err := jsontext.AppendFormat(nil, data, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	if err != nil {
		return nil
	}
	if jsontext.Value(repaired).IsValid() {
		return repaired
	}
	var value any
	decoder := json.NewDecoder(bytes.NewReader(repaired))
	decoder.UseNumber()
	if decoder.Decode(&value) != nil {
		return nil
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if encoder.Encode(value) != nil {
		return nil
	}
	return out.Bytes()
}

// GuessID returns the id of a response that cannot be used, if that much can be
// made out before the damage. It tells a failed request from a line of a log.
func GuessID(damaged []byte) (id []byte) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(damaged), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if open, err := decoder.ReadToken(); err != nil || open.Kind() != '{' {
		return nil
	}
	var isRPC, isResponse bool
	for {
		token, err := decoder.ReadToken()
		if err != nil || token.Kind() != '"' {
			return nil
		}
		name := token.String()
		value, _ := decoder.ReadValue() // damage also ends the next ReadToken
		switch name {
		case "jsonrpc":
			isRPC = true
		case "result", "error":
			isResponse = true
		case "id":
			id = bytes.Clone(value)
		}
		if isRPC && isResponse && id != nil {
			return id
		}
	}
}
