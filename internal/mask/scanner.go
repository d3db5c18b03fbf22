package mask

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"unicode/utf8"
)

// window is how many characters at the start of a needle do most to rule a position out.
const window = 4

// scanner looks for the needles of many patterns in one pass.
type scanner struct {
	sieve    sieve
	patterns []*pattern
	clueless []*pattern // these must read every text whole
	buckets  [bucketCount][]bucketNeedle
	shortest int // no shorter text holds a needle

	fitsNumbers bool // a pattern may match in a JSON number
}

type bucketNeedle struct {
	needle
	mask, bits uint64 // what the first eight bytes of every match have in common
	exact      bool   // and that is all of the needle
	pattern    int
}

func newBucketNeedle(n needle, pattern int) bucketNeedle {
	b := bucketNeedle{needle: n, pattern: pattern, exact: len(n.chars) <= 8}
	for i, set := range n.chars[:min(8, len(n.chars))] {
		if len(set.wide) > 0 {
			b.exact = false
			break
		}
		set1, set0 := byte(0xff), byte(0xff)
		for c := range byte(utf8.RuneSelf) {
			if set.hasASCII(c) {
				set1, set0 = set1&c, set0&^c
			}
		}
		b.mask, b.bits = b.mask|uint64(set1|set0)<<(8*i), b.bits|uint64(set1)<<(8*i)
		b.exact = b.exact && bits.OnesCount64(set.ascii[0])+bits.OnesCount64(set.ascii[1]) == 1<<bits.OnesCount8(^(set1|set0))
	}
	return b
}

func newScanner(patterns []*pattern) *scanner {
	s := &scanner{shortest: maxNeedleLength + 1}
	var needles []bucketNeedle
	for _, p := range patterns {
		s.fitsNumbers = s.fitsNumbers || p.fitsNumber
		if p.clue.rarity == 0 {
			s.clueless = append(s.clueless, p)
			continue
		}
		for _, n := range p.clue.needles {
			needles = append(needles, newBucketNeedle(n, len(s.patterns)))
			s.shortest = min(s.shortest, len(n.chars))
		}
		s.patterns = append(s.patterns, p)
	}
	s.buckets = deal(needles)
	for i, bucket := range s.buckets {
		for _, n := range bucket {
			s.sieve.add(n.chars, 0, 1<<i)
		}
	}
	s.sieve.finish()
	return s
}

// eachHit calls visit for every needle in text that may be part of a match, in
// order, until it returns false.
func (s *scanner) eachHit(text []byte, visit func(pattern, position int) bool) {
	for i := 0; len(text)-i >= s.shortest; i++ {
		var buckets uint32
		for i, buckets = s.sieve.next(text, i); buckets != 0; buckets &= buckets - 1 {
			bucket := s.buckets[bits.TrailingZeros32(buckets)]
			for k := range bucket {
				n := &bucket[k]
				roomy := len(text)-i >= 8
				if roomy && binary.LittleEndian.Uint64(text[i:])&n.mask != n.bits {
					continue
				}
				if (roomy && n.exact || n.isPrefixOf(text[i:])) && s.patterns[n.pattern].outline.fits(text, i) && !visit(n.pattern, i) {
					return
				}
			}
		}
	}
}

// isPlain is a quick test that a short text, such as most keys, has no needle and no quote.
func (s *scanner) isPlain(text []byte) bool {
	_, buckets := s.sieve.nextPortably(text, 0)
	return buckets == 0 && len(s.clueless) == 0 && !slices.Contains(text, '"')
}

// hit is a needle in a text.
type hit struct {
	position int
	pattern  int32
}

// hits appends those of a text, in order.
func (s *scanner) hits(hits []hit, text []byte) []hit {
	s.eachHit(text, func(pattern, position int) bool {
		hits = append(hits, hit{position, int32(pattern)})
		return true
	})
	return hits
}

// find returns an edit for each match in a text that has these hits, in no order.
func (s *scanner) find(text []byte, hits []hit) (edits []edit) {
	var in *meter
	var searches map[int32]search
	for _, h := range hits {
		if p := s.patterns[h.pattern]; !p.isStem {
			if in == nil {
				in, searches = &meter{text: text}, map[int32]search{}
			}
			progress := searches[h.pattern]
			edits = p.tryNear(edits, in, &progress, h.position)
			searches[h.pattern] = progress
		}
	}
	for _, p := range s.clueless {
		edits = p.findAll(edits, &meter{text: text}, 0)
	}
	return edits
}

// match returns a pattern that matches in text, or nil.
func (s *scanner) match(text []byte) (found *pattern) {
	for _, p := range s.clueless {
		if p.plain().Match(text) {
			return p
		}
	}
	var tried []bool
	s.eachHit(text, func(pattern, _ int) bool {
		if tried == nil {
			tried = make([]bool, len(s.patterns))
		}
		if p := s.patterns[pattern]; !tried[pattern] && p.plain().Match(text) {
			found = p
		}
		tried[pattern] = true
		return found == nil
	})
	return found
}
