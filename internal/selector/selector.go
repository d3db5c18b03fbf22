// Package selector matches callers where Go has to, exactly as rego/lib/match.rego does in policy.
package selector

import (
	"slices"
	"strings"
	"unicode"
)

// Caller is what a selector can go by.
type Caller struct {
	ID     string
	Email  string // empty unless it is verified
	Groups []string
}

// Fits reports whether any of the selectors names the caller: by its id, as
// group:NAME or as email:ADDRESS. In each, * stands for any text.
func (c Caller) Fits(selectors []string) bool {
	return slices.ContainsFunc(selectors, func(selector string) bool {
		if name, ok := strings.CutPrefix(selector, "group:"); ok {
			return slices.ContainsFunc(c.Groups, func(group string) bool { return matches(name, group) })
		}
		if address, ok := strings.CutPrefix(selector, "email:"); ok {
			return c.Email != "" && matches(Lower(address), Lower(c.Email))
		}
		return matches(selector, c.ID)
	})
}

func matches(pattern, text string) bool {
	parts := strings.Split(pattern, "*")
	rest, ok := strings.CutPrefix(text, parts[0])
	if !ok || len(parts) == 1 {
		return ok && rest == ""
	}
	for _, part := range parts[1 : len(parts)-1] {
		if _, rest, ok = strings.Cut(rest, part); !ok {
			return false
		}
	}
	return strings.HasSuffix(rest, parts[len(parts)-1])
}

// Address reads a name that is one email address, with or without email: before it.
func Address(name string) (address string, ok bool) {
	address = Lower(strings.Trim(strings.TrimPrefix(strings.TrimSpace(name), "email:"), "<> "))
	local, domain, _ := strings.Cut(address, "@")
	return address, local != "" && domain != "" && !strings.ContainsAny(address, "*:,; ")
}

// Lower is an address in lower case. It leaves alone a look-alike, such as
// the Kelvin sign, that would become another address's k.
func Lower(address string) string {
	return strings.Map(func(letter rune) rune {
		if lower := unicode.ToLower(letter); unicode.ToUpper(lower) == letter {
			return lower
		}
		return letter
	}, address)
}
