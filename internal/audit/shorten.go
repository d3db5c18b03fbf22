package audit

import (
	"bytes"
	"math"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	maxText  = 500      // characters
	maxShort = 16 << 10 // bytes
)

// allowance is how much of each part of a value is kept.
type allowance struct {
	text     int // characters of a string
	elements int // of an array
	members  int // of an object below the top
}

// Each allowance is tried in turn. Trimming every part, rather than stopping at
// the limit, keeps a long argument from pushing the others out of the record.
var allowances = []allowance{{maxText, math.MaxInt, math.MaxInt}, {maxText, 20, 50}, {100, 3, 10}, {40, 0, 0}}

// Shorten cuts each string in a JSON value to 500 characters, and the whole to
// 16 KiB by leaving parts out. The result is valid JSON.
func Shorten(json []byte) (short []byte, cut bool) {
	if len(json) <= maxText {
		return json, false
	}
	for i, allowed := range allowances {
		s := shortener{allowance: allowed, in: jsontext.NewDecoder(bytes.NewBuffer(json))}
		if err := s.value(); err != nil {
			break
		}
		if !s.full || i == len(allowances)-1 {
			return s.out, s.cut
		}
	}
	return []byte("null"), true
}

type shortener struct {
	allowance
	in        *jsontext.Decoder
	out       []byte
	cut, full bool
}

func (s *shortener) value() error {
	switch s.in.PeekKind() {
	case '[':
		return s.container('[', ']', s.elements)
	case '{':
		if s.in.StackDepth() == 0 {
			return s.container('{', '}', math.MaxInt)
		}
		return s.container('{', '}', s.members)
	}
	raw, err := s.in.ReadValue()
	if err != nil || raw.Kind() != '"' || len(raw) <= s.text {
		s.out = append(s.out, raw...)
		return err
	}
	decoded, err := jsontext.AppendUnquote(nil, raw)
	if err != nil {
		return err
	}
	text, cut := cutText(string(decoded), s.text)
	s.cut = s.cut || cut
	s.out, err = jsontext.AppendQuote(s.out, text)
	return err
}

func (s *shortener) container(opener, closer byte, room int) error {
	if _, err := s.in.ReadToken(); err != nil {
		return err
	}
	s.out = append(s.out, opener)
	for kept := 0; s.in.PeekKind() != jsontext.Kind(closer); {
		var name jsontext.Value
		var err error
		if opener == '{' {
			if name, err = s.in.ReadValue(); err != nil {
				return err
			}
		}
		// A long name is left out with its value, since cutting could repeat another.
		if s.full || kept == room || len(name) > maxText {
			s.cut = true
			err = s.in.SkipValue()
		} else {
			err = s.entry(name, kept == 0)
			kept++
		}
		if err != nil {
			return err
		}
	}
	s.out = append(s.out, closer)
	_, err := s.in.ReadToken()
	return err
}

// entry copies an element or member, unless that leaves no room for the closing brackets.
func (s *shortener) entry(name jsontext.Value, first bool) error {
	mark := len(s.out)
	if !first {
		s.out = append(s.out, ',')
	}
	if name != nil {
		s.out = append(append(s.out, name...), ':')
	}
	err := s.value()
	if len(s.out)+s.in.StackDepth() > maxShort {
		s.out, s.cut, s.full = s.out[:mark], true, true
	}
	return err
}

func cutText(text string, characters int) (_ string, cut bool) {
	for i := range text {
		if characters == 0 {
			return text[:i], true
		}
		characters--
	}
	return text, false
}
