// Package named finds values that stand under a secret's name, in any usual syntax.
//
// There is one mechanism and no parser for each format: a [Name] that the
// policy's [Vocabulary] knows, a separator, and a grade for the value. The name
// says which grade a secret has at least, and a doubtful separator raises that.
package named

import (
	"bytes"
	"errors"
	"fmt"
	"hash/maphash"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/go-json-experiment/json"
)

// MaxName is the length in bytes of the longest name.
const MaxName = 128

// Vocabulary is a policy's "named" mask. It is safe for concurrent use.
// The fields are explained in rego/lib/secret_names.rego.
type Vocabulary struct {
	Stems        []string         `json:"stems"`
	Rules        []*rule          `json:"rules"`
	NameFields   []string         `json:"name_fields"`
	ValueFields  []string         `json:"value_fields"`
	Schemes      []string         `json:"schemes"`
	NotSecrets   []*regexp.Regexp `json:"not_secrets"`
	Keywords     []string         `json:"keywords"`
	ProseWords   []string         `json:"prose_words"`
	Labels       []string         `json:"labels"`
	MixedLength  int              `json:"mixed_length"`
	RandomLength int              `json:"random_length"`
	RandomShare  float64          `json:"random_share"`

	others [][]*rule // the rules of the vocabularies that were added
	seed   maphash.Seed
	names  [1 << 12]atomic.Pointer[Name] // the latest, by their hash
}

type rule struct {
	Name     *regexp.Regexp `json:"name"`
	Kind     string         `json:"kind"`
	Least    grade          `json:"least"`
	Matches  *regexp.Regexp `json:"matches"`
	Below    bool           `json:"below"`
	Personal bool           `json:"personal"`
}

// Parse reads a vocabulary from JSON, with or without its rules for personal data.
func Parse(text string, personal bool) (*Vocabulary, error) {
	v := &Vocabulary{seed: maphash.MakeSeed()}
	if err := json.Unmarshal([]byte(text), v, json.RejectUnknownMembers(true)); err != nil {
		return nil, fmt.Errorf("the named mask: %w", err)
	}
	if slices.Contains(v.Stems, "") || slices.Contains(v.NotSecrets, nil) ||
		slices.ContainsFunc(v.Rules, func(r *rule) bool { return r == nil || r.Name == nil }) {
		return nil, errors.New("the named mask has an empty stem or pattern, or a rule without a name")
	}
	v.Rules = slices.DeleteFunc(v.Rules, func(r *rule) bool { return r.Personal && !personal })
	for _, words := range [][]string{v.Keywords, v.ProseWords, v.Labels} {
		slices.Sort(words)
	}
	return v, nil
}

// Add takes in the names of another vocabulary, before the first use. Where the two disagree, the stricter counts.
func (v *Vocabulary) Add(other *Vocabulary) {
	v.Stems = slices.Compact(slices.Sorted(slices.Values(append(v.Stems, other.Stems...))))
	v.others = append(v.others, other.Rules)
}

// Name is what a name says about the values under it.
type Name struct {
	*rule          // nil if no rule knows the name
	written string // as in the text
	snake   string // db_password, for dbPassword or DB-PASSWORD
}

// Secret reports whether values under the name may be secrets. The name may be nil.
func (n *Name) Secret() bool {
	return n != nil && n.rule != nil && (n.Least != gradeNone || n.Matches != nil)
}

// harmless reports whether a rule says that the name holds no secret.
func (n *Name) harmless() bool { return n != nil && n.rule != nil && !n.Secret() }

// Cursor reports whether the name is that of a page's token or the like.
func (n *Name) Cursor() bool { return n.harmless() && n.Kind == "cursor" }

// Certain reports whether the name means a secret even where the value does not look random.
func (n *Name) Certain() bool { return n.Secret() && n.Least < gradeHex && n.Matches == nil }

