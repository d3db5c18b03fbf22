package mask

import "unicode/utf8"

// reach is how many bytes of each needle a sieve holds.
const reach = 8

// sieve rules out nearly every position of a text for all needles at once.
//
// Needles are dealt into buckets. For each byte and offset, bit n says that a needle
// in bucket n may have that byte there. A position's buckets are the AND of eight such words.
type sieve struct {
	// rows has one for each byte. sieve_amd64.s reads eight words from any place
	// in it, to judge eight positions at once, and so reads into the next row's padding.
	rows  [256 + 1]sieveRow
	short [reach]uint32 // buckets with a needle that may end before an offset
}

type sieveRow struct {
	padding [reach]uint32 // all ones
	buckets [reach]uint32 // by offset, the last first
}

func (r *sieveRow) at(offset int) *uint32 { return &r.buckets[reach-1-offset] }

// add enters every encoding of chars, from an offset on.
func (s *sieve) add(chars []*charSet, offset int, bucket uint32) {
	if offset >= reach {
		return
	}
	if len(chars) == 0 {
		for i := offset; i < reach; i++ {
			s.short[i] |= bucket
		}
		return
	}
	var sizes [utf8.UTFMax + 1]bool
	for c := range byte(utf8.RuneSelf) {
		if chars[0].hasASCII(c) {
			*s.rows[c].at(offset) |= bucket
			sizes[1] = true
		}
	}
	for _, r := range chars[0].wide {
		encoded := []byte(string(r))
		for i, c := range encoded[:min(len(encoded), reach-offset)] {
			*s.rows[c].at(offset + i) |= bucket
		}
		sizes[len(encoded)] = true
	}
	for size, occurs := range sizes {
		if occurs {
			s.add(chars[1:], offset+size, bucket)
		}
	}
}

// finish comes after the last needle.
func (s *sieve) finish() {
	for b := range s.rows {
		for i, buckets := range s.short {
			*s.rows[b].at(i) |= buckets
			s.rows[b].padding[i] = ^uint32(0)
		}
	}
}

// bucketsAt returns the buckets of the needles that text may start with.
func (s *sieve) bucketsAt(text []byte) uint32 {
	buckets := ^uint32(0)
	for i := 0; i < reach && buckets != 0; i++ {
		if i == len(text) {
			return buckets & s.short[i]
		}
		buckets &= *s.rows[text[i]].at(i)
	}
	return buckets
}

// nextPortably returns the first position from i on where a needle may start, and
// the buckets to look in. There are no buckets at the end of the text.
func (s *sieve) nextPortably(text []byte, i int) (position int, buckets uint32) {
	var one, two, three uint32 // buckets whose first so many bytes were just read
	for j, c := range text[i:] {
		row := &s.rows[c]
		if three&*row.at(3) != 0 {
			if buckets = s.bucketsAt(text[i+j-3:]); buckets != 0 {
				return i + j - 3, buckets
			}
		}
		one, two, three = *row.at(0), one&*row.at(1), two&*row.at(2)
	}
	switch {
	case three&s.short[3] != 0:
		return len(text) - 3, three & s.short[3]
	case two&s.short[2] != 0:
		return len(text) - 2, two & s.short[2]
	}
	return len(text) - 1, one & s.short[1]
}
