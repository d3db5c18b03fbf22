// Package internal tests which of the module's packages may import which.
package internal

import (
	"fmt"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/postern-mcp/postern/"

// rule forbids imports. Each name stands for a package and all below it, and "" for every package.
type rule struct {
	from, except, to string // each a list with spaces
	indirectToo      bool
	because          string
}

var rules = []rule{
	{
		from: "upstream internal/wire", to: "github.com/open-policy-agent/opa policy proxy internal/store internal/config", indirectToo: true,
		because: "an adapter only speaks an app's protocol; internal/apps passes in what it needs of policy, state or configuration",
	},
	{
		from: "proxy", to: "internal/apps internal/inbox internal/console internal/server internal/config upstream/kanna upstream/kangentic upstream/nats", indirectToo: true,
		because: "the path of a call knows no particular app and none of its own users; internal/server connects them",
	},
	{
		from: "policy rego", to: "proxy upstream internal/store internal/config net/http",
		because: "a decision depends on its input alone, which is what makes caching and replaying it exact",
	},
	{
		from: "internal/config", to: "internal/apps upstream/mcp upstream/kanna upstream/kangentic upstream/nats", indirectToo: true,
		because: "the keys of a type of upstream belong in its one file in internal/apps",
	},
	{
		from: "internal/approval", to: "internal/inbox", indirectToo: true,
		because: "the inbox is one user of holds among others",
	},
	{
		except: "cmd", to: "github.com/alecthomas/kong github.com/willabides/kongplete internal/server",
		because: "only the commands read flags and start a server; take plain options instead",
	},
	{
		except: "internal/store", to: "database/sql github.com/jackc/pgx modernc.org/sqlite",
		because: "all SQL is in internal/store, where one suite runs it on both engines; add a method there",
	},
	{
		except: "policy", to: "github.com/open-policy-agent/opa",
		because: "package policy is what checks inputs, bounds time and fails closed; ask through a policy.Set",
	},
	{
		except: "internal/telemetry", to: "github.com/prometheus go.opentelemetry.io",
		because: "internal/telemetry is what keeps callers' text out of labels and spans",
	},
	{
		to:      "internal/e2e testing github.com/letsencrypt/pebble",
		because: "that is for tests, and must stay out of the binary",
	},
}

func under(pkg, names string) bool {
	return slices.ContainsFunc(strings.Fields(names), func(name string) bool { return pkg == name || strings.HasPrefix(pkg, name+"/") })
}

// graph has the imports of each of the module's packages, whose names lack the module's.
type graph map[string][]string

// breach returns the imports that lead from pkg to what the rule forbids, if any do.
func (g graph) breach(r rule, pkg string, seen map[string]bool) []string {
	seen[pkg] = true
	for _, next := range g[pkg] {
		if under(next, r.to) && !under(pkg, r.to) {
			return []string{pkg, next}
		}
		if r.indirectToo && !seen[next] {
			if rest := g.breach(r, next, seen); rest != nil {
				return append([]string{pkg}, rest...)
			}
		}
	}
	return nil
}

func (g graph) breaches() (found []string) {
	for _, pkg := range slices.Sorted(maps.Keys(g)) {
		for _, r := range rules {
			if r.from != "" && !under(pkg, r.from) || under(pkg, r.except) {
				continue
			}
			if chain := g.breach(r, pkg, map[string]bool{}); chain != nil {
				found = append(found, fmt.Sprintf("%s is forbidden, because %s", strings.Join(chain, " → "), r.because))
			}
		}
	}
	return found
}

// readGraph leaves out tests. It reads the files itself, so that go test's cache sees them change.
func readGraph(t *testing.T) graph {
	g := graph{}
	err := fs.WalkDir(os.DirFS(".."), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (name == "internal/e2e" || entry.Name() == "testdata" || entry.Name() == "node_modules" || name != "." && name[0] == '.'):
			return fs.SkipDir
		case path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), "../"+name, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, imported := range file.Imports {
			g[path.Dir(name)] = append(g[path.Dir(name)], strings.TrimPrefix(strings.Trim(imported.Path.Value, `"`), module))
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func TestNoImportIsForbidden(t *testing.T) {
	for _, breach := range readGraph(t).breaches() {
		t.Error(breach)
	}
}

func TestAForbiddenImportIsNamedWithItsWayAndReason(t *testing.T) {
	g := readGraph(t)
	g["upstream/mcp"] = append(g["upstream/mcp"], "internal/helper")
	g["internal/helper"] = []string{"policy", "internal/e2e/harness"}
	found := strings.Join(g.breaches(), "\n")
	for _, want := range []string{"upstream/mcp → internal/helper → policy is forbidden, because an adapter", "internal/helper → internal/e2e/harness is forbidden"} {
		if !strings.Contains(found, want) {
			t.Errorf("%q is missing from:\n%s", want, found)
		}
	}
}
