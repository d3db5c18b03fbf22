package audit

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"time"
)

const currentName = "audit.jsonl"

var rotatedPattern = regexp.MustCompile(`^audit-\d{12}\.jsonl$`)

func rotatedName(firstSeq uint64) string {
	return fmt.Sprintf("audit-%012d.jsonl", firstSeq)
}

// rotatedFiles returns the paths of the full files, oldest first.
func rotatedFiles(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	var paths []string
	for _, entry := range entries {
		if rotatedPattern.MatchString(entry.Name()) {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths, err
}

func isAt(file *os.File, path string) bool {
	a, errA := file.Stat()
	b, errB := os.Stat(path)
	return errA == nil && errB == nil && os.SameFile(a, b)
}

// indexOf returns which of the paths is the open file, or -1.
func indexOf(file *os.File, paths []string) int {
	i := len(paths) - 1
	for i >= 0 && !isAt(file, paths[i]) {
		i--
	}
	return i
}

// snapshot is the log's files at one moment, whatever the server rotates later.
type snapshot struct {
	rotated []string
	current *os.File
}

func takeSnapshot(dir string) (*snapshot, error) {
	path := filepath.Join(dir, currentName)
	current, err := os.Open(path)
	// In the middle of a rotation there is no such file.
	for try := 0; errors.Is(err, fs.ErrNotExist) && try < 20; try++ {
		time.Sleep(25 * time.Millisecond)
		current, err = os.Open(path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s is missing: it was removed, or no server has run there; check --config or --data-dir", path)
	}
	if errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("%s is closed to this user; run the command as the user that Postern runs as", path)
	}
	if err != nil {
		return nil, err
	}
	rotated, err := rotatedFiles(dir)
	if err == nil && !isAt(current, path) {
		// It was rotated meanwhile. Listing again shows all that came before it.
		rotated, err = rotatedFiles(dir)
		if i := indexOf(current, rotated); i >= 0 {
			rotated = rotated[:i]
		}
	}
	if err != nil {
		current.Close()
		return nil, err
	}
	return &snapshot{rotated, current}, nil
}

// lineReader reads the whole lines of files, and never one that is still being written.
type lineReader struct {
	buffer *bufio.Reader
}

func newLineReader() lineReader {
	return lineReader{bufio.NewReaderSize(nil, maxLine)}
}

// read passes on each line from an offset, without its newline. It returns the
// offset after the last, and how many bytes follow that.
func (r lineReader) read(file *os.File, offset int64, each func(line []byte) error) (end int64, rest int, err error) {
	r.buffer.Reset(io.NewSectionReader(file, offset, math.MaxInt64-offset))
	for {
		line, err := r.buffer.ReadSlice('\n')
		switch {
		case errors.Is(err, io.EOF):
			return offset, len(line), nil
		case errors.Is(err, bufio.ErrBufferFull):
			return offset, 0, fmt.Errorf("%s has a line of more than %d bytes at byte %d, which Postern never writes", file.Name(), maxLine, offset)
		case err == nil:
			err = each(line[:len(line)-1])
		}
		if err != nil {
			return offset, 0, err
		}
		offset += int64(len(line))
	}
}

func (r lineReader) readPath(path string, each func(line []byte) error) (rest int, err error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	_, rest, err = r.read(file, 0, each)
	return rest, err
}
