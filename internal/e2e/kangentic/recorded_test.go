package kangentic_test

import (
	"bytes"
	"encoding/json"
	"os"
	"regexp"
	"testing"
)

// testdata/recorded.jsonl is what Kangentic 0.17.0 answered, in order, with ids
// replaced and without the lines that no guard could read.
func TestTheStandInAnswersAsRecorded(t *testing.T) {
	t.Parallel()
	recording, err := os.ReadFile("testdata/recorded.jsonl")
	must(t, err)
	k := newStandIn(t)
	ids := regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f-]{27})?`)
	for line := range bytes.Lines(recording) {
		var want struct {
			Tool, Text string
			Arguments  arguments
			IsError    bool
		}
		must(t, json.Unmarshal(line, &want))
		text, failed := k.run(k.projects[0], want.Tool, want.Arguments)
		if text = ids.ReplaceAllString(text, "ID"); text != want.Text || failed != want.IsError {
			t.Errorf("%sgot %q, isError %t", line, text, failed)
		}
	}
}
