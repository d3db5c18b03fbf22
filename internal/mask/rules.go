package mask

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"unicode"
	"unique"

	"github.com/postern-mcp/postern/internal/mask/named"
	"github.com/postern-mcp/postern/policy"
)

// The kinds of what no mask gives a kind.
var (
	kindPattern    = unique.Make("pattern")
	kindKey        = unique.Make("key")
	kindPath       = unique.Make("path")
	kindUpstream   = unique.Make("upstream-credential")
	kindTooDeep    = unique.Make("too-deep")
	kindUnfiltered = unique.Make("unfiltered-text")
)

// rules is one set of masks and filters, ready to run.
type rules struct {
	patterns     []*pattern // and stems
	keys         *scanner   // nil without key masks
	paths        *node      // nil without path masks and filters
	required     []*filter
	vocabulary   *named.Vocabulary // nil without a named mask
	privateKey   kind              // not zero if a mask looks for private keys
	forApprover  bool
	takesLongWay bool // set by the test that checks shortcuts.go

	compiler *Compiler
	latest   atomic.Pointer[learnedScanner]
}

// learnedScanner is the scanner for one state of what has been learned.
type learnedScanner struct {
	*scanner
	err     error
	changes uint64
}

func newRules(c *Compiler, masks []policy.Mask, filters []policy.Filter, forApprover bool) (*rules, error) {
	r := &rules{compiler: c, forApprover: forApprover}
	masks = distinct(masks)
	if err := r.addVocabularies(masks); err != nil {
		return nil, err
	}
	var keys []*pattern
	for _, mask := range masks {
		var p *pattern
		var err error
		switch {
		case mask.Named != "", mask.Personal && forApprover:
		case len(mask.Path) > 0:
			r.descend(mask.Path).masked = kindOf(mask, kindPath)
		case mask.Pattern != "":
			err = r.addPattern(mask)
		case mask.Key != "":
			p, err = patternOf(mask.Key, kindOf(mask, kindKey))
			keys = append(keys, p)
		default:
			err = errors.New("a mask is empty; give it a path, a pattern or a key")
		}
		if err != nil {
			return nil, err
		}
	}
	if len(keys) > 0 {
		r.keys = newScanner(keys)
	}
	for _, spec := range filters {
		f, err := newFilter(spec)
		if err != nil {
			return nil, err
		}
		end := r.descend(spec.Path)
		end.filters = append(end.filters, f)
		if f.required {
			r.required = append(r.required, f)
		}
	}
	_, err := r.scanner()
	return r, err
}

func kindOf(mask policy.Mask, otherwise kind) kind {
	switch {
	case mask.Kind != "":
		return unique.Make(mask.Kind)
	case mask.Personal:
		return unique.Make("personal")
	}
	return otherwise
}

func (r *rules) descend(path []string) *node {
	if r.paths == nil {
		r.paths = &node{}
	}
	return r.paths.descend(path)
}

func (r *rules) addPattern(mask policy.Mask) error {
	p, err := patternOf(mask.Pattern, kindOf(mask, kindPattern))
	if err != nil {
		return err
	}
	if mask.Check != "" {
		p.check = checkNamed(mask.Check, r.vocabulary)
	}
	if mask.Check == "private-key" {
		r.privateKey = p.kind
	}
	r.patterns = append(r.patterns, p)
	return nil
}

func distinct(masks []policy.Mask) (once []policy.Mask) {
	for _, mask := range masks {
		if !slices.ContainsFunc(once, mask.Equal) {
			once = append(once, mask)
		}
	}
	return once
}

func (r *rules) addVocabularies(masks []policy.Mask) error {
	for _, mask := range masks {
		if mask.Named == "" {
			continue
		}
		switch v, err := named.Parse(mask.Named, !r.forApprover); {
		case err != nil:
			return err
		case r.vocabulary == nil:
			r.vocabulary = v
		default:
			r.vocabulary.Add(v)
		}
	}
	if r.vocabulary == nil {
		return nil
	}
	for _, stem := range r.vocabulary.Stems {
		p, err := patternOf(inEitherCase(stem), kind{})
		if err != nil {
			return err
		}
		p.isStem, p.fitsNumber = true, false
		r.patterns = append(r.patterns, p)
	}
	return nil
}

// inEitherCase is (?i) without Unicode's rarities, such as the Kelvin sign, which would slow the scanner.
func inEitherCase(word string) (pattern string) {
	for _, r := range word {
		pattern += fmt.Sprintf(`[\x{%x}\x{%x}]`, unicode.ToLower(r), unicode.ToUpper(r))
	}
	return pattern
}

// scanner returns the scanner for the patterns and for the exact values known now.
func (r *rules) scanner() (*scanner, error) {
	var changes uint64
	for _, learned := range r.compiler.learned {
		changes += learned.changes.Load() + learned.Watched.changes.Load()
	}
	latest := r.latest.Load()
	if latest == nil || latest.changes != changes {
		exact, err := r.compiler.exactPatterns()
		latest = &learnedScanner{newScanner(slices.Concat(r.patterns, exact)), err, changes}
		r.latest.Store(latest)
	}
	return latest.scanner, latest.err
}
