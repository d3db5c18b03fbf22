package audit

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

type note struct {
	Text string `json:"text"`
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// open returns a log whose files hold about rotateAt bytes.
func open(t testing.TB, dir string, rotateAt int64) *Log {
	t.Helper()
	l, err := Open(dir, slog.New(slog.DiscardHandler))
	must(t, err)
	l.rotateBytes = rotateAt
	t.Cleanup(func() { l.Close() })
	return l
}

func appendNotes(t testing.TB, l *Log, count int) {
	t.Helper()
	for range count {
		must(t, l.Append("note", note{"hello"}))
	}
}

func allLines(t *testing.T, dir string) (lines []string) {
	t.Helper()
	must(t, Tail(t.Context(), dir, 1<<30, false, func(line []byte) error {
		lines = append(lines, string(line))
		return nil
	}))
	return lines
}

func wantRecords(t *testing.T, dir string, want uint64) Summary {
	t.Helper()
	summary, err := Verify(dir, "")
	if err != nil || summary.Records != want || summary.Unfinished != 0 {
		t.Fatalf("got %+v, %v; want %d records", summary, err, want)
	}
	return summary
}

func TestFormat(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "audit")
	l := open(t, dir, rotateBytes)
	must(t, l.Append("call", struct {
		Tool      string          `json:"tool"`
		Arguments json.RawMessage `json:"arguments"`
	}{"<é>\u202e\n", []byte("{\n\"time\": 9007199254740993}")}))
	must(t, l.Append("reload", nil))

	lines := allLines(t, dir)
	anyTime := regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z`)
	for i, want := range []string{
		`{"v":1,"seq":1,"time":"T","event":"call","prev":"` + strings.Repeat("0", 64) + `","tool":"<é>\u202e\n","arguments":{"time":9007199254740993}}`,
		fmt.Sprintf(`{"v":1,"seq":2,"time":"T","event":"reload","prev":"%x"}`, sha256.Sum256([]byte(lines[0]))),
	} {
		if got := anyTime.ReplaceAllString(lines[i], "T"); got != want {
			t.Errorf("\n got %s\nwant %s", got, want)
		}
	}
	for path, want := range map[string]os.FileMode{dir: 0o700, filepath.Join(dir, currentName): 0o600} {
		if info, _ := os.Stat(path); info.Mode().Perm() != want {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
	}
}

func TestBadFieldsWriteNothing(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, rotateBytes)
	for _, fields := range []any{"text", make(chan int), map[string]string{"a\\": `"`, "seq": "1"}, note{strings.Repeat("x", maxLine)}} {
		if l.Append("note", fields) == nil {
			t.Errorf("%T was accepted", fields)
		}
	}
	must(t, l.Append("note", note{"seq"}))
	wantRecords(t, dir, 1)
}

func TestOneWriter(t *testing.T) {
	dir := t.TempDir()
	first := open(t, dir, rotateBytes)
	if _, err := Open(dir, first.log); err == nil || !strings.Contains(err.Error(), "another Postern") {
		t.Fatalf("second Open: %v", err)
	}
	must(t, first.Close())
	if first.Append("note", nil) == nil {
		t.Error("a closed log took an event")
	}
	appendNotes(t, open(t, dir, rotateBytes), 1)
}

func TestChainRunsAcrossFilesAndRestarts(t *testing.T) {
	dir := t.TempDir()
	for range 3 {
		l := open(t, dir, 4000)
		var writers sync.WaitGroup
		for range 4 {
			writers.Go(func() { appendNotes(t, l, 20) })
		}
		for range 5 {
			if _, err := Verify(dir, ""); err != nil {
				t.Errorf("beside the writers: %v", err)
			}
		}
		writers.Wait()
		must(t, l.Close())
	}
	wantRecords(t, dir, 240)
	rotated, _ := rotatedFiles(dir)
	if len(rotated) < 9 {
		t.Errorf("%d files were rotated", len(rotated))
	}
	for _, path := range rotated {
		content, _ := os.ReadFile(path)
		first, _, _ := bytes.Cut(content, []byte("\n"))
		if h, _ := parseHeader(first); len(content) > 4000 || filepath.Base(path) != rotatedName(h.Seq) {
			t.Errorf("%s has %d bytes and starts at %d", path, len(content), h.Seq)
		}
	}
}

