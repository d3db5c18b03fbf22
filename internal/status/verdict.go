package status

import (
	"errors"
	"strings"
)

// Err names the parts that fail. It is nil if none does.
func (r Report) Err() error {
	var failing []string
	for _, line := range r.Lines {
		if !line.OK {
			failing = append(failing, line.Name)
		}
	}
	for _, upstream := range r.Upstreams {
		if !upstream.OK {
			failing = append(failing, upstream.Name)
		}
	}
	if failing == nil {
		return nil
	}
	return errors.New("something is wrong with: " + strings.Join(failing, ", "))
}
