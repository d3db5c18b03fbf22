package proxy

import (
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/postern-mcp/postern/internal/budget"
)

// trickle is a client that takes 16 KiB a second.
type trickle struct {
	http.ResponseWriter
	deadline atomic.Int64
}

func (w *trickle) SetWriteDeadline(deadline time.Time) error {
	w.deadline.Store(deadline.UnixNano())
	return nil
}

func (w *trickle) Write(data []byte) (int, error) {
	for range len(data) >> 14 {
		if time.Sleep(time.Second); time.Now().UnixNano() > w.deadline.Load() {
			return 0, os.ErrDeadlineExceeded
		}
	}
	return len(data), nil
}

func TestASlowReaderIsCutOffOnlyForAnotherCaller(t *testing.T) {
	const answers, cost = 10, 12 << 20
	for _, contended := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			memory, answer := budget.New(64<<20), make([]byte, cost/3)
			var delivered atomic.Int64
			var replies sync.WaitGroup
			for range answers {
				r := &reply{w: &trickle{ResponseWriter: httptest.NewRecorder()}, account: memory.Open("slow")}
				replies.Go(func() {
					defer r.finish()
					if budget.Build(budget.With(t.Context(), r.account), cost) == nil && r.write(true, answer) == nil {
						delivered.Add(1)
					}
				})
			}
			if time.Sleep(2 * time.Minute); memory.Used() > 4*cost {
				t.Errorf("it holds %d bytes", memory.Used())
			}
			if began, other := time.Now(), memory.Open("other"); contended {
				if err := budget.Build(budget.With(t.Context(), other), 2*cost); err != nil || time.Since(began) > hurriedGrace {
					t.Errorf("another caller waited %s: %v", time.Since(began), err)
				}
				other.Close(false)
			}
			if replies.Wait(); (delivered.Load() < answers) != contended || memory.Used() != 0 {
				t.Errorf("%d answers were delivered, and %d bytes are left", delivered.Load(), memory.Used())
			}
		})
	}
}
