package harness

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Event is one line of the audit log. Its numbers are [json.Number].
type Event map[string]any

// Text is a field as text: a string as it is, anything else as JSON, and "" if absent.
func (e Event) Text(field string) string {
	switch value := e[field].(type) {
	case nil:
		return ""
	case string:
		return value
	default:
		text, _ := json.Marshal(value) // it came from JSON
		return string(text)
	}
}

// Audit returns the events of one kind, or all for "", in the current audit file.
func (s *Server) Audit(kind string) []Event {
	s.t.Helper()
	file, err := os.ReadFile(filepath.Join(s.DataDir, "audit", "audit.jsonl"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.t.Fatal(err)
	}
	var events []Event
	for line := range bytes.Lines(file[:bytes.LastIndexByte(file, '\n')+1]) {
		var event Event
		decoder := json.NewDecoder(bytes.NewReader(line))
		decoder.UseNumber()
		if err := decoder.Decode(&event); err != nil {
			s.t.Fatalf("audit line %s: %v", line, err)
		}
		if kind == "" || event["event"] == kind {
			events = append(events, event)
		}
	}
	return events
}

// WaitAudit waits for at least n events of one kind, and returns them all.
func (s *Server) WaitAudit(kind string, n int) (events []Event) {
	s.t.Helper()
	Eventually(s.t, fmt.Sprintf("%d %q events in the audit log", n, kind), func() bool {
		events = s.Audit(kind)
		return len(events) >= n
	})
	return events
}
