package wire

import "bytes"

// bounds keep the cost of everything that later reads a message in proportion to its size.
type bounds struct {
	depth      int
	numberSize int
}

var (
	requestBounds = bounds{depth: 64, numberSize: 100}
	answerBounds  = bounds{depth: 256, numberSize: 1000}
)

// 1e999999999 is short, but not for exact arithmetic.
const maxExponentDigits = 3

// WithinBounds reports whether valid JSON that came inside a text keeps to the bounds of a request.
func WithinBounds(valid []byte) bool { return requestBounds.check(valid) == nil }

// check takes valid JSON.
func (b bounds) check(data []byte) *Error {
	depth := 0
	for i := 0; i < len(data); {
		switch c := data[i]; {
		case c == '"':
			i = stringEnd(data, i)
			continue
		case c == '{' || c == '[':
			if depth++; depth > b.depth {
				return Errorf(CodeInvalidRequest, "The message nests deeper than %d levels.", b.depth)
			}
		case c == '}' || c == ']':
			depth--
		case c == '-' || isDigit(c):
			end := scalarEnd(data, i)
			if end-i > b.numberSize || exponentDigits(data[i:end]) > maxExponentDigits {
				return Errorf(CodeInvalidRequest, "The number at byte %d has over %d characters or an exponent over 999. Send it as a string.", i, b.numberSize)
			}
			i = end
			continue
		}
		i++
	}
	return nil
}

func exponentDigits(number []byte) int {
	at := bytes.IndexAny(number, "eE")
	if at < 0 {
		return 0
	}
	return len(bytes.TrimLeft(number[at+1:], "+-0"))
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
