package mask

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/postern-mcp/postern/policy"
)

const (
	cachedMaskers  = 256
	cachedPatterns = 1024
)

// Compiler makes Maskers and remembers the latest. It is safe for concurrent use.
type Compiler struct {
	literals []*pattern
	broken   error // why a literal cannot be masked
	seed     maphash.Seed
	maskers  *lru.Cache[uint64, *compiled]
	patterns *lru.Cache[string, *pattern]
}

// compiled keeps what a Masker was made from, since hashes can collide.
type compiled struct {
	masks   []policy.Mask
	filters []policy.Filter
	masker  *Masker
}

// NewCompiler returns a Compiler whose Maskers always mask the literals, which
// are upstreams' credentials. Those shorter than [MinLiteral] are ignored.
func NewCompiler(literals []string) *Compiler {
	c := &Compiler{seed: maphash.MakeSeed()}
	c.maskers, _ = lru.New[uint64, *compiled](cachedMaskers) // fails only for a size below 1
	c.patterns, _ = lru.New[string, *pattern](cachedPatterns)
	for _, source := range literalPatterns(literals) {
		p, err := compilePattern(source)
		if err != nil {
			// The error would quote the credential.
			c.broken = errors.New("an upstream's credential is too long to mask; use a shorter one")
			break
		}
		c.literals = append(c.literals, p)
	}
	return c
}

// Compile returns the Masker for a decision's masks and filters.
func (c *Compiler) Compile(masks []policy.Mask, filters []policy.Filter) (*Masker, error) {
	key := c.hash(masks, filters)
	if hit, ok := c.maskers.Get(key); ok &&
		slices.EqualFunc(hit.masks, masks, sameMask) && slices.EqualFunc(hit.filters, filters, sameFilter) {
		return hit.masker, nil
	}
	masker, err := c.build(masks, filters)
	if err != nil {
		return nil, err
	}
	c.maskers.Add(key, &compiled{slices.Clone(masks), slices.Clone(filters), masker})
	return masker, nil
}

func (c *Compiler) build(masks []policy.Mask, filters []policy.Filter) (*Masker, error) {
	if c.broken != nil {
		return nil, c.broken
	}
	m := &Masker{}
	root := &node{}
	secrets := slices.Clone(c.literals)
	var keys []*pattern
	for _, mask := range masks {
		var err error
		switch {
		case len(mask.Path) > 0:
			root.descend(mask.Path).masked = true
			m.paths = root
		case mask.Pattern != "":
			secrets, err = c.appendPattern(secrets, mask.Pattern)
		case mask.Key != "":
			keys, err = c.appendPattern(keys, mask.Key)
		default:
			err = errors.New("a mask is empty; give it a path, a pattern or a key")
		}
		if err != nil {
			return nil, err
		}
	}
	for _, spec := range filters {
		f, err := newFilter(spec)
		if err != nil {
			return nil, err
		}
		end := root.descend(spec.Path)
		end.filters = append(end.filters, f)
		m.paths = root
		if f.required {
			m.required = append(m.required, f)
		}
	}
	m.secrets, m.keys = newScanner(secrets), newScanner(keys)
	return m, nil
}

func (c *Compiler) appendPattern(patterns []*pattern, source string) ([]*pattern, error) {
	p, ok := c.patterns.Get(source)
	if !ok {
		var err error
		if p, err = compilePattern(source); err != nil {
			return nil, fmt.Errorf("a mask is not valid RE2: %w", err)
		}
		c.patterns.Add(source, p)
	}
	if slices.Contains(patterns, p) {
		return patterns, nil
	}
	return append(patterns, p), nil
}

func (c *Compiler) hash(masks []policy.Mask, filters []policy.Filter) uint64 {
	var sum uint64
	add := func(texts ...string) {
		for _, text := range texts {
			sum = sum*31 + maphash.String(c.seed, text)
		}
	}
	for _, mask := range masks {
		add(mask.Pattern, mask.Key)
		add(mask.Path...)
	}
	for _, f := range filters {
		add(f.Field)
		add(f.Path...)
		for _, keep := range f.Keep {
			sum = sum*31 + maphash.Bytes(c.seed, keep)
		}
		if f.Required {
			sum++
		}
	}
	return sum
}

func sameMask(a, b policy.Mask) bool {
	return a.Pattern == b.Pattern && a.Key == b.Key && slices.Equal(a.Path, b.Path)
}

func sameFilter(a, b policy.Filter) bool {
	return a.Field == b.Field && a.Required == b.Required && slices.Equal(a.Path, b.Path) &&
		slices.EqualFunc(a.Keep, b.Keep, func(x, y json.RawMessage) bool { return bytes.Equal(x, y) })
}
