package audit

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

var searchEpoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// searchable lays out n records as the log does, perFile to a file. The last line is half written.
func searchable(t testing.TB, n, perFile int, record func(i int) (at time.Time, body string)) *Log {
	t.Helper()
	dir := t.TempDir()
	var file []byte
	for i := range n {
		at, body := record(i)
		file = appendLine(file, uint64(i+1), at, "call", hash{}, []byte(body))
		name := rotatedName(uint64(i/perFile*perFile + 1))
		if i == n-1 {
			name, file = currentName, append(file, `{"v":1,"seq":0,"time":"2099-01-01T00:00:00.000000Z","event":"ca`...)
		} else if (i+1)%perFile != 0 {
			continue
		}
		if err := os.WriteFile(filepath.Join(dir, name), file, 0o600); err != nil {
			t.Fatal(err)
		}
		file = file[:0]
	}
	return &Log{dir: dir, log: slog.New(slog.DiscardHandler)}
}

func TestSearchPagesThroughExactlyWhatFits(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	names := []string{"Refund", `<b>"x"\`, "Việt\u202e", "list"}
	type entry struct {
		at   time.Time
		name string
	}
	var all []entry
	at := searchEpoch
	l := searchable(t, 1500, 170, func(i int) (time.Time, string) {
		at = at.Add(time.Duration(random.IntN(3)) * time.Microsecond) // a third share their time
		padding := random.IntN(2000)
		if i%400 == 7 {
			padding = searchChunk + random.IntN(maxLine-2*searchChunk)
		}
		all = append(all, entry{at, names[random.IntN(len(names))]})
		return at, fmt.Sprintf(`,"tool":"%s","pad":"%s"`, Spelling(all[i].name), strings.Repeat("-", padding))
	})

	for range 12 {
		name, size := names[random.IntN(len(names))], 20+random.IntN(100)
		q := Query{Since: all[random.IntN(700)].at, Before: all[700+random.IntN(800)].at, Words: []string{string(appendLower(nil, []byte(Spelling(name))))}}
		if random.IntN(2) == 0 {
			q.Since, q.Before = time.Time{}, time.Time{}
		}
		var want, got []uint64
		for i, e := range slices.Backward(all) {
			if e.name == name && !e.at.Before(q.Since) && (q.Before.IsZero() || e.at.Before(q.Before)) {
				want = append(want, uint64(i+1))
			}
		}
		for more := true; more; more = !q.Before.IsZero() {
			page := 0
			var err error
			q.Before, err = l.Search(t.Context(), q, func(_ time.Time, line []byte) bool {
				h, err := parseHeader(line)
				if err != nil {
					t.Fatalf("a line %v: %.100s", err, line)
				}
				got, page = append(got, h.Seq), page+1
				return page < size
			})
			if err != nil || page > size+20 {
				t.Fatalf("a page of %d has %d lines: %v", size, page, err)
			}
		}
		if len(want) == 0 || !slices.Equal(got, want) {
			t.Fatalf("searching for %q\n got %v\nwant %v", name, got, want)
		}
	}
}

func TestSearchStopsAtItsBudgetAndGoesOn(t *testing.T) {
	t.Parallel()
	const lineBytes = 64 << 10
	padding := strings.Repeat("-", lineBytes)
	l := searchable(t, searchBytes/lineBytes+100, 150, func(i int) (time.Time, string) {
		return searchEpoch.Add(time.Duration(i) * time.Second), fmt.Sprintf(`,"call_id":"id%d.","pad":"%s"`, i, padding)
	})
	found := 0
	count := func(time.Time, []byte) bool { found++; return true }
	next, err := l.Search(t.Context(), Query{Words: []string{"ID3."}}, count)
	if err != nil || found != 0 || next.IsZero() {
		t.Fatalf("the first search found %d, and stopped at %v: %v", found, next, err)
	}
	next, err = l.Search(t.Context(), Query{Before: next, Words: []string{"ID3."}}, count)
	if err != nil || found != 1 || !next.IsZero() {
		t.Fatalf("the second search found %d, and stopped at %v: %v", found, next, err)
	}
}

func BenchmarkSearch(b *testing.B) {
	body := `,"tool":"list_tasks","arguments":"` + strings.Repeat("Some Text ", 40) + `"`
	for _, n := range []int{150_000, 1_000_000} {
		l := searchable(b, n, rotateBytes/600, func(i int) (time.Time, string) { return searchEpoch.Add(time.Duration(i) * time.Second), body })
		for _, c := range []struct {
			name string
			q    Query
		}{
			{"newest", Query{Words: []string{"list_tasks"}}},
			{"old-page", Query{Before: searchEpoch.Add(time.Hour)}},
			{"no-match", Query{Words: []string{"absent"}}},
		} {
			b.Run(fmt.Sprint(c.name, "/", n), func(b *testing.B) {
				for b.Loop() {
					found := 0
					if _, err := l.Search(context.Background(), c.q, func(time.Time, []byte) bool { found++; return found < 50 }); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