// TakesNumbers reports whether a number under the name may be a secret.
func (n *Name) TakesNumbers() bool { return n.Secret() && n.Least <= gradeLabel }

// Lookup returns what the rules say of a name, or nil if it is too long to be one.
func (v *Vocabulary) Lookup(written []byte) *Name {
	if len(written) > MaxName {
		return nil
	}
	// With one slot for each name, two that share it would both run the rules each time.
	at := maphash.Bytes(v.seed, written) % uint64(len(v.names))
	newer, older := &v.names[at], &v.names[at^1]
	for _, slot := range [...]*atomic.Pointer[Name]{newer, older} {
		if n := slot.Load(); n != nil && n.written == string(written) {
			return n
		}
	}
	n := &Name{written: string(written), snake: snakeCase(written)}
	for _, rules := range append([][]*rule{v.Rules}, v.others...) {
		i := slices.IndexFunc(rules, func(r *rule) bool { return r.Name.MatchString(n.snake) })
		if i >= 0 && (!n.Secret() || rules[i].Least != gradeNone && rules[i].Least < n.Least) {
			n.rule = rules[i]
		}
	}
	if displaced := newer.Swap(n); displaced != nil {
		older.Store(displaced)
	}
	return n
}

// Member returns the name that counts for a key of an object that stands under
// parent, or nil. In "credentials": {"billing": …} the parent still has a say.
func (v *Vocabulary) Member(parent *Name, key []byte) *Name {
	own := v.Lookup(key)
	switch {
	case own.harmless():
		return nil
	case parent == nil || own.Secret() && own.Least <= gradeHex:
	case v.IsValueField(key):
		return parent
	case parent.Below && parent.Least == gradeLabel:
		return parent.Element()
	case parent.Below:
		return parent.atLeast(gradeHex)
	}
	if own.Secret() {
		return own
	}
	return nil
}

// Element returns the name that counts for the elements of a list, or for a
// value that only stands next to the name.
func (n *Name) Element() *Name { return n.atLeast(gradeMixed) }

// Anything returns a name of the same kind under which every literal is a secret.
func (n *Name) Anything() *Name {
	return &Name{rule: &rule{Kind: n.Kind, Least: gradeLabel}}
}

func (n *Name) atLeast(least grade) *Name {
	if n == nil || n.Least >= least || n.Matches != nil {
		return n
	}
	return &Name{rule: &rule{Kind: n.Kind, Least: least, Below: n.Below}, snake: n.snake}
}

// IsNameField reports whether a key's value is a name, as in {"name": …, "value": …}.
func (v *Vocabulary) IsNameField(key []byte) bool { return endsInAny(key, v.NameFields) }

// IsValueField reports whether a key holds the value of such a pair.
func (v *Vocabulary) IsValueField(key []byte) bool { return endsInAny(key, v.ValueFields) }

// hasStem leaves out the short stems, which random text holds by chance.
func (v *Vocabulary) hasStem(text []byte) bool {
	lower := string(bytes.ToLower(text))
	return slices.ContainsFunc(v.Stems, func(stem string) bool {
		return strings.Contains(lower, stem) && (len(stem) > 3 || len(stem) == 3 && strings.HasSuffix(lower, stem))
	})
}

func endsInAny(text []byte, endings []string) bool {
	return slices.ContainsFunc(endings, func(ending string) bool {
		return len(text) >= len(ending) && strings.EqualFold(string(text[len(text)-len(ending):]), ending)
	})
}

// snakeCase joins a name's words with underscores, in lower case and without digits.
func snakeCase(name []byte) string {
	snake := make([]byte, 0, len(name)+4)
	for i, c := range name {
		if !is(c, letter) {
			continue
		}
		if len(snake) > 0 && (!is(name[i-1], letter) || is(c, upper) && (is(name[i-1], lower) || is(at(name, i+1), lower))) {
			snake = append(snake, '_')
		}
		snake = append(snake, c|0x20)
	}
	return string(snake)
}
