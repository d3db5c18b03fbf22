package audit

// Ready reports whether events can be written. After a failed write it finds
// out by writing one, since a server that is given no calls writes no other.
func (l *Log) Ready() error {
	l.mu.Lock()
	failing := l.failing
	l.mu.Unlock()
	if err := l.Room(); err != nil || !failing {
		return err
	}
	return l.Append("writable_again", nil)
}
