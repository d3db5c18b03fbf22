// Package disk measures free space, and keeps some back so that a full disk does not lock the operator out.
package disk

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"
)

const (
	// Floor is the space that calls may never use up.
	Floor = 4 << 20
	// Others can fill the disk too, so a file holds space as well. It is given up a
	// slice at a time, since whatever filled the disk may take each one.
	reserveBytes = 4 << 20
	sliceBytes   = 512 << 10
	reserveName  = "reserve"
	lowBytes     = 256 << 20
)

// Space is the room on one file system, in bytes.
type Space struct{ Free, Total uint64 }

// Of measures the file system of a folder. One that does not tell counts as roomy: a write will find out.
func Of(dir string) Space {
	var fs unix.Statfs_t
	if unix.Statfs(dir, &fs) != nil || fs.Blocks == 0 {
		return Space{Free: math.MaxUint64}
	}
	block := uint64(fs.Bsize) //nolint:gosec // never negative
	return Space{Free: fs.Bavail * block, Total: fs.Blocks * block}
}

// Low reports whether it is time to warn.
func (s Space) Low() bool { return s.Free < max(2*Floor, min(lowBytes, s.Total/10)) }

func (s Space) String() string {
	if s.Total == 0 {
		return "of unknown size"
	}
	return fmt.Sprintf("%s free of %s", humanize.IBytes(s.Free), humanize.IBytes(s.Total))
}

// KeepReserve fills the folder's reserve file, if the disk can spare that.
func KeepReserve(dir string) error {
	file, err := os.OpenFile(filepath.Join(dir, reserveName), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err == nil && info.Size() < reserveBytes && Of(dir).Free > Floor+reserveBytes {
		_, err = io.CopyN(file, rand.Reader, reserveBytes-info.Size()) // zeros would take no room where files are compressed
	}
	return errors.Join(err, file.Close())
}

// UseReserve makes room for a few writes on a disk that is full. If it cannot, those writes will say so.
func UseReserve(dir string) {
	path := filepath.Join(dir, reserveName)
	for Of(dir).Free < sliceBytes {
		info, err := os.Stat(path)
		if err != nil || info.Size() == 0 || os.Truncate(path, max(0, info.Size()-sliceBytes)) != nil {
			return
		}
	}
}