func TestRecovery(t *testing.T) {
	for name, c := range map[string]struct {
		crash    func(path string, content []byte) error
		wantLast string
		want     uint64
	}{
		"torn line": {func(path string, content []byte) error {
			return os.WriteFile(path, append(content, `{"v":1,"se`...), 0o600)
		}, `"dropped_bytes":10,"dropped_text":"{\"v\":1,\"se"`, 4},
		"zeros after a power cut": {func(path string, content []byte) error {
			return os.WriteFile(path, append(content, make([]byte, 4096)...), 0o600)
		}, `"dropped_bytes":4096`, 4},
		"no last newline": {func(path string, content []byte) error {
			return os.WriteFile(path, content[:len(content)-1], 0o600)
		}, "hello", 3},
		"in a rotation": {func(path string, _ []byte) error {
			return os.Rename(path, filepath.Join(filepath.Dir(path), rotatedName(1)))
		}, "hello", 3},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			l := open(t, dir, rotateBytes)
			appendNotes(t, l, 3)
			must(t, l.Close())
			content, _ := os.ReadFile(filepath.Join(dir, currentName))
			must(t, c.crash(filepath.Join(dir, currentName), content))

			l = open(t, dir, 1)
			if lines := allLines(t, dir); !strings.Contains(lines[len(lines)-1], c.wantLast) {
				t.Errorf("the last line is %s", lines[len(lines)-1])
			}
			appendNotes(t, l, 2)
			wantRecords(t, dir, c.want+2)
		})
	}
}

func TestOpenRefusesAnEndThatIsNoRecord(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, currentName), []byte("my notes\n"), 0o600))
	if _, err := Open(dir, slog.New(slog.DiscardHandler)); err == nil || !strings.Contains(err.Error(), "is not an audit record") {
		t.Errorf("Open: %v", err)
	}
}

// inChild runs the calling test again in a process of its own, which finds dir in childDir.
func inChild(t *testing.T, dir string) *exec.Cmd {
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), "AUDIT_TEST_DIR="+dir)
	return child
}

var childDir = os.Getenv("AUDIT_TEST_DIR")

func TestKilledWriterLosesNoAcknowledgedEvent(t *testing.T) {
	if childDir != "" {
		for l := open(t, childDir, 20000); ; {
			appendNotes(t, l, 1)
			fmt.Println(l.seq)
		}
	}
	dir := t.TempDir()
	for range 3 {
		child := inChild(t, dir)
		out, _ := child.StdoutPipe()
		must(t, child.Start())
		var acknowledged uint64
		for lines, n := bufio.NewScanner(out), 0; lines.Scan(); n++ {
			acknowledged, _ = strconv.ParseUint(lines.Text(), 10, 64)
			if n == 300 {
				must(t, child.Process.Kill())
			}
		}
		_ = child.Wait() // reports the kill
		must(t, open(t, dir, 20000).Close())
		if summary, err := Verify(dir, ""); err != nil || acknowledged < 300 || summary.Records < acknowledged {
			t.Fatalf("%d were acknowledged; got %+v, %v", acknowledged, summary, err)
		}
	}
}

func TestFullDiskLeavesTheChainWhole(t *testing.T) {
	if childDir == "" {
		dir := t.TempDir()
		if out, err := inChild(t, dir).CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		wantRecords(t, dir, 4)
		return
	}
	l := open(t, childDir, rotateBytes)
	appendNotes(t, l, 2)
	var limit syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: uint64(l.size) + 50, Max: limit.Max}))
	l.Refused("192.0.2.1", "host")
	if l.Append("note", nil) == nil || l.writeRefusals() == nil {
		t.Error("a write past the limit succeeded")
	}
	wantRecords(t, childDir, 2)
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))
	appendNotes(t, l, 1)
}

