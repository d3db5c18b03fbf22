package mask

import (
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
)

// MinLiteral is the length in bytes below which a credential is not masked.
// Masking a header value such as "1" or "true" would wreck ordinary text.
const MinLiteral = 6

// Learned holds secrets that become known at run time, such as those in an
// app's settings. The zero value holds none. It is safe for concurrent use.
type Learned struct {
	Watched Watchlist

	values  atomic.Pointer[[]string]
	changes atomic.Uint64
}

// Set replaces the values. It costs next to nothing if they are the same as before.
func (l *Learned) Set(values []string) {
	sorted := slices.Compact(slices.Sorted(slices.Values(values)))
	if before := l.values.Swap(&sorted); before == nil || !slices.Equal(*before, sorted) {
		l.changes.Add(1)
	}
}

// exactPatterns returns the patterns for the configured and the learned secrets.
func (c *Compiler) exactPatterns() (patterns []*pattern, _ error) {
	values := slices.Clip(c.literals)
	for _, learned := range c.learned {
		if more := learned.values.Load(); more != nil {
			values = append(values, *more...)
		}
		values = append(values, learned.Watched.values()...)
	}
	for _, source := range literalPatterns(values) {
		p, err := patternOf(source, kindUpstream)
		if err != nil {
			// The error would quote the credential.
			return nil, errors.New("an upstream's credential is too long to mask; use a shorter one")
		}
		patterns = append(patterns, p)
	}
	return patterns, nil
}

// literalPatterns returns patterns for the forms in which apps echo credentials.
func literalPatterns(literals []string) []string {
	var patterns []string
	for _, literal := range literals {
		for _, secret := range secretsIn(strings.TrimSpace(literal)) {
			if len(secret) < MinLiteral {
				continue
			}
			patterns = append(patterns,
				plainOrURLEscaped(secret),
				plainOrURLEscaped(base64.RawStdEncoding.EncodeToString([]byte(secret))),
				plainOrURLEscaped(base64.RawURLEncoding.EncodeToString([]byte(secret))))
		}
	}
	slices.Sort(patterns)
	return slices.Compact(patterns)
}

// secretsIn returns a credential and those of its parts that are secrets alone.
func secretsIn(credential string) []string {
	scheme, token, _ := strings.Cut(credential, " ")
	token = strings.TrimSpace(token)
	switch strings.ToLower(scheme) {
	case "bearer", "token", "apikey", "api-key", "key", "bot":
		return []string{credential, token}
	case "basic":
		pair, _ := base64.StdEncoding.DecodeString(token) // what does not decode has no parts
		_, password, _ := strings.Cut(string(pair), ":")
		return []string{credential, token, string(pair), password}
	}
	return []string{credential}
}

// plainOrURLEscaped matches text with any of its punctuation percent-encoded,
// since URL encoders disagree on which characters need it.
func plainOrURLEscaped(text string) string {
	var b strings.Builder
	for _, r := range text {
		if r < 0x80 && isAlphanumeric(byte(r)) {
			b.WriteRune(r)
			continue
		}
		b.WriteString("(?:" + regexp.QuoteMeta(string(r)) + "|(?i:")
		for _, c := range []byte(string(r)) {
			fmt.Fprintf(&b, "%%%02x", c)
		}
		b.WriteString(")")
		if r == ' ' {
			b.WriteString(`|\+`)
		}
		b.WriteString(")")
	}
	return b.String()
}

func isAlphanumeric(c byte) bool {
	return isLetter(c) || isDigit(c)
}

func isLetter(c byte) bool {
	return 'a' <= c|0x20 && c|0x20 <= 'z'
}
