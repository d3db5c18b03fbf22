package mask

import (
	"math/bits"
	"unicode/utf8"
)

// window is how many bytes of each needle the scanner's table holds.
const window = 4

// scanner looks for the needles of many patterns in one pass.
//
// Needles are dealt into 64 lanes. Bit n of table[b][i] says that a needle in
// lane n may have byte b at offset i, so four look-ups and three ANDs rule a
// position out for all needles at once.
type scanner struct {
	patterns []*pattern
	clueless []*pattern // these must read every text whole
	table    [256][window]uint64
	short    [window]uint64 // lanes with a needle that may end before offset i
	lanes    [64][]laneNeedle
	shortest int // no shorter text holds a needle
}

type laneNeedle struct {
	needle
	pattern int
}

func newScanner(patterns []*pattern) *scanner {
	s := &scanner{shortest: maxNeedleLength + 1}
	laneOf := map[[window][2]uint64]int{}
	for _, p := range patterns {
		if p.clue.rarity == 0 {
			s.clueless = append(s.clueless, p)
			continue
		}
		for _, n := range p.clue.needles {
			// Needles that start alike share a lane at no cost.
			var start [window][2]uint64
			for i, set := range n.chars[:min(window, len(n.chars))] {
				start[i] = set.ascii
			}
			lane, ok := laneOf[start]
			if !ok {
				lane = len(laneOf) % len(s.lanes)
				laneOf[start] = lane
			}
			s.lanes[lane] = append(s.lanes[lane], laneNeedle{n, len(s.patterns)})
			s.enter(n.chars, 0, 1<<lane)
			s.shortest = min(s.shortest, len(n.chars))
		}
		s.patterns = append(s.patterns, p)
	}
	for b := range s.table {
		for i, lanes := range s.short {
			s.table[b][i] |= lanes
		}
	}
	return s
}

// enter adds every encoding of chars to the table, from an offset on.
func (s *scanner) enter(chars []*charSet, offset int, lane uint64) {
	if offset >= window {
		return
	}
	if len(chars) == 0 {
		for i := offset; i < window; i++ {
			s.short[i] |= lane
		}
		return
	}
	for c := range byte(utf8.RuneSelf) {
		if chars[0].hasASCII(c) {
			s.table[c][offset] |= lane
		}
	}
	if chars[0].ascii != [2]uint64{} {
		s.enter(chars[1:], offset+1, lane)
	}
	for _, r := range chars[0].wide {
		encoded := []byte(string(r))
		for i, c := range encoded[:min(len(encoded), window-offset)] {
			s.table[c][offset+i] |= lane
		}
		s.enter(chars[1:], offset+len(encoded), lane)
	}
}

// next returns the first position from i on where a needle may start, and the
// lanes to look in. There are no lanes at the end of the text.
func (s *scanner) next(text []byte, i int) (position int, lanes uint64) {
	var one, two, three uint64 // lanes whose first so many bytes were just read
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
		var lanes uint64
		for i, lanes = s.next(text, i); lanes != 0; lanes &= lanes - 1 {
			for _, n := range s.lanes[bits.TrailingZeros64(lanes)] {
				if n.isPrefixOf(text[i:]) && s.patterns[n.pattern].outline.fits(text, i) && !visit(n.pattern, i) {
					return
				}
			}
		}
	}
}

// find appends an edit for each secret in text, in no order. It also reports
// whether the text is clear: no pattern could match in any part of it.
func (s *scanner) find(edits []edit, text []byte) (_ []edit, isClear bool) {
	var in *meter
	var searches []search
	s.eachHit(text, func(pattern, position int) bool {
		if in == nil {
			in, searches = &meter{text: text}, make([]search, len(s.patterns))
		}
		edits = s.patterns[pattern].tryNear(edits, in, &searches[pattern], position)
		return true
	})
	for _, p := range s.clueless {
		edits = p.findAll(edits, &meter{text: text}, 0)
	}
	return edits, in == nil && len(s.clueless) == 0
}

// matches reports whether any pattern matches in text.
func (s *scanner) matches(text []byte) (found bool) {
	for _, p := range s.clueless {
		if p.plain.Match(text) {
			return true
		}
	}
	var tried []bool
	s.eachHit(text, func(pattern, _ int) bool {
		if tried == nil {
			tried = make([]bool, len(s.patterns))
		}
		if !tried[pattern] {
			tried[pattern], found = true, s.patterns[pattern].plain.Match(text)
		}
		return !found
	})
	return found
}
