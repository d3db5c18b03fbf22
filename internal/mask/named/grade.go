package named

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// grade is how much a value looks like a secret, from its text alone.
type grade uint8

const (
	gradeNone   grade = iota // prose, a reference, a version
	gradeLabel               // Sunshine: a password, or a button's text
	gradeWord                // swordfish
	gradeMixed               // hunter2
	gradeHex                 // random, but so are ids and hashes
	gradeRandom              // kQ7mZp2WxL9rTnB4
)

var gradeNames = []string{"none", "label", "word", "mixed", "hex", "random"}

func (g *grade) UnmarshalText(name []byte) error {
	i := slices.Index(gradeNames, string(name))
	if i < 0 {
		return fmt.Errorf("write one of %s", strings.Join(gradeNames, ", "))
	}
	*g = grade(i)
	return nil
}

// Holds reports whether a literal value, such as a JSON string, is a secret under a name.
func (v *Vocabulary) Holds(name *Name, value []byte) bool {
	value = value[v.schemeLength(value):]
	return v.accepts(name, value, v.grade(value))
}

// IsLiteral reports whether a value could be a password, and is no reference, placeholder or the very word.
func (v *Vocabulary) IsLiteral(value []byte) bool {
	return v.grade(value) > gradeNone && !listed(v.Labels, value) && !v.isName(&Name{snake: "password"}, value) && !v.isNoSecret(value)
}

// IsRandom reports whether a value looks as if a machine drew it.
func (v *Vocabulary) IsRandom(value []byte) bool {
	return v.grade(value) >= gradeHex && !v.isNoSecret(value)
}

func (v *Vocabulary) accepts(name *Name, value []byte, g grade) bool {
	if name.Matches != nil {
		return len(value) <= reach && name.Matches.Match(value)
	}
	return g >= name.Least && (g >= gradeHex || !v.isName(name, value)) && !v.isNoSecret(value)
}

// isName reports whether a value repeats its name, or names a variable or a translation.
func (v *Vocabulary) isName(name *Name, value []byte) bool {
	all, symbols := classesOf(value)
	switch {
	case len(value) > MaxName || symbols && bytes.ContainsFunc(value, func(r rune) bool { return r != ':' && isRareSymbol(r) }):
		return false
	case all&(lower|upper|underscore) == upper|underscore:
		return true
	case all&digit != 0:
		return strings.Contains(name.snake, "_") && all&upper != 0 && is(value[0], lower) && snakeCase(value) == name.snake
	}
	return bytes.IndexByte(value, '.') > 0 && v.hasStem(value) ||
		strings.ReplaceAll(snakeCase(value), "_", "") == strings.ReplaceAll(name.snake, "_", "")
}

func (v *Vocabulary) isNoSecret(value []byte) bool {
	value = value[:min(len(value), reach)]
	for _, pattern := range v.NotSecrets {
		if pattern.Match(value) {
			return true
		}
	}
	return false
}

// schemeLength returns the length of a word such as "Bearer ", if the value starts with one.
func (v *Vocabulary) schemeLength(value []byte) int {
	end := skip(value, 0, letter)
	if at(value, end) != ' ' || !slices.ContainsFunc(v.Schemes, func(s string) bool { return len(s) == end && strings.EqualFold(s, string(value[:end])) }) {
		return 0
	}
	rest := skip(value, end, blank)
	if after := skip(value, rest, lower); at(value, after) == ' ' { // "Token is missing"
		return 0
	}
	return rest
}

func (v *Vocabulary) grade(value []byte) grade {
	value = bytes.TrimSpace(value[:min(len(value), reach)])
	all, symbols := classesOf(value)
	switch {
	case all&alphanumeric == 0:
		return gradeNone
	case all&wide != 0 && isForeignText(value, all):
		return gradeNone
	case all&blank != 0 && bytes.Contains(value, []byte("; ")):
		return v.gradeCookies(value)
	case all&blank != 0:
		return v.gradeWords(value)
	case all == digit && len(value) < 4:
		return gradeNone
	}
	oddness := v.oddness(value, all)
	if oddness >= v.RandomShare && (oddness >= 1.5*v.RandomShare || !v.hasStem(value)) {
		if len(bytes.Trim(value, "0123456789abcdefABCDEF-")) == 0 {
			return gradeHex
		}
		return gradeRandom
	}
	word := bytes.TrimRight(value, ":*.?")
	capitalised := is(value[0], upper) && len(word) > 0 && only(word[1:], lower)
	switch {
	case listed(v.Keywords, bytes.TrimSuffix(word, []byte("!"))), is(value[0], upper) && listed(v.Labels, word):
		return gradeNone
	case capitalised:
		return gradeLabel
	case len(value) < v.MixedLength, all == digit && len(value) < v.RandomLength:
		return gradeWord
	case oddness >= v.RandomShare*3/4, symbols && bytes.ContainsFunc(value, isRareSymbol), all&digit != 0, all&(joiner|underscore) != 0 && len(value) < 24 && v.hasStem(value):
		return gradeMixed
	}
	return gradeWord
}