func TestFailedRotationIsTriedAgain(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, 1)
	appendNotes(t, l, 1)
	obstacle := filepath.Join(dir, rotatedName(1))
	must(t, os.WriteFile(obstacle, nil, 0o600))
	if l.Append("note", nil) == nil {
		t.Error("a file was overwritten")
	}
	must(t, os.Remove(obstacle))
	appendNotes(t, l, 1)
	wantRecords(t, dir, 2)
}

type serviceLog struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *serviceLog) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *serviceLog) want(t *testing.T, text string) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !strings.Contains(s.text.String(), text) {
		t.Errorf("no %q in the service log:\n%s", text, &s.text)
	}
}

func TestUpkeep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, service := t.TempDir(), &serviceLog{}
		l, err := Open(dir, slog.New(slog.NewTextHandler(service, nil)))
		must(t, err)
		defer l.Close()
		appendNotes(t, l, 1)
		l.Refused("192.0.2.1", "host")
		time.Sleep(time.Minute + time.Second)
		service.want(t, "seq=2 head="+wantRecords(t, dir, 2).Head)

		must(t, os.Remove(filepath.Join(dir, currentName)))
		time.Sleep(time.Minute)
		service.want(t, "moved or deleted")
		appendNotes(t, l, 1)
		if _, err := Verify(dir, ""); err == nil || !strings.Contains(err.Error(), "records 1 to 2 were removed") {
			t.Errorf("Verify: %v", err)
		}
		must(t, l.Close())
		service.want(t, fmt.Sprintf("seq=3 head=%x", sha256.Sum256([]byte(allLines(t, dir)[0]))))
	})
}

func TestLinesGoToADeletedFileForASecondAtMost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		l := open(t, dir, rotateBytes)
		appendNotes(t, l, 1)
		must(t, os.Remove(filepath.Join(dir, currentName)))
		time.Sleep(syncAfter + time.Millisecond)
		appendNotes(t, l, 3)
		if lines := allLines(t, dir); len(lines) != 3 {
			t.Errorf("the new file has %q", lines)
		}
	})
}

func TestRefusalsAreSummedAndBounded(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, rotateBytes)
	for range 500 {
		l.Refused("192.0.2.1", "wrong password")
	}
	const strangers = 3 * countedAddresses
	for i := range strangers {
		l.Refused(fmt.Sprintf("2001:db8::%x", i), fmt.Sprint(i, strings.Repeat("x", 1000)))
	}
	if n := len(l.refusals.byAddress); n > countedAddresses+1 {
		t.Errorf("the table has %d entries", n)
	}
	must(t, l.Close())

	lines, total := allLines(t, dir), 0
	for _, line := range lines {
		var sum refused
		must(t, json.Unmarshal([]byte(line), &sum))
		if total += sum.Count; len(line) > 2000 {
			t.Errorf("a line has %d bytes", len(line))
		}
	}
	if len(lines) != namedAddresses+1 || total != 500+strangers ||
		!strings.Contains(lines[0], `"address":"192.0.2.1","count":500,"reasons":{"wrong password":500}`) {
		t.Errorf("%d lines count %d refusals, first %s", len(lines), total, lines[0])
	}
}

func BenchmarkAppend(b *testing.B) {
	event := &struct {
		CallID    string          `json:"call_id"`
		Tool      string          `json:"tool"`
		Caller    string          `json:"caller"`
		Outcome   string          `json:"outcome"`
		Rules     []string        `json:"rules"`
		Arguments json.RawMessage `json:"arguments"`
	}{"c_0123456789abcdef", "create_task", "token:laptop", "ok", []string{"creations"}, []byte(`{"title":"` + strings.Repeat("x", 200) + `"}`)}
	b.Run("log", func(b *testing.B) {
		l := open(b, b.TempDir(), rotateBytes)
		b.ReportAllocs()
		for b.Loop() {
			must(b, l.Append("call", event))
		}
	})
	b.Run("bare write", func(b *testing.B) {
		file, err := os.Create(filepath.Join(b.TempDir(), "bare"))
		must(b, err)
		defer file.Close()
		for line := make([]byte, 470); b.Loop(); {
			_, err := file.Write(line)
			must(b, err)
		}
	})
}
