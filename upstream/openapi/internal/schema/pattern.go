package schema

import "regexp"

const (
	classAtom  = `(?:[^\\\[\]]|\\[-tnrfv^$\\.*+?()\[\]{}|/]|\\x[0-9A-Fa-f]{2})`
	class      = `\[\^?(?:` + classAtom + `|\\[dDwWsS])+\]`
	atom       = `(?:[^\\\[\]{}()*+?^$|]|\\[dDwWsStnrfv^$\\.*+?()\[\]{}|/]|\\x[0-9A-Fa-f]{2}|` + class + `|\))`
	quantifier = `(?:[*+?]|\{\d+(?:,\d*)?\})\??`
)

var (
	commonSyntax = regexp.MustCompile(`^(?:` + atom + `(?:` + quantifier + `)?|\((?:\?:)?|[|^$]|\\[bB])*$`)
	rangeOfSet   = regexp.MustCompile(`\\[dDwWsS]-[^\]]|[^\[\\]-\\[dDwWsS]`)
)

// isPortable reports whether a pattern keeps to what Go and JavaScript's strict Unicode mode share.
// Documents hold patterns in their app's own dialect, and one that a client cannot compile costs it the tool.
func isPortable(pattern string) bool {
	if !commonSyntax.MatchString(pattern) || rangeOfSet.MatchString(pattern) {
		return false
	}
	_, err := regexp.Compile(pattern)
	return err == nil
}
