package mask

import (
	"encoding/base64"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

const (
	anchorBytes = 8
	// A shorter token is too like a word to be hidden from everyone.
	minWatched = 16
	// An owner's earlier tokens may be good for a while yet.
	tokensPerOwner = 6
	maxSighted     = 4096
)

// Watchlist holds more secrets than could each have a pattern, such as the tokens of all callers. It knows
// each by the end of one word in it, and a secret gets its patterns when that first shows in something to be masked.
// The zero value holds none. It is safe for concurrent use.
type Watchlist struct {
	inUse   atomic.Bool
	changes atomic.Uint64 // of sighted

	mu       sync.RWMutex
	byAnchor map[[anchorBytes]byte][]string
	byOwner  map[string][]string // oldest first
	sighted  []string            // oldest first
}

// Add watches for an owner's latest secrets. It costs little if they are known.
func (l *Watchlist) Add(owner string, secrets ...string) {
	for _, secret := range secrets {
		if len(secret) < minWatched {
			continue
		}
		l.mu.RLock()
		known := slices.Contains(l.byOwner[owner], secret)
		l.mu.RUnlock()
		if !known {
			l.add(owner, secret)
		}
	}
}

func (l *Watchlist) add(owner, secret string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.inUse.Swap(true) {
		l.byAnchor, l.byOwner = map[[anchorBytes]byte][]string{}, map[string][]string{}
	}
	own := slices.Concat(l.byOwner[owner], []string{secret})
	for _, anchor := range anchorsOf(secret) {
		l.byAnchor[anchor] = append(l.byAnchor[anchor], secret)
	}
	if len(own) > tokensPerOwner {
		for _, anchor := range anchorsOf(own[0]) {
			at := slices.Index(l.byAnchor[anchor], own[0])
			if l.byAnchor[anchor] = slices.Delete(l.byAnchor[anchor], at, at+1); len(l.byAnchor[anchor]) == 0 {
				delete(l.byAnchor, anchor)
			}
		}
		own = own[1:]
	}
	l.byOwner[owner] = own
}

// anchorsOf has one for each form that [literalPatterns] knows, if it has a word that is long enough.
func anchorsOf(secret string) (anchors [][anchorBytes]byte) {
	for _, form := range []string{secret, base64.RawStdEncoding.EncodeToString([]byte(secret)), base64.RawURLEncoding.EncodeToString([]byte(secret))} {
		for _, word := range slices.Backward(strings.FieldsFunc(form, func(r rune) bool { return r >= 0x80 || !isAlphanumeric(byte(r)) })) {
			if len(word) >= anchorBytes {
				anchors = append(anchors, [anchorBytes]byte([]byte(word[len(word)-anchorBytes:])))
				break
			}
		}
	}
	return slices.Compact(anchors)
}

// notice learns the secrets that data may hold.
func (l *Watchlist) notice(data []byte) {
	if !l.inUse.Load() {
		return
	}
	var fresh []string
	l.mu.RLock()
	for end, word := 0, 0; end <= len(data); end++ {
		if end < len(data) && isAlphanumeric(data[end]) {
			word++
			continue
		}
		if word >= anchorBytes {
			for _, secret := range l.byAnchor[[anchorBytes]byte(data[end-anchorBytes:end])] {
				if !slices.Contains(l.sighted, secret) && !slices.Contains(fresh, secret) {
					fresh = append(fresh, secret)
				}
			}
		}
		word = 0
	}
	l.mu.RUnlock()
	if len(fresh) == 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sighted = append(l.sighted[max(0, min(len(l.sighted), len(l.sighted)+len(fresh)-maxSighted)):], fresh...)
	l.changes.Add(1)
}

func (l *Watchlist) values() []string {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return slices.Clone(l.sighted)
}
