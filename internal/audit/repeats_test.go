package audit

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/postern-mcp/postern/internal/disk"
	"github.com/postern-mcp/postern/policy"
)

func refuse(t *testing.T, l *Log, caller, tool string) {
	r := &CallRecord{Caller: caller, Tool: tool, Outcome: OutcomeDenied, Rules: []string{"rate"}, Arguments: []byte(`"` + strings.Repeat("x", 8000) + `"`)}
	if !l.Sum(r, 0) {
		must(t, l.Append("call", r))
	}
}

// tallyCalls returns how many calls the log accounts for, by caller and tool, and its size.
func tallyCalls(t *testing.T, dir string) (calls map[string]int, size int) {
	calls = map[string]int{}
	for _, line := range allLines(t, dir) {
		var r CallRecord
		must(t, json.Unmarshal([]byte(line), &r))
		if size += len(line); r.Count > 0 && string(r.Arguments) != "null" {
			t.Errorf("a sum has arguments: %s", line)
		}
		calls[r.Caller] += max(1, r.Count)
		calls[r.Caller+" "+r.Tool] += max(1, r.Count)
	}
	return calls, size
}

func TestAFloodOfRefusalsIsCountedInFullAndTakesLittleRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		l := open(t, dir, rotateBytes)
		for range 10 {
			for i := range 1000 {
				refuse(t, l, "flood", "write")
				refuse(t, l, "flood", fmt.Sprint("tool", i))
			}
			time.Sleep(time.Minute)
		}
		refuse(t, l, "quiet", "write")
		if !strings.Contains(strings.Join(allLines(t, dir), ""), `"quiet"`) {
			t.Error("another caller's refusal was summed")
		}
		must(t, l.Close())
		calls, size := tallyCalls(t, dir)
		if calls["flood"] != 20_000 || calls["flood write"] != 10_000 || calls["quiet"] != 1 || size > 2*allowanceBytes {
			t.Errorf("%d and %d calls in %d bytes", calls["flood"], calls["flood write"], size)
		}
	})
}

func TestCallsStopShortOfAFullDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		l := open(t, dir, rotateBytes)
		synctest.Wait()
		var free atomic.Uint64
		free.Store(disk.Floor - 1)
		l.space = func(string) disk.Space { return disk.Space{Free: free.Load()} }
		must(t, l.Room())
		must(t, l.Append("note", note{strings.Repeat("x", measureEvery)}))
		if l.Room() == nil || l.Ready() == nil {
			t.Fatal("there is still room")
		}
		must(t, l.Append("off", nil))
		refuse(t, l, "ann", "write")
		time.Sleep(5 * time.Minute)
		synctest.Wait()
		wantRecords(t, dir, 2)

		free.Add(1)
		must(t, l.Room())
		time.Sleep(time.Minute)
		synctest.Wait()
		if calls, _ := tallyCalls(t, dir); calls["ann"] != 1 {
			t.Errorf("calls: %v", calls)
		}
		must(t, l.Close())
	})
}

func TestASumOfMixedCallsNamesNoOperation(t *testing.T) {
	var all repeats
	for i := range kindsPerCaller + 2 {
		all.of("ann").add(&CallRecord{Tool: fmt.Sprint("tool", i), ToolStatus: "new", HTTP: policy.Operation{Method: "DELETE", Path: "/x"}}, 1, time.Unix(int64(i), 0))
	}
	if mixed := all.take()[kindsPerCaller]; mixed.Count != 2 || mixed.HTTP.Method+mixed.HTTP.Path+mixed.ToolStatus != "" {
		t.Errorf("%+v", mixed)
	}
}
