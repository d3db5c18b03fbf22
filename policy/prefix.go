package policy

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// Clients allow 64 characters in a name, their own prefix included.
const maxPrefixedName = 48

// PrefixedName is the name under which clients see a tool or prompt of an upstream
// with a prefix. rego/lib/match.rego works out the same, so that settings may use it.
func PrefixedName(prefix, name string) string {
	if prefix == "" {
		return name
	}
	plain := strings.Map(func(c rune) rune {
		if c == '-' || '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' {
			return c
		}
		return '_'
	}, name)
	if plain == name && len(prefix)+len(name) <= maxPrefixedName {
		return prefix + name
	}
	sum := sha256.Sum256([]byte(name))
	suffix := "_" + hex.EncodeToString(sum[:4])
	plain = prefix + plain
	return plain[:min(len(plain), maxPrefixedName-len(suffix))] + suffix
}

// prefixesOf is data.server.prefixes.
func prefixesOf(options Options) map[string]any {
	prefixes := map[string]any{}
	for upstream, prefix := range options.Prefixes {
		if prefix != "" {
			prefixes[upstream] = prefix
		}
	}
	return prefixes
}
