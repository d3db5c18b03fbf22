package config

import (
	"encoding/json"
	"errors"
	"regexp"
	"strings"
)

var (
	jsonNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$`)
	// YAML versions and their readers disagree on what these mean.
	disputedNumber = regexp.MustCompile(`(?i)^[-+]?(\d[\d_]*\.?[\d_]*|\.\d+|0x[\da-f]+|0o[0-7]+|0b[01]+|\.inf|\.nan)$`)
	disputedBool   = regexp.MustCompile(`(?i)^(yes|no|on|off)$`)
)

// appendJSON writes a node as JSON, with every digit of its numbers.
func appendJSON(out []byte, n *node, at Position) []byte {
	switch n.kind {
	case mapping:
		out = append(out, '{')
		for i, e := range n.entries {
			if i > 0 {
				out = append(out, ',')
			}
			out = append(appendString(out, e.key), ':')
			out = appendJSON(out, e.value, at.enter(e))
		}
		return append(out, '}')
	case list:
		out = append(out, '[')
		for i, item := range n.items {
			if i > 0 {
				out = append(out, ',')
			}
			out = appendJSON(out, item, at.enterItem(i, item))
		}
		return append(out, ']')
	case scalar:
		literal := "null"
		decodeScalar(n, at, func(text string) (err error) {
			literal, err = jsonLiteral(text, n.quoted)
			return err
		})
		return append(out, literal...)
	default:
		return append(out, "null"...)
	}
}

func jsonLiteral(text string, quoted bool) (string, error) {
	switch {
	case quoted:
	case jsonNumber.MatchString(text):
		return text, nil
	case strings.EqualFold(text, "true"), strings.EqualFold(text, "false"):
		return strings.ToLower(text), nil
	case disputedNumber.MatchString(text):
		return "", errors.New("this could be a number or text; write a plain decimal with no leading zero, or put it in quotes")
	case disputedBool.MatchString(text):
		return "", errors.New("this could be a switch or text; write true or false, or put it in quotes")
	}
	return string(appendString(nil, text)), nil
}

func appendString(out []byte, text string) []byte {
	quoted, _ := json.Marshal(text) // a string always marshals
	return append(out, quoted...)
}
