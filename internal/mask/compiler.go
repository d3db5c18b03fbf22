package mask

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/maphash"
	"slices"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/postern-mcp/postern/policy"
)

const (
	cachedMaskers  = 256
	cachedPatterns = 2048
)

// Compiler makes Maskers and remembers the latest. It is safe for concurrent use.
type Compiler struct {
	literals  []string
	learned   []*Learned
	seed      maphash.Seed
	byAddress *lru.Cache[lists, *Masker]
	byContent *lru.Cache[uint64, *compiled]
}

// lists identifies a decision's masks and filters without reading them. Most
// calls share a cached decision, and its lists never change.
type lists struct {
	mask           *policy.Mask
	filter         *policy.Filter
	masks, filters int
}

// compiled keeps what a Masker was made from, since hashes can collide.
type compiled struct {
	masks   []policy.Mask
	filters []policy.Filter
	masker  *Masker
}

// NewCompiler returns a Compiler whose Maskers always mask the literals, which
// are upstreams' credentials, and whatever has been learned by the time that
// they run. Values shorter than [MinLiteral] are ignored.
func NewCompiler(literals []string, learned ...*Learned) *Compiler {
	c := &Compiler{literals: slices.Clone(literals), learned: learned, seed: maphash.MakeSeed()}
	c.byAddress, _ = lru.New[lists, *Masker](cachedMaskers) // fails only for a size below 1
	c.byContent, _ = lru.New[uint64, *compiled](cachedMaskers)
	return c
}

// Compile returns the Masker for a decision's masks and filters, which must not change afterwards.
func (c *Compiler) Compile(masks []policy.Mask, filters []policy.Filter) (*Masker, error) {
	address := lists{firstOf(masks), firstOf(filters), len(masks), len(filters)}
	if masker, ok := c.byAddress.Get(address); ok {
		return masker, nil
	}
	masker, err := c.compile(masks, filters, false)
	if err == nil {
		c.byAddress.Add(address, masker)
	}
	return masker, err
}

// ForApprover returns the Masker for what an approver sees of a call. It hides
// credentials, but not the personal data that the approver has to judge.
func (c *Compiler) ForApprover(masks []policy.Mask) (*Masker, error) {
	return c.compile(masks, nil, true)
}

func (c *Compiler) compile(masks []policy.Mask, filters []policy.Filter, forApprover bool) (*Masker, error) {
	key := c.hash(masks, filters) << 1
	if forApprover {
		key++
	}
	if hit, ok := c.byContent.Get(key); ok &&
		slices.EqualFunc(hit.masks, masks, policy.Mask.Equal) && slices.EqualFunc(hit.filters, filters, sameFilter) {
		return hit.masker, nil
	}
	r, err := newRules(c, masks, filters, forApprover)
	if err != nil {
		return nil, err
	}
	masker := &Masker{rules: r}
	c.byContent.Add(key, &compiled{slices.Clone(masks), slices.Clone(filters), masker})
	return masker, nil
}

func firstOf[T any](list []T) *T {
	if len(list) == 0 {
		return nil
	}
	return &list[0]
}

// parsedPatterns is shared by all Compilers, so that a reload parses nothing again.
var parsedPatterns, _ = lru.New[string, *pattern](cachedPatterns)

// patternOf returns a pattern of the caller's own, to give a kind and a check.
func patternOf(source string, k kind) (*pattern, error) {
	p, ok := parsedPatterns.Get(source)
	if !ok {
		var err error
		if p, err = compilePattern(source); err != nil {
			return nil, fmt.Errorf("a mask is not valid RE2: %w", err)
		}
		parsedPatterns.Add(source, p)
	}
	own := *p
	own.kind = k
	return &own, nil
}

func (c *Compiler) hash(masks []policy.Mask, filters []policy.Filter) uint64 {
	var sum uint64
	add := func(texts ...string) {
		for _, text := range texts {
			if sum *= 31; text != "" {
				sum += maphash.String(c.seed, text)
			}
		}
	}
	for _, mask := range masks {
		add(mask.Pattern, mask.Key, mask.Named, mask.Kind)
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

func sameFilter(a, b policy.Filter) bool {
	return a.Field == b.Field && a.Required == b.Required && slices.Equal(a.Path, b.Path) &&
		slices.EqualFunc(a.Keep, b.Keep, func(x, y json.RawMessage) bool { return bytes.Equal(x, y) })
}
