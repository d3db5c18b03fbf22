package policy

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/open-policy-agent/opa/v1/ast"
)

// Arithmetic takes time by a number's digits, and 1e999999999 has a billion.
const (
	maxNumberLength = 1000
	maxExponent     = 400
)

var errHugeNumber = fmt.Errorf("a number has over %d characters or an exponent beyond ±%d", maxNumberLength, maxExponent)

func checkNumber(number string) error {
	if len(number) > maxNumberLength {
		return errHugeNumber
	}
	if i := strings.IndexAny(number, "eEpP"); i >= 0 {
		if exponent, err := strconv.Atoi(number[i+1:]); err != nil || exponent > maxExponent || exponent < -maxExponent {
			return errHugeNumber
		}
	}
	return nil
}

// parseJSON converts JSON for Rego, keeping every digit.
func parseJSON(text []byte) (*ast.Term, error) {
	decoder := newDecoder(text)
	term, err := readTerm(decoder)
	if errors.Is(err, errHugeNumber) {
		return nil, err
	}
	if _, after := decoder.ReadToken(); err != nil || !errors.Is(after, io.EOF) {
		// The decoder's own message quotes the text, which may be secret.
		return nil, fmt.Errorf("invalid JSON near byte %d", decoder.InputOffset())
	}
	return term, nil
}

// newDecoder tolerates half a surrogate pair, which apps leave when they cut text short.
func newDecoder(text []byte) *jsontext.Decoder {
	return jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowInvalidUTF8(true))
}

func readTerm(decoder *jsontext.Decoder) (*ast.Term, error) {
	token, err := decoder.ReadToken()
	if err != nil {
		return nil, err
	}
	switch kind := token.Kind(); kind {
	case '"':
		return ast.StringTerm(token.String()), nil
	case '0':
		number := token.String()
		return ast.NumberTerm(json.Number(number)), checkNumber(number)
	case 't', 'f':
		return ast.InternedTerm(token.Bool()), nil
	case '[', '{':
		var terms []*ast.Term
		for decoder.PeekKind() != ']' && decoder.PeekKind() != '}' {
			term, err := readTerm(decoder)
			if err != nil {
				return nil, err
			}
			terms = append(terms, term)
		}
		if _, err := decoder.ReadToken(); err != nil {
			return nil, err
		}
		if kind == '[' {
			return ast.ArrayTerm(terms...), nil
		}
		object := ast.NewObjectWithCapacity(len(terms) / 2)
		for i := 0; i < len(terms); i += 2 {
			object.Insert(terms[i], terms[i+1])
		}
		return ast.NewTerm(object), nil
	}
	return ast.NullTerm(), nil
}

func formatJSON(term *ast.Term) (json.RawMessage, error) {
	value, err := ast.JSON(term.Value)
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	return bytes.TrimSpace(text.Bytes()), nil
}

// isLiteral reports whether a term is a plain value, with nothing to evaluate.
func isLiteral(term *ast.Term) bool {
	_, err := ast.JSON(term.Value)
	return err == nil
}

// placeholder is what masks leave in a secret's place.
const placeholder = "[postern:redacted]"

// encodedPlaceholders is how it reads in a masked file that is in base64, at each of the three offsets.
var encodedPlaceholders = [][]byte{[]byte("W3Bvc3Rlcm46cmVkYWN0"), []byte("cG9zdGVybjpyZWRhY3Rl"), []byte("b3N0ZXJuOnJlZGFjdGVk")}

// hasPlaceholder reports whether any string or key in JSON contains the placeholder.
func hasPlaceholder(text []byte) bool {
	if bytes.Contains(text, []byte(placeholder)) || slices.ContainsFunc(encodedPlaceholders, func(encoded []byte) bool { return bytes.Contains(text, encoded) }) {
		return true
	}
	if !bytes.Contains(text, []byte(`\u00`)) { // the only other way to spell its characters
		return false
	}
	for decoder := newDecoder(text); ; {
		token, err := decoder.ReadToken()
		if err != nil {
			return false
		}
		if token.Kind() == '"' && strings.Contains(token.String(), placeholder) {
			return true
		}
	}
}
