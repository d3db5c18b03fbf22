package audit

import (
	"io"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestCopyHasEveryLineWhileItIsOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, out := t.TempDir(), &serviceLog{}
		l := open(t, dir, 5*160)
		appendNotes(t, l, 2)
		must(t, l.SetCopy(out))
		appendNotes(t, l, 13)
		must(t, l.SetCopy(out))
		must(t, l.SetCopy(nil))
		synctest.Wait()
		appendNotes(t, l, 1)
		must(t, l.SetCopy(out))
		l.Refused("192.0.2.1", "host")
		must(t, l.Close())
		lines := allLines(t, dir)
		if want := strings.Join(append(lines[2:15], lines[16]), "\n") + "\n"; out.text.String() != want {
			t.Errorf("got\n%swant\n%s", &out.text, want)
		}
	})
}

func TestStalledReaderDelaysNoCallAndLosesNoLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		l := open(t, dir, 5*160)
		reader, writer := io.Pipe()
		must(t, l.SetCopy(writer))
		for range 3 {
			appendNotes(t, l, 12)
			time.Sleep(time.Second)
		}
		go func() { writer.CloseWithError(l.Close()) }()
		got, err := io.ReadAll(reader)
		if want := strings.Join(allLines(t, dir), "\n") + "\n"; err != nil || string(got) != want {
			t.Errorf("got %v\n%s", err, got)
		}
	})
}

func TestLostReaderIsLoggedAndStopsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, service := t.TempDir(), &serviceLog{}
		l, err := Open(dir, slog.New(slog.NewTextHandler(service, nil)))
		must(t, err)
		reader, writer := io.Pipe()
		must(t, l.SetCopy(writer))
		appendNotes(t, l, 3)
		must(t, l.Close())
		service.want(t, "has not taken the last lines")
		reader.Close()
		synctest.Wait()
		if n := strings.Count(service.text.String(), "losing lines"); n != 1 {
			t.Errorf("the loss was logged %d times", n)
		}
		wantRecords(t, dir, 3)
	})
}
