package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/postern-mcp/postern/internal/policytool"
	"github.com/postern-mcp/postern/internal/server"
	"github.com/postern-mcp/postern/policy"
)

type policyTestCommand struct {
	candidate
	Verbose     bool    `short:"v" help:"Name every test, and show the coverage of the shipped files too."`
	MinCoverage float64 `placeholder:"PERCENT" help:"Fail if the tests reach less of your own files."`
}

func (*policyTestCommand) Help() string {
	return `Your tests see the whole policy, with your settings. The shipped tests see the shipped guards, or your copies of them, with the default settings.

Examples:
  postern policy test
  postern policy test draft --min-coverage 100`
}

func (c *policyTestCommand) Run(ctx context.Context) error {
	cfg, _, err := c.load(c.file())
	if err != nil {
		return err
	}
	// Right after `postern policy init`, passing with none of its tests run would mislead.
	if info, err := os.Stat("policy"); err == nil && info.IsDir() && len(cfg.Policy.Paths) == 0 && !c.adds(cfg) {
		fmt.Fprintln(os.Stderr, "Testing the folder policy. It is not live until policy.paths names it.")
		c.Paths = []string{"policy"}
		return c.Run(ctx)
	}
	options := server.PolicyOptions(cfg)
	if !c.adds(cfg) {
		options.Trial = nil
	}
	report, err := policy.Test(ctx, options)
	if err != nil {
		return err
	}
	return printTests(report, c.Verbose, c.MinCoverage)
}

// printTests fails if any test did, or they reach too little.
func printTests(report *policy.TestReport, verbose bool, minCoverage float64) error {
	summary, err := policytool.WriteTests(os.Stdout, report, verbose)
	switch {
	case err != nil:
		return err
	case summary.Failed > 0:
		return errors.New("some tests failed")
	case summary.Coverage < minCoverage:
		return fmt.Errorf("the coverage is below %v%%; test the lines that were not reached", minCoverage)
	}
	return nil
}
