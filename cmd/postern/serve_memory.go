package main

import "os"

// With a small heap Go collects dozens of times a second under load, which
// costs a sixth of the CPU. Raising GOGC would multiply a large heap too.
// Memory that is never touched is not resident, and adds only its own size.
const ballastBytes = 24 << 20

var ballast []byte //nolint:unused // it only has to stay reachable

func collectLessOften() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		ballast = make([]byte, ballastBytes)
	}
}
