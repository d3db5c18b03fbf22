package proxy

import "testing"

func TestOneCallerCannotHaveEveryRequestInFlight(t *testing.T) {
	var l load
	entered := 0
	for l.enter("greedy") {
		entered++
	}
	if other := l.enter("other"); entered != maxInFlight/2 || !other {
		t.Fatalf("it had %d requests, and another caller had one: %v", entered, other)
	}
	l.leave("other")
	for range entered {
		l.leave("greedy")
	}
	if l.total != 0 || len(l.byCaller) > 0 {
		t.Errorf("left over: %d, %v", l.total, l.byCaller)
	}
}
