package mask

import (
	"bytes"

	"github.com/postern-mcp/postern/internal/mask/named"
)

// matchCheck does for a pattern what RE2 cannot. It returns what to mask for the
// match from start up to end, which may be nothing.
type matchCheck func(text []byte, start, end int) (int, int)

// checkNamed returns one of [policy.MaskChecks]. Without a vocabulary, no value is judged.
func checkNamed(name string, v *named.Vocabulary) matchCheck {
	judged := func(isSecret func([]byte) bool) matchCheck {
		return func(text []byte, start, end int) (int, int) {
			if v != nil && !isSecret(text[start:end]) {
				return 0, 0
			}
			return start, end
		}
	}
	return map[string]matchCheck{
		"literal": judged(v.IsLiteral), "random": judged(v.IsRandom),
		"luhn": luhn, "iban": iban, "phone": phone, "private-key": keyAround,
	}[name]
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// standsAlone reports whether a number is no part of a longer one, of a fraction or of an id.
func standsAlone(text []byte, start, end int) bool {
	continues := func(i, step int) bool {
		if i < 0 || i >= len(text) {
			return false
		}
		beyond := i + step
		return isAlphanumeric(text[i]) || (text[i] == '.' || text[i] == '-') && 0 <= beyond && beyond < len(text) && isDigit(text[beyond])
	}
	return !continues(start-1, -1) && !continues(end, 1)
}

// luhn checks a card's last digit (ISO/IEC 7812-1, annex B).
func luhn(text []byte, start, end int) (int, int) {
	sum, doubled := 0, false
	for i := end - 1; i >= start; i-- {
		if !isDigit(text[i]) {
			continue
		}
		d := int(text[i] - '0')
		if doubled {
			d = 2*d%10 + d/5
		}
		sum, doubled = sum+d, !doubled
	}
	if sum%10 != 0 || !standsAlone(text, start, end) {
		return 0, 0
	}
	return start, end
}

// iban checks an account's two check digits (ISO 13616). A match may have taken in the words after the account.
func iban(text []byte, start, end int) (int, int) {
	const shortest = 15
	for ; end-start >= shortest; end = start + bytes.LastIndexByte(text[start:end], ' ') {
		remainder := 0
		for _, part := range [][]byte{text[start+4 : end], text[start : start+4]} {
			for _, c := range part {
				if isDigit(c) {
					remainder = (remainder*10 + int(c-'0')) % 97
				} else if isLetter(c) {
					remainder = (remainder*100 + int(c|0x20-'a') + 10) % 97
				}
			}
		}
		if remainder == 1 {
			return start, end
		}
	}
	return 0, 0
}

// phone checks that a number has 9 to 15 digits (ITU-T E.164 allows no more).
func phone(text []byte, start, end int) (int, int) {
	digits, last := 0, start
	for i := start; i < end && digits < 15; i++ {
		if isDigit(text[i]) {
			digits++
			if i+1 == end || !isDigit(text[i+1]) {
				last = i + 1
			}
		}
	}
	if digits < 9 || !standsAlone(text, start, last) {
		return 0, 0
	}
	return start, last
}
