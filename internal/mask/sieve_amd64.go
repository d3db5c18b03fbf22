package mask

import "golang.org/x/sys/cpu"

// longestStride keeps the scheduler and the collector from waiting long for code that they cannot interrupt.
const longestStride = 64 << 10

// next is [sieve.nextPortably], eight positions at a time.
func (s *sieve) next(text []byte, i int) (position int, buckets uint32) {
	for cpu.X86.HasAVX2 && len(text)-i >= 2*reach {
		passed, buckets := sieveAVX2(&s.rows[0], text[i:min(len(text), i+longestStride)])
		if i += passed; buckets != 0 {
			return i, buckets
		}
	}
	return s.nextPortably(text, i)
}

// sieveAVX2 takes 16 bytes or more. It stops where a needle may start, or within the last 16.
//
//go:noescape
func sieveAVX2(rows *sieveRow, text []byte) (passed int, buckets uint32)
