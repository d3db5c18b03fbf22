package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/postern-mcp/postern/internal/safetext"
	"github.com/postern-mcp/postern/internal/status"
)

type statusCommand struct {
	location
	JSON bool `name:"json" help:"Print one JSON object."`
}

func (*statusCommand) Help() string {
	return `It asks the server that uses the data directory, which then asks each upstream for its tools. It exits with 1 if the server is not running or anything is wrong. With replicas, it tells of this one.

Example:
  sudo -u postern postern status`
}

func (c *statusCommand) Run(ctx context.Context) error {
	report, err := c.askStatus(ctx)
	if err != nil {
		return err
	}
	if c.JSON {
		err = json.NewEncoder(os.Stdout).Encode(report)
	} else {
		printStatus(report)
	}
	return errors.Join(err, report.Err())
}

func (l location) askStatus(ctx context.Context) (status.Report, error) {
	dataDir, err := l.path()
	if err != nil {
		return status.Report{}, err
	}
	return status.Ask(ctx, dataDir)
}

// printStatus gives each part and each upstream one line, and then the details.
func printStatus(report status.Report) {
	lines := slices.Clone(report.Lines)
	for _, upstream := range report.Upstreams {
		upstream.Name += " (" + upstream.Type + ")"
		lines = append(lines, upstream.Line)
	}
	width := 0
	for _, line := range lines {
		width = max(width, len(line.Name)+1)
	}
	for _, line := range lines {
		verdict := paint(green, "ok   ")
		if !line.OK {
			verdict = paint(red, "FAIL ")
		}
		fmt.Printf("%s %-*s %s\n", verdict, width, line.Name+":", safetext.Text(line.Text))
	}
	printDoubts(report.Findings)
	for _, upstream := range report.Upstreams {
		// A refusal is the cause that has been printed.
		if upstream.Sandbox != nil && upstream.Sandbox.Refused == "" {
			fmt.Printf("\nThe child of %s\n", upstream.Name)
			printSandbox(*upstream.Sandbox, "  ")
		}
	}
}
