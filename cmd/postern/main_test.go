package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/alecthomas/kong"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"postern": main})
}

// TestScripts runs testdata/*.txtar. There $ADDR is a free loopback address and
// $EXAMPLES the examples folder, "certificate CERT KEY" writes a self-signed
// pair, and "await COMMAND..." runs a command until it succeeds.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("ADDR", harness.FreeAddr(t))
			env.Setenv("EXAMPLES", filepath.Join(harness.Root(), "examples"))
			env.Setenv("CONFIGURATION_DIRECTORY", filepath.Join(env.WorkDir, "etc")) // never this machine's own server
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"await": func(ts *testscript.TestScript, _ bool, args []string) {
				for deadline := time.Now().Add(harness.Patience); ts.Exec(args[0], args[1:]...) != nil; time.Sleep(50 * time.Millisecond) {
					if time.Now().After(deadline) {
						ts.Fatalf("%s never succeeded", args)
					}
				}
			},
			"certificate": func(ts *testscript.TestScript, _ bool, args []string) {
				cert, key := harness.Certificate(t, time.Now().Add(time.Hour))
				ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(cert), 0o600))
				ts.Check(os.WriteFile(ts.MkAbs(args[1]), []byte(key), 0o600))
			},
		},
	})
}

func TestEveryCommandAndFlagHasHelp(t *testing.T) {
	err := kong.Visit(kong.Must(&commands{}).Model, func(node kong.Visitable, next kong.Next) error {
		switch node := node.(type) {
		case *kong.Node:
			if node.Type == kong.CommandNode && !strings.HasSuffix(node.Help, ".") {
				t.Errorf("%s has no sentence of help", node.Path())
			}
		case *kong.Value:
			if node.Help == "" {
				t.Errorf("%s has no help", node.Summary())
			}
		}
		return next(nil)
	})
	if err != nil {
		t.Fatal(err)
	}
}
