package wire

import "github.com/go-json-experiment/json/jsontext"

// Canonical spells equal JSON alike, on one line, and keeps the digits of numbers.
func Canonical(valid []byte) []byte {
	formatted, _ := jsontext.AppendFormat(nil, valid, jsontext.ReorderRawObjects(true)) // the input is valid
	return formatted
}
