package search

import (
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/blevesearch/snowballstem"
	"github.com/blevesearch/snowballstem/english"
)

// Only the start of a long text is read: that is where it says what the tool is for.
const maxTerms = 400

const synonymWeight = 0.9

var stopWords = strings.Fields("a about am an and are as at be by can did do does for from how in into is it its me of on or please that the this to up was what which with")

// What people and APIs call the same thing. None is particular to one app.
var synonymGroups = []string{
	"create add new make open post publish upload submit insert set put generate",
	"get show read fetch view retrieve see download describe",
	"list show get all",
	"search find query lookup",
	"edit update change modify set rename patch close reopen",
	"delete remove destroy erase drop",
	"run start trigger execute dispatch launch",
	"stop cancel abort",
	"my i mine current authenticated",
	"user account person people someone",
	"repo repository",
	"org organization organisation",
	"config configuration settings",
	"hook webhook",
	"folder directory dir",
	"pr pull",
	"comment reply say",
	"react reaction",
}

var synonyms = sync.OnceValue(func() map[string][]string {
	alike := map[string][]string{}
	for _, group := range synonymGroups {
		members := terms(group)
		for _, member := range members {
			alike[member] = append(alike[member], members...)
		}
	}
	return alike
})

// senses returns, for each thing that a query means, the terms that may stand for it and their weights.
func senses(query string) (all []map[string]float64) {
	for _, term := range terms(query) {
		// "Create a new" says one thing twice.
		if at := slices.IndexFunc(all, func(sense map[string]float64) bool { return sense[term] > 0 }); at >= 0 {
			all[at][term] = 1
			continue
		}
		sense := map[string]float64{}
		for _, alike := range synonyms()[term] {
			sense[alike] = synonymWeight
		}
		sense[term] = 1
		all = append(all, sense)
	}
	return all
}

// terms returns the stems of a text's words.
func terms(text string) (stems []string) {
	for _, word := range words(text) {
		if word = strings.ToLower(word); !slices.Contains(stopWords, word) {
			stemmer := snowballstem.NewEnv(word)
			english.Stem(stemmer)
			stems = append(stems, stemmer.Current())
		}
	}
	return stems
}

// words also splits getHTTPStatus into three, and Chinese and Japanese, which have no spaces, into characters.
func words(text string) (found []string) {
	for field := range strings.FieldsFuncSeq(text, func(c rune) bool { return !unicode.In(c, unicode.Letter, unicode.Digit, unicode.Mark) }) {
		letters, start := []rune(field), 0
		for end := 1; end <= len(letters); end++ {
			if len(found) == maxTerms {
				return found
			}
			if end == len(letters) || startsWord(letters, end) {
				found, start = append(found, string(letters[start:end])), end
			}
		}
	}
	return found
}

func startsWord(letters []rune, at int) bool {
	before, c := letters[at-1], letters[at]
	if unicode.In(c, unicode.Han, unicode.Hiragana, unicode.Katakana) || unicode.In(before, unicode.Han, unicode.Hiragana, unicode.Katakana) {
		return true
	}
	after := letters[at+1:]
	plural := len(after) > 0 && after[0] == 's' && (len(after) == 1 || unicode.IsUpper(after[1])) // as in listURLs
	return unicode.IsUpper(c) && (!unicode.IsUpper(before) || len(after) > 0 && unicode.IsLower(after[0]) && !plural)
}
