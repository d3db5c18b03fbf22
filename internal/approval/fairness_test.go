package approval

import (
	"fmt"
	"testing"
	"time"

	"github.com/postern-mcp/postern/internal/dispatch"
	"github.com/postern-mcp/postern/policy"
)

func TestOneCallersSlowCallsLeaveSlotsForOthers(t *testing.T) {
	inWorld(t, func(w *world) {
		w.runFor = 20 * time.Second
		s, _ := w.serve()
		park := func(caller string, n int) string {
			id, _, err := s.Park(w.Context(), &dispatch.HeldRequest{
				Key: fmt.Sprint(caller, n), MaxPending: 2 * maxRunning, Action: policy.Action{Arguments: []byte(`{}`)},
				Call: dispatch.Request{Caller: policy.Caller{ID: caller}, Approval: &dispatch.Approval{Rules: []policy.Hold{shortly}}},
			})
			if err != nil {
				w.Fatal(err)
			}
			return id
		}
		for n := range maxRunning + 1 {
			park("slow", n)
		}
		time.Sleep(time.Second)
		other := park("other", 0)
		time.Sleep(shortly.ReleaseAfter + time.Second)
		if w.want(s, other, Running); w.runs.Load() != maxRunningEach+1 {
			w.Errorf("%d calls run", w.runs.Load())
		}
		if time.Sleep(6 * w.runFor); w.runs.Load() != maxRunning+2 {
			w.Errorf("only %d calls ran", w.runs.Load())
		}
	})
}
