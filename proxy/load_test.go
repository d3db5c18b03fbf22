package proxy

import "testing"

func TestOneCallerCannotTakeAllTheRoom(t *testing.T) {
	for length, want := range map[int64]int{100: maxInFlight / 2, -1: maxFullSizeInFlight / 2} {
		l := newLoad(4 << 20)
		var places []place
		for p, ok := l.enter("greedy", length); ok; p, ok = l.enter("greedy", length) {
			places = append(places, p)
		}
		other, ok := l.enter("other", length)
		if len(places) != want || !ok {
			t.Fatalf("with bodies of %d bytes it got %d places, and another caller got one: %v", length, len(places), ok)
		}
		other.shrink(1)
		for _, p := range append(places, other) {
			p.leave()
		}
		if l.total != (share{}) || len(l.byCaller) > 0 {
			t.Errorf("left over: %v, %v", &l.total, l.byCaller)
		}
	}
}
