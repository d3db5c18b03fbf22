package config

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Audit says how much of the audit log to keep, and where to copy it. By
// default all is kept.
type Audit struct {
	MaxSize DiskSize `yaml:"max_size"`
	MaxAge  Age      `yaml:"max_age"`
	Stdout  bool     `yaml:"stdout"`
}

// DiskSize is a number of bytes on a disk, written as 500MiB or 20GB.
type DiskSize int64

// UnmarshalText reads a size with room for a full audit file beside the current one.
func (s *DiskSize) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(string(text))
	if err != nil || !sizeSyntax.Match(text) || n < 20<<20 || n > math.MaxInt64 {
		return errors.New("expected a size of 20MiB or more, such as 5GiB; without this key there is no limit")
	}
	*s = DiskSize(n)
	return nil
}

// Age is a long duration, written as 90d or 36h.
type Age time.Duration

// UnmarshalText reads an age of a day or more, so that 6m, meant as months, deletes nothing.
func (a *Age) UnmarshalText(text []byte) error {
	const day = 24 * time.Hour
	age, err := time.ParseDuration(string(text))
	if number, ok := strings.CutSuffix(string(text), "d"); ok {
		var days uint64
		days, err = strconv.ParseUint(number, 10, 16)
		age = time.Duration(days) * day
	}
	if err != nil || age < day {
		return errors.New("expected days or hours, a day at least, such as 90d or 36h; without this key there is no limit")
	}
	*a = Age(age)
	return nil
}
