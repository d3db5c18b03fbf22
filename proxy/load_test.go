package proxy

import "testing"

func TestOneCallerCannotTakeAllTheRoom(t *testing.T) {
	for length, want := range map[int64]int{100: maxInFlight / 2, -1: maxFullSizeInFlight / 2} {
		l := newLoad(4 << 20)
		var claims []claim
		for p, ok := l.claim("greedy", length); ok; p, ok = l.claim("greedy", length) {
			claims = append(claims, p)
		}
		other, ok := l.claim("other", length)
		if len(claims) != want || !ok {
			t.Fatalf("with bodies of %d bytes it got %d claims, and another caller got one: %v", length, len(claims), ok)
		}
		other.shrink(1)
		for _, p := range append(claims, other) {
			p.release()
		}
		if l.total != (share{}) || len(l.byCaller) > 0 {
			t.Errorf("left over: %v, %v", &l.total, l.byCaller)
		}
	}
}
