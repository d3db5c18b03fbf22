package metrics

import (
	"strings"
	"sync"
	"unicode/utf8"
)

const (
	maxLabelValues = 200
	maxLabelBytes  = 100

	other = "other"
)

// labelValues bounds a label whose values policy makes, perhaps from a caller's text.
type labelValues struct {
	mu   sync.Mutex
	seen map[string]string
}

// admit returns the value if it is among the first few, and otherwise [other].
func (l *labelValues) admit(value string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if kept, ok := l.seen[value]; ok {
		return kept
	}
	if len(l.seen) >= maxLabelValues || len(value) > maxLabelBytes || !utf8.ValidString(value) {
		return other
	}
	if l.seen == nil {
		l.seen = map[string]string{}
	}
	value = strings.Clone(value) // a piece of a long string keeps all of it in memory
	l.seen[value] = value
	return value
}
