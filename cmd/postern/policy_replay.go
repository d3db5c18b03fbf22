package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/policytool"
)

type policyReplayCommand struct {
	candidate
	NewConfig string        `placeholder:"FILE" help:"Replay against the policy of this configuration, to try other settings or paths."`
	Log       string        `placeholder:"PATH" help:"An audit file or folder (default: the server's)."`
	Since     time.Duration `placeholder:"AGE" help:"Report only on calls newer than this, such as 24h."`
	FailOn    []string      `enum:"refused,allowed,held,inconclusive,none" default:"refused,allowed,held,inconclusive" placeholder:"KIND" help:"Exit with 3 on these: refused, allowed, held, inconclusive (default: all), or none."`
	JSON      bool          `help:"Print the whole report as JSON."`
}

func (*policyReplayCommand) Help() string {
	return `A call is inconclusive where a changed rule reads what its record lacks, such as a masked argument.

Examples:
  postern policy replay draft
  postern policy replay --new-config next.yaml --since 168h --fail-on allowed`
}

func (c *policyReplayCommand) Run(ctx context.Context) error {
	replay, err := c.prepare(ctx)
	if err != nil {
		return err
	}
	if c.Log == "" {
		dir, err := c.path()
		if err != nil {
			return err
		}
		c.Log = filepath.Join(dir, "audit")
	}
	if err := replay.Read(ctx, c.Log); err != nil {
		return err
	}
	if c.JSON {
		err = printInertJSON(&replay.Report)
	} else {
		err = replay.Report.Write(os.Stdout)
	}
	var found []string
	for _, kind := range c.FailOn {
		if n := replay.Report.Counts[policytool.Verdict(kind)]; n > 0 {
			found = append(found, fmt.Sprintf("%d %s", n, kind))
		}
	}
	if err == nil && len(found) > 0 {
		return finding{fmt.Errorf("the replay differs from the log: %s", strings.Join(found, ", "))}
	}
	return err
}

func (c *policyReplayCommand) prepare(ctx context.Context) (*policytool.Replay, error) {
	base := c.candidate
	if c.NewConfig != "" {
		base = candidate{}
	}
	cfg, live, err := base.load(c.file())
	if err != nil {
		return nil, err
	}
	changed := live
	if c.NewConfig != "" {
		if cfg, changed, err = c.load(c.NewConfig); err != nil {
			return nil, err
		}
	}
	profiles := map[string]string{}
	for name, entry := range cfg.Upstreams {
		profiles[name] = entry.Profile
	}
	replay, err := policytool.NewReplay(ctx, live, c.chosen(cfg, changed), profiles)
	if err == nil && c.Since > 0 {
		replay.Since = time.Now().Add(-c.Since)
	}
	return replay, err
}
