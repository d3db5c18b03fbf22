package policytool

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/postern-mcp/postern/internal/safetext"
	"github.com/postern-mcp/postern/policy"
)

// TestSummary is what a command's exit status rests on.
type TestSummary struct {
	Failed   int
	Coverage float64 // percent of the lines in the team's own files
}

// WriteTests prints failures, coverage and the totals. If verbose, it also
// names the tests that passed and covers the shipped files.
func WriteTests(out io.Writer, report *policy.TestReport, verbose bool) (TestSummary, error) {
	var text strings.Builder
	say := func(format string, args ...any) {
		text.WriteString(safetext.Text(Nearby(fmt.Sprintf(format, args...))) + "\n")
	}
	var summary TestSummary
	var own, shipped, skipped int
	for _, test := range report.Tests {
		switch {
		case test.Skipped:
			skipped++
			say("SKIP  %s", test.Name)
		case test.Err != nil:
			summary.Failed++
			say("FAIL  %s (%s)", test.Name, test.Place)
			for line := range strings.Lines(test.Err.Error() + "\n" + test.Output) {
				say("      %s", strings.TrimRight(line, "\n"))
			}
		case test.Shipped:
			shipped++
		default:
			own++
		}
		if verbose && !test.Skipped && test.Err == nil {
			say("ok    %s", test.Name)
		}
	}

	var reached, missed int
	for _, file := range report.Coverage {
		if !file.Shipped {
			reached, missed = reached+len(file.Reached), missed+len(file.Missed)
		}
		if verbose || !file.Shipped {
			say("%3.0f%%  %s%s", percent(len(file.Reached), len(file.Missed)), file.File, when(len(file.Missed) > 0, "  not reached: "+ranges(file.Missed)))
		}
	}
	summary.Coverage = percent(reached, missed)
	say("Passed: %d of yours, %d shipped. Failed: %d.%s%s", own, shipped, summary.Failed,
		when(skipped > 0, fmt.Sprintf(" Skipped: %d.", skipped)), when(reached+missed > 0, fmt.Sprintf(" Coverage of your files: %.0f%%.", summary.Coverage)))
	_, err := io.WriteString(out, text.String())
	return summary, err
}

// percent rounds down, so that 100 means all.
func percent(reached, missed int) float64 {
	if missed == 0 {
		return 100
	}
	return float64(100 * reached / (reached + missed))
}

// ranges writes sorted lines as "3-5, 9".
func ranges(lines []int) string {
	var parts []string
	for i, line := range lines {
		if i > 0 && lines[i-1] == line-1 {
			continue
		}
		last := line
		for slices.Contains(lines[i:], last+1) {
			last++
		}
		parts = append(parts, strconv.Itoa(line)+when(last > line, "-"+strconv.Itoa(last)))
	}
	return strings.Join(parts, ", ")
}

// Nearby shortens the paths in a message that lie under the working directory.
func Nearby(message string) string {
	dir, err := os.Getwd()
	if err != nil || dir == filepath.Dir(dir) {
		return message
	}
	return strings.ReplaceAll(message, dir+string(filepath.Separator), "")
}
