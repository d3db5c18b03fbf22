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
)

// trickle is a client that takes 16 KiB a second.
type trickle struct {
	http.ResponseWriter
	deadline time.Time
}

func (w *trickle) SetWriteDeadline(deadline time.Time) error {
	w.deadline = deadline
	return nil
}

func (w *trickle) Write(data []byte) (int, error) {
	takes := time.Duration(len(data)>>14) * time.Second
	if left := time.Until(w.deadline); left < takes {
		time.Sleep(left)
		return 0, os.ErrDeadlineExceeded
	}
	time.Sleep(takes)
	return len(data), nil
}

func TestASlowReaderHoldsOnlySoManyAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var unread, delivered atomic.Int64
		var replies sync.WaitGroup
		answer := make([]byte, maxUnread/4)
		for range 100 {
			r := &reply{w: &trickle{ResponseWriter: httptest.NewRecorder()}, unread: &unread}
			replies.Go(func() {
				if r.write(answer, true) == nil {
					delivered.Add(1)
				}
			})
		}
		time.Sleep(hurriedGrace + time.Second)
		if got := unread.Load(); got != maxUnread {
			t.Errorf("%d bytes are still held, want %d", got, maxUnread)
		}
		if replies.Wait(); delivered.Load() != 4 || unread.Load() != 0 {
			t.Errorf("%d answers were delivered, want 4; %d bytes are left", delivered.Load(), unread.Load())
		}
	})
}
