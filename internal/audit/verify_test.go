package audit

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// threeFiles writes records 1 to 15, five to a file.
func threeFiles(t *testing.T) (dir, head string) {
	dir = t.TempDir()
	l := open(t, dir, 5*160)
	appendNotes(t, l, 15)
	must(t, l.Close())
	return dir, wantRecords(t, dir, 15).Head
}

func rewrite(t *testing.T, path string, change func(lines []string) []string) {
	content, err := os.ReadFile(path)
	must(t, err)
	lines := change(slices.Collect(strings.Lines(string(content))))
	must(t, os.WriteFile(path, []byte(strings.Join(lines, "")), 0o600))
}

func replaceIn(line int, old, with string) func([]string) []string {
	return func(lines []string) []string {
		lines[line-1] = strings.Replace(lines[line-1], old, with, 1)
		return lines
	}
}

func TestVerifyNamesTheFirstBadLine(t *testing.T) {
	for want, change := range map[string]func([]string) []string{
		"line 2: record 7 was changed: its hash":  replaceIn(2, "hello", "howdy"),
		"line 5: record 10 was changed: its hash": replaceIn(5, "hello", "howdy"),
		"line 3: record 8 was changed: its seq":   replaceIn(3, `"seq":8`, `"seq":80`),
		"line 3: record 8 was changed: its prev": func(l []string) []string {
			h, _ := parseHeader([]byte(l[2]))
			return replaceIn(3, h.Prev, hash{}.String())(l)
		},
		"line 1: record 6 was changed": func(l []string) []string {
			return replaceIn(1, "hello", "howdy")(replaceIn(2, "hello", "howdy")(l))
		},
		"line 3: record 8 was removed":           func(l []string) []string { return slices.Delete(l, 2, 3) },
		"line 2: records 7 to 8 were removed":    func(l []string) []string { return slices.Delete(l, 1, 3) },
		"line 2: records were reordered":         func(l []string) []string { l[1], l[3] = l[3], l[1]; return l },
		"line 3: record 7 was repeated":          func(l []string) []string { return slices.Insert(l, 2, l[1]) },
		"line 2: this line is not an audit":      func(l []string) []string { return slices.Insert(l, 1, "\n") },
		"line 4: this line is not an audit":      replaceIn(4, "}", ""),
		"line 1: this line ends in CRLF":         replaceIn(1, "\n", "\r\n"),
		"line 2: this line has format version 2": replaceIn(2, `"v":1`, `"v":2`),
		"line 5: this line is cut short":         replaceIn(5, "}\n", ""),
		"has a line of more than":                replaceIn(1, "hello", strings.Repeat("x", maxLine)),
	} {
		t.Run(want, func(t *testing.T) {
			dir, _ := threeFiles(t)
			rewrite(t, filepath.Join(dir, rotatedName(6)), change)
			if _, err := Verify(dir, ""); err == nil || !strings.Contains(err.Error(), rotatedName(6)+" "+want) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestVerifyNamesARemovedFile(t *testing.T) {
	for _, name := range []string{rotatedName(1), rotatedName(6), currentName} {
		dir, _ := threeFiles(t)
		must(t, os.Remove(filepath.Join(dir, name)))
		if _, err := Verify(dir, ""); err == nil || !strings.Contains(err.Error(), name) || !strings.Contains(err.Error(), "missing") {
			t.Errorf("without %s: %v", name, err)
		}
	}
}

func TestHeadFindsACutOrRewrittenEnd(t *testing.T) {
	for name, change := range map[string]func([]string) []string{
		"cut":     func(l []string) []string { return l[:3] },
		"emptied": func([]string) []string { return nil },
		"rewritten": func(l []string) []string {
			h, _ := parseHeader([]byte(l[4]))
			l = replaceIn(4, "hello", "howdy")(l)
			return replaceIn(5, h.Prev, fmt.Sprintf("%x", sha256.Sum256([]byte(strings.TrimSpace(l[3])))))(l)
		},
	} {
		dir, head := threeFiles(t)
		rewrite(t, filepath.Join(dir, currentName), change)
		if _, err := Verify(dir, ""); err != nil {
			t.Errorf("%s: the chain alone should look whole: %v", name, err)
		}
		if _, err := Verify(dir, head); err == nil || !strings.Contains(err.Error(), "cut off or rewritten") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAnEarlierHeadStaysGood(t *testing.T) {
	dir, head := threeFiles(t)
	appendNotes(t, open(t, dir, rotateBytes), 2)
	rewrite(t, filepath.Join(dir, currentName), func(l []string) []string { return append(l, `{"v":1`) })
	summary, err := Verify(dir, strings.ToUpper(head)+"\n")
	if err != nil || summary.HeadSeq != 15 || summary.Records != 17 || summary.Files != 3 || summary.Unfinished != 6 {
		t.Errorf("got %+v, %v", summary, err)
	}
	if _, err := Verify(dir, head[:10]); err == nil || !strings.Contains(err.Error(), "64 hexadecimal") {
		t.Errorf("a short head: %v", err)
	}
}

// The sample was written by the first release, and every later one must take it.
func TestFormatVersion1StillOpens(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "audit")
	must(t, os.CopyFS(dir, os.DirFS("testdata/v1")))
	appendNotes(t, open(t, dir, rotateBytes), 1)
	wantRecords(t, dir, 4)
}

// tailSeqs runs Tail and returns the seq of each line.
func tailSeqs(ctx context.Context, t *testing.T, dir string, n int, follow bool) (seqs []uint64) {
	if err := Tail(ctx, dir, n, follow, func(line []byte) error {
		h, err := parseHeader(line)
		seqs = append(seqs, h.Seq)
		return err
	}); err != nil {
		t.Error(err)
	}
	return seqs
}

func span(first, last uint64) (seqs []uint64) {
	for seq := first; seq <= last; seq++ {
		seqs = append(seqs, seq)
	}
	return seqs
}

func TestTail(t *testing.T) {
	dir, _ := threeFiles(t)
	for n, want := range map[int][]uint64{0: nil, 2: span(14, 15), 5: span(11, 15), 12: span(4, 15), 99: span(1, 15)} {
		if got := tailSeqs(t.Context(), t, dir, n, false); !slices.Equal(got, want) {
			t.Errorf("last %d: %v", n, got)
		}
	}
}

func TestFollowMissesNothingAcrossRotations(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, _ := threeFiles(t)
		l := open(t, dir, 5*160)
		ctx, stop := context.WithCancel(t.Context())
		done := make(chan []uint64)
		go func() { done <- tailSeqs(ctx, t, dir, 1, true) }()
		synctest.Wait()
		for _, burst := range []int{1, 1, 17, 0, 1, 5} {
			appendNotes(t, l, burst)
			time.Sleep(time.Second)
		}
		stop()
		if got := <-done; !slices.Equal(got, span(15, 40)) {
			t.Errorf("got %v", got)
		}
	})
}
