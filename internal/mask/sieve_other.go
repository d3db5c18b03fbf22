//go:build !amd64

package mask

func (s *sieve) next(text []byte, i int) (position int, buckets uint32) {
	return s.nextPortably(text, i)
}
