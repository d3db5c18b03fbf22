package stdio

import (
	"io"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAChildCannotFloodTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var logged strings.Builder
		log := slog.New(slog.NewTextHandler(&logged, nil))
		child := Command{Log: log, Mask: strings.Clone, Chatter: NewChatter(log)}
		for range 4 { // runs of the child
			child.logStderr(io.NopCloser(strings.NewReader(strings.Repeat("a line of debugging\n", 100_000))))
		}
		if logged.Len() > chatterBurst || strings.Count(logged.String(), "more than the log takes") != 1 {
			t.Errorf("%d bytes were logged", logged.Len())
		}
		time.Sleep(time.Second)
		if child.logStderr(io.NopCloser(strings.NewReader("last words"))); !strings.Contains(logged.String(), "last words") {
			t.Error("a later line is missing")
		}
	})
}
