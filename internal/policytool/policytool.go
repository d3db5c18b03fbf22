// Package policytool lets a team try a policy before it takes effect: start one,
// test it, decide a single call, and replay the audit log against it.
package policytool

// Verdict is what happens to a call.
type Verdict string

// The last three occur only in a replay, except that a single call is
// inconclusive while it waits for a look-up.
const (
	Allowed      Verdict = "allowed"
	Refused      Verdict = "refused"
	Held         Verdict = "held"
	Unchanged    Verdict = "unchanged"
	Inconclusive Verdict = "inconclusive"
	Recorded     Verdict = "recorded" // it goes ahead, and a record rule names it
)

const callTool = "tools/call"
