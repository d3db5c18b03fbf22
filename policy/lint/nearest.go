package lint

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Longer names are ids, which nobody types.
const maxTypedName = 200

func didYouMean(meant string) string {
	if meant == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", meant)
}

// nearest returns what was probably meant by a name that fits none of the known ones, or "".
func nearest(n name, known []string) string {
	switch {
	case len(n.text) > maxTypedName, n.pattern != nil && !n.isGlob:
		return ""
	case n.pattern != nil:
		return nearestPattern(n.text, known)
	}
	best, least, words := "", notNear, wordsOf(n.text)
	for _, candidate := range known {
		if max(len(candidate)-len(n.text), len(n.text)-len(candidate)) > 4 {
			continue
		}
		d := slips(n.text, candidate)
		if d > 0 && wordsOf(candidate) == words {
			d = 0
		}
		if d < least || d == least && d != notNear && candidate < best {
			best, least = candidate, d
		}
	}
	return best
}

const notNear = 3

var serialEnding = regexp.MustCompile(`[_. -]?\d+|[_. -][a-z]$`)

// slips counts the typing mistakes between two names, or returns notNear. Those of a series, as team-a and team-b
// or v1 and v2 are, and those that start otherwise, as get and set do, are different words.
func slips(written, known string) int {
	a, b := strings.ToLower(written), strings.ToLower(known)
	if a == b {
		return 0
	}
	d := levenshtein.ComputeDistance(a, b)
	if d >= notNear || a == "" || b == "" {
		return notNear
	}
	swapped := d == 2 && slices.Equal(slices.Sorted(slices.Values([]rune(a))), slices.Sorted(slices.Values([]rune(b))))
	switch longer := max(len(a), len(b)); {
	case serialEnding.ReplaceAllString(a, "") == serialEnding.ReplaceAllString(b, ""):
	case swapped && longer >= 3:
		return 1
	case a[0] != b[0] && a[1:] != b && a != b[1:]:
	case d == 1 && longer >= 4, longer >= 10:
		return d
	}
	return notNear
}

var word = regexp.MustCompile(`\p{Lu}+\P{L}|\p{Lu}+$|\p{Lu}?[\p{Ll}\p{Lo}\pN]+|\p{Lu}+`)

// wordsOf is the same for write_file, writeFile, write-files and file_write.
func wordsOf(text string) string {
	words := word.FindAllString(text, -1)
	for i, w := range words {
		w = strings.ToLower(strings.Trim(w, "_-./: "))
		if stem, isPlural := strings.CutSuffix(w, "ies"); isPlural {
			w = stem + "y"
		}
		words[i] = strings.TrimSuffix(w, "s")
	}
	if slices.Sort(words); len(words) == 0 {
		return text
	}
	return strings.Join(words, " ")
}

// nearestPattern mends a pattern that has the dot of a regular expression, or a slip in its one fixed part.
func nearestPattern(pattern string, known []string) string {
	if plain := strings.ReplaceAll(pattern, ".*", "*"); plain != pattern && slices.ContainsFunc(known, glob(plain).fits) {
		return plain
	}
	stem := strings.Trim(pattern, "*")
	if stem == "" || strings.Contains(stem, "*") {
		return ""
	}
	best, least := "", notNear
	for _, candidate := range known {
		for _, size := range []int{len(stem), len(stem) + 1, len(stem) - 1} {
			for start := 0; size > 0 && start+size <= len(candidate); start++ {
				if start > 0 && pattern[0] != '*' || start+size < len(candidate) && !strings.HasSuffix(pattern, "*") {
					continue
				}
				// A part of a name is near to many things, so it may have but one slip.
				// Of equals, one that ends alike has kept its separator.
				part := candidate[start : start+size]
				if d := slips(stem, part); d < 2 && (d < least || d == least && part[size-1] == stem[len(stem)-1]) {
					best, least = strings.Replace(pattern, stem, part, 1), d
				}
			}
		}
	}
	return best
}

var parameter = regexp.MustCompile(`\{[^/]*\}`)

// nearestTemplate finds the template that a path fills in, spells with other parameters, or gives with the app's base.
func nearestTemplate(path string, templates []string) (longest string) {
	for _, template := range templates {
		fixed := parameter.Split(template, -1)
		for i, part := range fixed {
			fixed[i] = regexp.QuoteMeta(part)
		}
		if fits, _ := regexp.MatchString(strings.Join(fixed, "[^/]+")+"/?$", path); fits && len(fixed[0]) > 1 && len(template) > len(longest) {
			longest = template
		}
	}
	return longest
}
