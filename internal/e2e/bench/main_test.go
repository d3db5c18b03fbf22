// Package bench measures the postern binary beside plain reverse proxies, and prints the tables of docs/performance.md. Run:
//
//	go test ./internal/e2e/bench -run '^$' -bench . -benchtime 1x
package bench

import (
	"bytes"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

// With one of these set, the test binary is the Go proxy, or an app on stdio.
const bareVariable, childVariable = "BENCH_BARE_PROXY", "BENCH_CHILD"

func TestMain(m *testing.M) {
	if arguments := strings.Fields(os.Getenv(bareVariable)); len(arguments) > 0 {
		log.Fatal(serveBare(arguments[0] == "tuned", arguments[1], arguments[2], arguments[3:]))
	}
	if os.Getenv(childVariable) != "" {
		newApp(harness.Revision2026, largeResult(), 0).serveStdio()
		return
	}
	harness.Main(m)
	for _, t := range []*table{&callsTable, &latencyTable, &memoryTable} {
		t.print()
	}
}

// table is printed in Markdown once all benchmarks have run.
type table struct {
	header []string
	rows   [][]string
}

func (t *table) add(cells ...string) { t.rows = append(t.rows, cells) }

func (t *table) print() {
	if len(t.rows) == 0 {
		return
	}
	fmt.Printf("\n| %s |\n|%s\n", strings.Join(t.header, " | "), strings.Repeat("---|", len(t.header)))
	for _, row := range t.rows {
		fmt.Printf("| %s |\n", strings.Join(row, " | "))
	}
}

// residentMB reads a process's resident memory: VmRSS for now, or VmHWM for its peak.
func residentMB(b *testing.B, pid int, field string) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		b.Skip("this needs Linux's /proc")
	}
	_, rest, _ := bytes.Cut(status, []byte(field+":"))
	kB, _ := strconv.ParseFloat(string(bytes.Fields(rest)[0]), 64)
	return kB * 1024 / 1e6
}

// cpuSeconds is the time that a process's threads have run, or zero where there is no /proc.
func cpuSeconds(pid int) (seconds float64) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	for _, thread := range threads {
		stat, _ := os.ReadFile(thread)
		first, _, _ := strings.Cut(string(stat), " ")
		nanoseconds, _ := strconv.ParseFloat(first, 64)
		seconds += nanoseconds / 1e9
	}
	return seconds
}
