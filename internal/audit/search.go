package audit

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/safetext"
)

const (
	// searchBytes is how much of the log one search looks through, so that a long log cannot slow it.
	searchBytes = 64 << 20
	searchChunk = 128 << 10
)

// Query selects lines of the log.
type Query struct {
	Since, Before time.Time // Since is included, and Before is not; zero for no bound
	// Words must all be in the line as it is stored, in any ASCII case. See [Spelling].
	Words []string
	Hint  Hint
	// Whole lifts the bound on how much one search reads.
	Whole bool
}

// Hint spares a search the lines that cannot be wanted, which is far quicker than Words. A line
// is passed on if it has each of All, or else Or, letter for letter. Others may be passed on too.
type Hint struct {
	All []string
	Or  string
}

// Files is the log in a folder, whether or not a server is writing it.
type Files string

// Spelling is text as a line has it between quotes.
func Spelling(text string) string {
	var quoted bytes.Buffer
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // any string can be encoded
	return safetext.Text(string(quoted.Bytes()[1 : quoted.Len()-len("\"\n")]))
}

// Search passes on the lines that fit, newest first, until each returns false or
// a bounded amount has been read. If there may be more, it returns the Before
// from which to go on, having finished the lines of that time. A line is good only during the call.
func (dir Files) Search(ctx context.Context, q Query, each func(at time.Time, line []byte) bool) (next time.Time, err error) {
	files, err := takeSnapshot(string(dir))
	if err != nil {
		return next, err
	}
	defer files.current.Close()
	s := newSearch(q, searchBytes, each)
	rotated := files.rotated
	if s.before != nil {
		rotated = rotated[:sort.Search(len(rotated), func(i int) bool { return s.startsTooLate(rotated[i]) })]
	}
	if len(rotated) == len(files.rotated) {
		err = s.read(ctx, files.current)
	}
	for _, path := range slices.Backward(rotated) {
		if err != nil || s.ended {
			break
		}
		err = s.readPath(ctx, path)
	}
	return s.next, err
}

// Search is [Files.Search].
func (l *Log) Search(ctx context.Context, q Query, each func(at time.Time, line []byte) bool) (next time.Time, err error) {
	return Files(l.dir).Search(ctx, q, each)
}

// timeText is a time as lines have it, in which form it sorts. It is nil for zero.
func timeText(t time.Time) []byte {
	if t.IsZero() {
		return nil
	}
	return t.UTC().AppendFormat(nil, timeLayout)
}

// timeOf finds a line's time without decoding it.
func timeOf(line []byte) []byte {
	_, rest, _ := bytes.Cut(line[:min(len(line), maxHeader)], []byte(`"time":"`))
	if len(rest) < len(timeLayout) {
		return nil
	}
	return rest[:len(timeLayout)]
}

type search struct {
	since, before []byte
	words, all    [][]byte
	or            []byte
	each          func(time.Time, []byte) bool
	budget        int

	last    []byte // the time at which to stop, once that is known
	ended   bool
	next    time.Time
	lowered []byte
}

func newSearch(q Query, budget int, each func(time.Time, []byte) bool) *search {
	s := &search{each: each, budget: budget, since: timeText(q.Since), before: timeText(q.Before), or: []byte(q.Hint.Or)}
	if q.Whole {
		s.budget = math.MaxInt
	}
	for _, text := range q.Hint.All {
		s.all = append(s.all, []byte(text))
	}
	for _, word := range q.Words {
		s.words = append(s.words, appendLower(nil, []byte(word)))
	}
	return s
}

func (s *search) startsTooLate(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false // pruned, so among the oldest
	}
	defer file.Close()
	start := make([]byte, maxHeader)
	n, _ := file.ReadAt(start, 0) // a short file has what it has
	return bytes.Compare(timeOf(start[:n]), s.before) >= 0
}

func (s *search) readPath(ctx context.Context, path string) error {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // pruned meanwhile
	}
	if err != nil {
		return err
	}
	defer file.Close()
	return s.read(ctx, file)
}

// read goes through a file's whole lines from the last to the first.
func (s *search) read(ctx context.Context, file *os.File) error {
	end, err := file.Seek(0, io.SeekEnd)
	buffer := make([]byte, searchChunk)
	for err == nil && end > 0 && !s.ended {
		start := max(0, end-int64(len(buffer)))
		chunk := buffer[:end-start]
		if _, err = file.ReadAt(chunk, start); err != nil {
			break
		}
		// The first line of a chunk may have begun earlier, and the file's last may be half written.
		first := 0
		if start > 0 {
			first = bytes.IndexByte(chunk, '\n') + 1
		}
		if start > 0 && (first == 0 || first == len(chunk)) {
			if len(buffer) > maxLine {
				return errors.New(file.Name() + " has a line that is longer than any that Postern writes")
			}
			buffer = make([]byte, 2*maxLine)
			continue
		}
		lines := bytes.Split(chunk[first:], []byte("\n"))
		for i := len(lines) - 2; i >= 0 && !s.ended; i-- {
			s.look(lines[i])
		}
		end, err = start+int64(first), ctx.Err()
	}
	return err
}

func (s *search) look(line []byte) {
	when := timeOf(line)
	switch {
	case when == nil || s.before != nil && bytes.Compare(when, s.before) >= 0:
		return
	case bytes.Compare(when, s.since) < 0:
		s.ended = true
		return
	case s.last != nil && !bytes.Equal(when, s.last):
		s.ended = true
		s.next, _ = time.Parse(time.RFC3339, string(s.last)) // if it is damaged, the search ends here
		return
	}
	wantsMore := true
	if s.fits(line) {
		if at, err := time.Parse(time.RFC3339, string(when)); err == nil {
			wantsMore = s.each(at, line)
		}
	}
	if s.budget -= len(line); !wantsMore || s.budget < 0 {
		s.last = bytes.Clone(when)
	}
}

func (s *search) fits(line []byte) bool {
	lacks := func(text []byte) bool { return !bytes.Contains(line, text) }
	if slices.ContainsFunc(s.all, lacks) && (len(s.or) == 0 || lacks(s.or)) {
		return false
	}
	if len(s.words) == 0 {
		return true
	}
	s.lowered = appendLower(s.lowered[:0], line)
	return !slices.ContainsFunc(s.words, func(word []byte) bool { return !bytes.Contains(s.lowered, word) })
}

func appendLower(dst, text []byte) []byte {
	dst = append(dst, text...)
	for i, c := range dst {
		if c-'A' <= 'Z'-'A' {
			dst[i] = c + ('a' - 'A')
		}
	}
	return dst
}

// Details is an event's own fields, as [Readable] shows them.
func Details(line []byte) string {
	r, _ := parseFields(line) // what is no record has none
	return safetext.Text(strings.Join(r.pairs(func(name string) bool { return !isHeaderField(name) && name != "at" }), " "))
}
