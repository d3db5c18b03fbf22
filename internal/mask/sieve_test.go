package mask

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func TestTheVectorSieveAndItsPortableTwinAgree(t *testing.T) {
	s, err := compile(t, configuredMasks(t, allPersonal)).scanner()
	if err != nil {
		t.Fatal(err)
	}
	random := rand.New(rand.NewPCG(13, 14))
	noise := make([]byte, 20_000)
	for i := range noise {
		noise[i] = byte(random.Uint32())
	}
	texts := []string{string(noise), strings.Repeat(" ", 65530) + "ghp_aaaaaaaaaaaaaaaaaaaaaaaa key"}
	for _, sample := range corpus(t, "secrets", 1) {
		texts = append(texts, sample.text, sample.text[:random.IntN(len(sample.text))])
	}
	for _, text := range texts {
		for text, from, want := []byte(text), 0, 0; want < len(text); want++ {
			buckets := s.sieve.bucketsAt(text[want:])
			if buckets == 0 && want < len(text)-1 {
				continue
			}
			for _, next := range []func([]byte, int) (int, uint32){s.sieve.next, s.sieve.nextPortably} {
				if position, got := next(text, from); position != want || got != buckets {
					t.Fatalf("from %d of %.200q it found %x at %d, want %x at %d", from, text, got, position, buckets, want)
				}
			}
			from = want + 1
		}
	}
}
