package replicas_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/consoletest"
	"github.com/postern-mcp/postern/internal/e2e/harness/pgtest"
)

var loggedHead = regexp.MustCompile(`head=(\w{64})`)

func everyChainIsSeen(t *testing.T, cluster *pgtest.Cluster) {
	database := cluster.Database(t)
	f := start(t, database, setUp{})
	wantRule(t, f.a.Connect(harness.Client{Token: f.a.Token("on-first")}), "echo", "")
	wantRule(t, f.b.Connect(harness.Client{Token: f.a.Token("on-second")}), "wipe", "")
	browser := consoletest.Forms(t, f.balancer)
	for range f.both() {
		harness.Eventually(t, "the console to show both replicas' calls", func() bool {
			page := browser.Open(f.balancer.URL + "/console/activity").Text()
			return strings.Contains(page, "on-first") && strings.Contains(page, "on-second")
		})
	}

	f.b.Kill()
	f.b.Start()
	f.a.Stop()
	f.b.Stop()
	head := loggedHead.FindStringSubmatch(f.b.Log())[1]
	out := f.a.MustRun("audit", "verify", "--head", head)
	if wantText(t, out, f.a.Addr, f.b.Addr, "Every chain is whole"); strings.Count(out, "(chain ") != 3 {
		t.Errorf("want two chains, and the head in one:\n%s", out)
	}
	wantFailure(t, f.a, "no copy has the given head", "audit", "verify", "--head", strings.Repeat("0", 64))

	file := filepath.Join(f.a.DataDir, "audit", "audit.jsonl")
	lines, err := os.ReadFile(file)
	must(t, err)
	must(t, os.WriteFile(file, lines[:strings.IndexByte(string(lines), '\n')+1], 0o600))
	wantFailure(t, f.a, "differ from their copy", "audit", "verify")
	must(t, os.WriteFile(file, lines, 0o600))

	// Each is reported by the replica that did not write the chain.
	ofB := ` AND chain = (SELECT id FROM audit_chains WHERE replica LIKE '%` + f.b.Addr + `')`
	for _, damage := range [][2]string{
		{`DELETE FROM audit_records WHERE seq = (SELECT last_seq FROM audit_chains WHERE id = chain)`, "the copy ends at record"},
		{`DELETE FROM audit_records WHERE seq = 1`, "removed from the start of the copy"},
		{`UPDATE audit_records SET line = replace(line, 'wipe', 'echo') WHERE seq > 0`, "was changed"},
	} {
		must(t, pgtest.Exec(database, damage[0]+ofB))
		wantFailure(t, f.a, damage[1], "audit", "verify")
	}
}
