//go:build !linux

package stdio

// InputPending is false here: only Linux tells the writer of a pipe how much is unread.
func (*Process) InputPending() bool { return false }
