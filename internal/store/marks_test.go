package store

import (
	"fmt"
	"testing"
)

func TestAFloodOfReadsHidesNoOtherSourceOfAMark(t *testing.T) {
	var history MarkHistory
	history.add(MarkSource{Upstream: "files", Tool: "read", Arguments: "payroll"})
	history.add(MarkSource{Upstream: "web", Tool: "search"})
	for i := range 100 {
		history.add(MarkSource{Upstream: "web", Tool: "fetch", Arguments: fmt.Sprint(i / 2)})
	}
	var got []string
	for _, source := range history.Latest {
		got = append(got, source.Tool+source.Arguments)
	}
	if fmt.Sprint(history.Calls, got) != "102 [readpayroll search fetch47 fetch48 fetch49]" {
		t.Errorf("got %d calls, of which %q", history.Calls, got)
	}
}
