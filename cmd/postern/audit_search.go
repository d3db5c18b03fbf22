package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/audit"
	"github.com/postern-mcp/postern/internal/audit/calls"
	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/safetext"
	"github.com/postern-mcp/postern/internal/server"
)

const shownCalls = 50

type auditSearchCommand struct {
	location
	Caller   string `placeholder:"WHO" help:"An id, such as token:ci, or an email address."`
	Tool     string `placeholder:"NAME" help:"A tool by the app's own name, an action or a method."`
	Upstream string `placeholder:"NAME" help:"An upstream."`
	Rule     string `placeholder:"NAME" help:"A rule that fired."`
	Outcome  string `placeholder:"KIND" help:"ok, denied, held, error, unknown, duplicate, or failed for error and unknown."`
	Call     string `placeholder:"ID" help:"A call's id, as a refusal gives it."`
	Since    string `placeholder:"WHEN" help:"A day (2026-01-31, today, yesterday), a time (2026-01-31T09:00) or an age (24h, 7d)."`
	Until    string `placeholder:"WHEN" help:"The same. A day is included."`
	Limit    *int   `short:"n" placeholder:"N" help:"How many to print; 0 for all (default: 50, or all with --json and --csv). The totals count all."`
	JSON     bool   `xor:"format" help:"Print one JSON object a line."`
	CSV      bool   `xor:"format" help:"Print CSV for a spreadsheet."`
}

func (*auditSearchCommand) Help() string {
	return `A name must fit whole, and * stands for any text. Days are those of the configuration's timezone. A held call that was rejected, cancelled or left to expire counts as denied. With a store in PostgreSQL, this searches the log of every replica.

Examples:
  postern audit search --caller token:ci --outcome denied --since yesterday --until yesterday
  postern audit search --caller '*@example.com' --since 2026-01-01 --until 2026-03-31 --csv > calls.csv`
}

func (c *auditSearchCommand) Validate() error {
	if c.Limit != nil && *c.Limit < 0 {
		return errors.New("--limit cannot be negative")
	}
	return nil
}

func (c *auditSearchCommand) Run(ctx context.Context) error {
	zone := time.Local
	if c.file() != "" {
		cfg, err := config.LoadKeys(c.file(), "timezone")
		if err != nil {
			return err
		}
		zone = cfg.Location
	}
	span, err := calls.ParseSpan(c.Since, c.Until, time.Now().In(zone))
	if err != nil {
		return fmt.Errorf("--%w", err)
	}
	f := calls.Filter{Caller: c.Caller, Tool: c.Tool, Upstream: c.Upstream, Rule: c.Rule, Outcome: strings.ToLower(c.Outcome), CallID: c.Call, Span: span}
	if err := f.Check(); err != nil {
		return err
	}
	cfg, err := c.storeConfig()
	if err != nil {
		return err
	}
	if cfg.Store == "" {
		return c.search(ctx, audit.Files(cfg.AuditDir()), f, zone)
	}
	state, err := server.OpenStore(ctx, cfg)
	if err != nil {
		return fmt.Errorf("%w\nto search this replica's files alone, give --data-dir in place of --config", err)
	}
	defer state.Close()
	return c.search(ctx, audit.Shared{Store: state}, f, zone)
}

func (c *auditSearchCommand) search(ctx context.Context, log calls.Log, f calls.Filter, zone *time.Location) (err error) {
	var totals calls.Totals
	limit, summary := *cmp.Or(c.Limit, new(0)), os.Stderr
	switch {
	case c.JSON:
		totals, err = calls.Export(ctx, log, f, calls.JSON, limit, os.Stdout)
	case c.CSV:
		totals, err = calls.Export(ctx, log, f, calls.CSV, limit, os.Stdout)
	default:
		limit, summary = *cmp.Or(c.Limit, new(shownCalls)), os.Stdout
		totals, err = printCalls(ctx, log, f, limit, zone)
	}
	if err != nil {
		return err
	}
	fmt.Fprintln(summary, totals.Sentence(f.Words(zone)))
	if limit > 0 && totals.Records > limit {
		fmt.Fprintf(summary, "Only the newest %d of %d records are printed; --limit 0 prints all.\n", limit, totals.Records)
	}
	if totals.Damaged > 0 {
		return fmt.Errorf("%d lines cannot be read, and are not counted; `postern audit verify` names the first", totals.Damaged)
	}
	return nil
}

func printCalls(ctx context.Context, log calls.Log, f calls.Filter, limit int, zone *time.Location) (calls.Totals, error) {
	var failure error
	printed := 0
	totals, err := calls.Find(ctx, log, f, func(call calls.Call) bool {
		if printed++; limit > 0 && printed > limit {
			return true
		}
		text := audit.ReadableIn(call.Line, zone)
		if call.Hold.State != "" {
			text += " hold=" + call.Hold.State
		}
		if call.Hold.By != "" {
			text += fmt.Sprintf(" decided_by=%q", call.Hold.By)
		}
		_, failure = fmt.Println(safetext.Text(text))
		return failure == nil
	})
	return totals, cmp.Or(err, failure)
}
