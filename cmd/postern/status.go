package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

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
	if err == nil && !report.OK {
		err = errors.New("something is wrong")
	}
	return err
}

func (l location) askStatus(ctx context.Context) (status.Report, error) {
	dataDir, err := l.path()
	if err != nil {
		return status.Report{}, err
	}
	return status.Ask(ctx, dataDir)
}

func printStatus(report status.Report) {
	printLine := func(name string, line status.Line) {
		verdict := paint(green, "ok   ")
		if !line.OK {
			verdict = paint(red, "FAIL ")
		}
		fmt.Printf("%s %-13s %s\n", verdict, name+":", safetext.Text(line.Text))
	}
	for _, line := range report.Lines {
		printLine(line.Name, line)
	}
	for _, upstream := range report.Upstreams {
		fmt.Println()
		printLine(fmt.Sprintf("%s (%s)", upstream.Name, upstream.Type), upstream.Line)
		// A refusal is the cause that has just been printed.
		if upstream.Sandbox != nil && upstream.Sandbox.Refused == "" {
			printSandbox(*upstream.Sandbox, "      ")
		}
	}
}
