package inbox

import (
	"context"
	"errors"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/postern-mcp/postern/internal/store"
)

const searchBatch = 200

// fold drops letter case and accents, as people do when they type on a phone.
func fold(text string) string {
	return strings.Map(func(r rune) rune {
		switch r = unicode.ToLower(r); {
		case unicode.Is(unicode.Mn, r):
			return -1
		case r == 'đ': // which has no decomposition
			return 'd'
		}
		return r
	}, norm.NFD.String(text))
}

// search finds the threads in which each of its words occurs somewhere.
type search struct {
	words []string
	found map[[2]string][]bool // by source and key: which words the thread has
}

func newSearch(query string) *search {
	return &search{strings.Fields(fold(query)), map[[2]string][]bool{}}
}

func (s *search) note(source, key string, texts ...string) (complete bool) {
	thread, text := [2]string{source, key}, fold(strings.Join(texts, "\n"))
	if s.found[thread] == nil {
		s.found[thread] = make([]bool, len(s.words))
	}
	for i, word := range s.words {
		s.found[thread][i] = s.found[thread][i] || strings.Contains(text, word)
	}
	return !slices.Contains(s.found[thread], false)
}

// read notes a source's messages, and its replies that wait or were sent.
func (s *search) read(ctx context.Context, state *store.Store, source string) error {
	for after := int64(0); ; {
		messages, err := state.MessagesAfter(ctx, source, after, searchBatch)
		if err != nil {
			return err
		}
		for _, m := range messages {
			s.note(source, m.Thread, m.Content.Sender, m.Content.Text)
			after = m.Seq
		}
		if len(messages) < searchBatch {
			break
		}
	}
	waiting, errWaiting := state.RepliesIn(ctx, source, store.ReplyWaiting)
	sent, err := state.RepliesIn(ctx, source, store.ReplySent)
	for _, r := range slices.Concat(waiting, sent) {
		s.note(source, r.Thread, r.Content.Text)
	}
	return errors.Join(errWaiting, err)
}
