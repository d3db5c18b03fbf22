// Package subject knows how a NATS subject is written.
package subject

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
)

// MaxBytes is well inside the 4096 bytes that a server allows a protocol line.
const MaxBytes = 1024

// Check says what is wrong with a subject, which may have wildcards. The NATS
// client lets some mistakes through, and the server then hangs up.
func Check(subject string) error {
	switch {
	case len(subject) > MaxBytes:
		return fmt.Errorf("the subject is longer than %d bytes; shorten it", MaxBytes)
	case strings.ContainsFunc(subject, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }):
		return errors.New("the subject has a space or control character in it; take that out")
	case strings.Contains("."+subject+".", ".."):
		return errors.New("the subject has an empty token; join tokens by single dots, as in orders.*.paid")
	case strings.Contains("."+subject, ".>."):
		return errors.New("the subject has > before its end; use * for one token, and > only last")
	}
	return nil
}
