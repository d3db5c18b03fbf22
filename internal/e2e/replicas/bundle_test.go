package replicas_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/consoletest"
	"github.com/postern-mcp/postern/internal/e2e/harness/pgtest"
)

const barredByData = `package postern.request

deny contains {"rule": "barred", "message": "No."} if input.action.name in data.barred.tools
`

// tampered replaces a text in an archive by another of the same length.
func tampered(t *testing.T, archive []byte, old, changed string) []byte {
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	must(t, err)
	plain, err := io.ReadAll(unzipped)
	must(t, err)
	var again bytes.Buffer
	zipped := gzip.NewWriter(&again)
	_, err = zipped.Write(bytes.Replace(plain, []byte(old), []byte(changed), 1))
	must(t, err)
	must(t, zipped.Close())
	return again.Bytes()
}

func bothTakeANewBundleAndRefuseATamperedOne(t *testing.T, cluster *pgtest.Cluster) {
	host, app, database := harness.NewBundleHost(t), newApp(t), cluster.Database(t)
	barring := func(revision, tools string) []byte {
		return host.Build(revision, map[string]string{"own.rego": barredByData, "barred/data.yaml": "tools: " + tools})
	}
	host.Publish(barring("first", "[other]"))
	replicas := map[string]*harness.Server{}
	for _, name := range []string{"a", "b"} {
		replicas[name] = harness.Start(t, harness.Options{
			Env: []string{"DATABASE_URL=" + database}, Config: "store: ${DATABASE_URL}" + consoletest.Auth + "\n" + app.Config() + host.Config(name),
		})
	}
	// A replica polls again only when it has dealt with the answer before.
	afterOnePoll := func(rule string) {
		t.Helper()
		for name, s := range replicas {
			harness.Eventually(t, name+" to poll twice", func() bool { return host.Fetches(name) > 1 })
			session := s.Connect(harness.Client{})
			wantRule(t, session, "wipe", rule)
			wantRule(t, session, "echo", "")
		}
	}
	afterOnePoll("")
	second := barring("second", "[wipe]")
	host.Publish(second)
	afterOnePoll("barred")
	host.Publish(tampered(t, second, "wipe", "wope"))
	afterOnePoll("barred")
	if calls := app.Calls(); len(calls) != 8 {
		t.Errorf("the app saw %v, want wipe twice and echo six times", calls)
	}
	for _, s := range replicas {
		reloads := s.Audit("reload")
		taken, refused := reloads[len(reloads)-2], reloads[len(reloads)-1]
		wantText(t, taken.Text("bundle")+taken.Text("changes"), `second{"changed":["bundle:data.json"]}`)
		wantText(t, refused.Text("bundle")+refused.Text("error"), "second", "changed after it was signed")
	}
}
