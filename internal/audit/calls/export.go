package calls

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/csv"
	"encoding/json"
	"io"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/safetext"
)

// Format is a kind of export, and the extension of its file.
type Format string

// JSON is one object a line.
const (
	JSON Format = "jsonl"
	CSV  Format = "csv"
)

// Export writes the calls that fit, newest first, and counts them. A limit above zero bounds only what is written.
func Export(ctx context.Context, log Log, f Filter, format Format, limit int, to io.Writer) (Totals, error) {
	out := bufio.NewWriterSize(to, 64<<10)
	write, failure := func(c Call) error { return writeJSON(out, c) }, error(nil)
	if format == CSV {
		table := csv.NewWriter(out) // it takes out as its own buffer
		write, failure = func(c Call) error { return table.Write(rowOf(c)) }, table.Write(columns)
	}
	written := 0
	totals, err := Find(ctx, log, f, func(c Call) bool {
		if written++; failure == nil && (limit == 0 || written <= limit) {
			failure = write(c)
		}
		return failure == nil
	})
	if err = cmp.Or(err, failure); err != nil {
		return totals, err
	}
	return totals, out.Flush()
}

// writeJSON writes the line as it is stored, with the end of its hold added.
func writeJSON(out *bufio.Writer, c Call) error {
	line := c.Line
	if c.Hold.State != "" {
		more, _ := json.Marshal(struct { // strings always can be
			Hold      string `json:"hold"`
			DecidedBy string `json:"decided_by,omitempty"`
		}{c.Hold.State, c.Hold.By})
		line = append(append(bytes.Clone(line[:bytes.LastIndexByte(line, '}')]), ','), more[1:]...)
	}
	_, err := out.Write(append(safetext.Append(out.AvailableBuffer(), line), '\n'))
	return err
}

var columns = []string{
	"time", "call_id", "outcome", "count", "caller", "email", "groups", "client_name", "address", "upstream", "method", "tool", "action", "risk",
	"rules", "reason", "approval_id", "hold", "decided_by", "duration_ms", "policy", "arguments",
}

func rowOf(c Call) []string {
	r := Parse(c.Line)
	took, arguments := "", string(r.Arguments)
	if r.DurationMS != nil {
		took = strconv.FormatFloat(*r.DurationMS, 'f', -1, 64)
	}
	if arguments == "null" {
		arguments = ""
	}
	row := []string{
		c.Time.UTC().Format(time.RFC3339Nano), r.CallID, r.Outcome, strconv.Itoa(max(1, r.Count)), r.Caller, r.Email, strings.Join(r.Groups, ", "),
		r.ClientName, r.Address, r.Upstream, r.Method, r.Tool, r.Action, r.Risk,
		strings.Join(r.Rules, ", "), r.Reason, r.ApprovalID, c.Hold.State, cmp.Or(c.Hold.By, r.ApprovedBy), took, r.Policy, arguments,
	}
	for i, text := range row {
		row[i] = inertCell(text)
	}
	return row
}

// formulaStart also looks after each semicolon, since a spreadsheet that is set to split there ignores our quotes.
// https://owasp.org/www-community/attacks/CSV_Injection
var formulaStart = regexp.MustCompile(`(^|;)([\s\p{Z}"]*[-=+@－＝＋＠])`)

// inertCell has no control character, such as a tab or a line break, and nothing that a spreadsheet would calculate.
func inertCell(text string) string {
	if text = safetext.Text(text); !strings.ContainsAny(text, "-=+@－＝＋＠") {
		return text
	}
	return formulaStart.ReplaceAllString(text, "$1'$2")
}
