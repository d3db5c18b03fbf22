package config

import "time"

const (
	// Many clients give up on a call after a minute.
	defaultApprovalWait = 45 * time.Second
	longestApprovalWait = time.Hour
)

// Approvals says how held calls are answered.
type Approvals struct {
	Wait *time.Duration `yaml:"wait"`
}

// ClientWait is how long a client waits before it is told that its call is pending.
func (a *Approvals) ClientWait() time.Duration {
	if a.Wait == nil {
		return defaultApprovalWait
	}
	return *a.Wait
}

// Check implements [Section].
func (a *Approvals) Check(at Position) {
	if wait := a.ClientWait(); wait < 0 || wait > longestApprovalWait {
		at.Key("wait").Fail("expected a time from 0s to 1h, such as 45s; the hold itself lasts 24 hours")
	}
}