// gradeCookies gives a=1; b=2 the grade of its most secret value.
func (v *Vocabulary) gradeCookies(value []byte) (best grade) {
	for cookie := range bytes.SplitSeq(value, []byte("; ")) {
		if _, own, found := bytes.Cut(cookie, []byte("=")); found && bytes.ContainsAny(own, "0123456789") && bytes.ContainsFunc(own, unicode.IsLetter) {
			best = max(best, v.grade(own))
		}
	}
	return best
}

// gradeWords tells a passphrase from a sentence.
func (v *Vocabulary) gradeWords(value []byte) grade {
	plain, laterCapitals := true, false
	for i, word := range bytes.Fields(value) {
		word = bytes.Trim(word, `.,:;!?()"'`)
		if listed(v.ProseWords, word) || is(value[0], upper) && listed(v.Labels, word) {
			return gradeNone
		}
		plain = plain && only(word, letter|joiner|quote|underscore)
		laterCapitals = laterCapitals || i > 0 && is(at(word, 0), upper)
	}
	switch {
	case !is(value[0], upper):
		return gradeWord
	case plain && !laterCapitals:
		return gradeNone
	}
	return gradeLabel
}

func isRareSymbol(r rune) bool { return r < 0x80 && classes[r] == 0 && !oneOf(byte(r), "=/") }

// isForeignText reports whether a value with characters beyond ASCII is words, and no password with an accent.
func isForeignText(value []byte, all class) bool {
	return all&digit == 0 || all&blank != 0 || bytes.ContainsFunc(value, func(r rune) bool { return r > 0x24f && unicode.IsLetter(r) && !unicode.Is(unicode.Latin, r) })
}

func listed(sorted []string, word []byte) bool {
	_, found := slices.BinarySearch(sorted, strings.ToLower(string(word)))
	return found
}

// followers lists for each letter from a to z those that often follow it in English and in identifiers.
var followers = func() (sets [26]uint32) {
	for i, letters := range strings.Fields(`bcdfgiklmnprstuvwxy abeijlorsuy acehiklorstuy abdeilorsuy acdefgilmnpqrstvwxy
		aefilortuy aeghilnorsu aeiortu abcdefglmnoprstvxz aeosu aeinsu adeilostuy abeimopsu acdefgiklnopstuvy
		abcdfgiklmnoprstuvw aehiloprstu u acdegiklmnorstuvy acehiklmopstuwy acehilmoprstuy abcdefgilmnprst
		aeio aehinor eipt eimnopst aeio`) {
		for _, c := range letters {
			sets[i] |= 1 << (c - 'a')
		}
	}
	return sets
}()

// oddness is the share of neighbouring characters that words seldom have, or zero
// for a short value. Entropy would not do: a short key and an identifier have about the same.
func (v *Vocabulary) oddness(value []byte, all class) float64 {
	const between = "_-./:,="
	var pairs, odd float64
	run, longest, symbols := 0, 0, 0
	for i, c := range value {
		if oneOf(c, between) {
			run = 0
			continue
		}
		if run++; !is(c, alphanumeric) {
			symbols++
		}
		if longest = max(longest, run); run == 1 {
			continue
		}
		pairs++
		switch before := value[i-1]; {
		case is(before, digit) && is(c, digit):
			odd += 0.5
		case all&(upper|digit) == 0 && (!is(before, letter) || !is(c, letter)): // ctrl+shift+p
		case !is(before, letter), !is(c, letter), is(before, lower) && is(c, upper):
			odd++
		case before != c && followers[before|0x20-'a']&(1<<(c|0x20-'a')) == 0:
			odd++
		case is(c, upper) && all&(lower|underscore|joiner) == lower:
			odd += 0.6
		}
	}
	if all&letter == 0 || len(value) < v.RandomLength || 3*longest < 2*v.RandomLength || 3*symbols > len(value) {
		return 0
	}
	return odd / pairs
}
