package mask

import (
	"encoding/binary"
	"maps"
	"math/bits"
	"slices"
	"unicode/utf8"
)

// window is how many bytes of each needle the scanner's table holds.
const window = 4

// scanner looks for the needles of many patterns in one pass.
//
// Needles are dealt into 64 buckets. Bit n of table[b][i] says that a needle in
// bucket n may have byte b at offset i, so four look-ups and three ANDs rule a
// position out for all needles at once.
type scanner struct {
	patterns []*pattern
	clueless []*pattern // these must read every text whole
	table    [256][window]uint64
	short    [window]uint64 // buckets with a needle that may end before offset i
	buckets  [64][]bucketNeedle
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

// start is what the table holds of a needle.
func (n needle) start() (start [2 * window]uint64) {
	for i, set := range n.chars[:min(window, len(n.chars))] {
		copy(start[2*i:], set.ascii[:])
	}
	return start
}

func newScanner(patterns []*pattern) *scanner {
	s := &scanner{shortest: maxNeedleLength + 1}
	byStart := map[[2 * window]uint64][]bucketNeedle{}
	for _, p := range patterns {
		s.fitsNumbers = s.fitsNumbers || p.fitsNumber
		if p.clue.rarity == 0 {
			s.clueless = append(s.clueless, p)
			continue
		}
		for _, n := range p.clue.needles {
			byStart[n.start()] = append(byStart[n.start()], newBucketNeedle(n, len(s.patterns)))
			s.shortest = min(s.shortest, len(n.chars))
		}
		s.patterns = append(s.patterns, p)
	}
	// A bucket also answers to every mixture of its needles, so neighbours in sorted order share one.
	starts := slices.SortedFunc(maps.Keys(byStart), func(a, b [2 * window]uint64) int { return slices.Compare(a[:], b[:]) })
	for i, start := range starts {
		bucket := i * len(s.buckets) / len(starts)
		for _, n := range byStart[start] {
			s.buckets[bucket] = append(s.buckets[bucket], n)
			s.enter(n.chars, 0, 1<<bucket)
		}
	}
	for b := range s.table {
		for i, buckets := range s.short {
			s.table[b][i] |= buckets
		}
	}
	return s
}

// enter adds every encoding of chars to the table, from an offset on.
func (s *scanner) enter(chars []*charSet, offset int, bucket uint64) {
	if offset >= window {
		return
	}
	if len(chars) == 0 {
		for i := offset; i < window; i++ {
			s.short[i] |= bucket
		}
		return
	}
	for c := range byte(utf8.RuneSelf) {
		if chars[0].hasASCII(c) {
			s.table[c][offset] |= bucket
		}
	}
	if chars[0].ascii != [2]uint64{} {
		s.enter(chars[1:], offset+1, bucket)
	}
	for _, r := range chars[0].wide {
		encoded := []byte(string(r))
		for i, c := range encoded[:min(len(encoded), window-offset)] {
			s.table[c][offset+i] |= bucket
		}
		s.enter(chars[1:], offset+len(encoded), bucket)
	}
}

// next returns the first position from i on where a needle may start, and the
// buckets to look in. There are no buckets at the end of the text.
func (s *scanner) next(text []byte, i int) (position int, buckets uint64) {
	var one, two, three uint64       // buckets whose first so many bytes were just read
	for ; len(text)-i >= 4; i += 4 { // one branch for four bytes
		block := text[i : i+4]
		a, b, c, d := &s.table[block[0]], &s.table[block[1]], &s.table[block[2]], &s.table[block[3]]
		if three&a[3]|two&a[2]&b[3]|one&a[1]&b[2]&c[3]|a[0]&b[1]&c[2]&d[3] != 0 {
			break
		}
		one, two, three = d[0], c[0]&d[1], b[0]&c[1]&d[2]
	}
	for j, c := range text[i:] {
		row := &s.table[c]
		if four := three & row[3]; four != 0 {
			return i + j - 3, four
		}
		one, two, three = row[0], one&row[1], two&row[2]
	}
	switch {
	case three&s.short[3] != 0:
		return len(text) - 3, three & s.short[3]
	case two&s.short[2] != 0:
		return len(text) - 2, two & s.short[2]
	}
	return len(text) - 1, one & s.short[1]
}

// eachHit calls visit for every needle in text that may be part of a match, in
// order, until it returns false.
func (s *scanner) eachHit(text []byte, visit func(pattern, position int) bool) {
	for i := 0; len(text)-i >= s.shortest; i++ {
		var buckets uint64
		for i, buckets = s.next(text, i); buckets != 0; buckets &= buckets - 1 {
			bucket := s.buckets[bits.TrailingZeros64(buckets)]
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
	var one, two, three, four uint64
	for _, c := range text {
		if c == '"' {
			return false
		}
		row := &s.table[c]
		one, two, three, four = row[0], one&row[1], two&row[2], four|three&row[3]
	}
	return four|three&s.short[3]|two&s.short[2]|one&s.short[1] == 0 && len(s.clueless) == 0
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
