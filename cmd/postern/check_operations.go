package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/postern-mcp/postern/internal/apps"
	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/safetext"
	"github.com/postern-mcp/postern/upstream/openapi"
)

// printOperations shows what becomes of each REST app's operations. A document
// that cannot be fetched is no mistake, since its app may only be down.
func printOperations(cfg *config.Config) (mistakes error) {
	for _, name := range cfg.Upstreams.Names() {
		app, ok := cfg.Upstreams[name].App.(*apps.OpenAPI)
		if !ok {
			continue
		}
		report, err := app.Report(context.Background(), apps.Env{Name: name})
		if _, unfetched := errors.AsType[openapi.FetchError](err); err != nil && !unfetched {
			mistakes = errors.Join(mistakes, cfg.Mistake(err.Error(), "upstreams", name, "document"))
			continue
		}
		line := func(label, text string) { fmt.Printf("  %-10s %s\n", label+":", safetext.Text(text)) }
		if fmt.Printf("\nThe operations of %s\n", name); err != nil {
			line("Unchecked", err.Error())
			continue
		}
		line("Tools", fmt.Sprintf("%d, with %d excluded by `operations` and %d left out", report.Tools, report.Excluded, len(report.LeftOut)))
		for _, remark := range report.LeftOut {
			line("Left out", remark.Operation+": "+remark.Reason)
		}
		for _, remark := range report.Unclear {
			line("Unclear", remark.Operation+": "+remark.Reason)
		}
		for _, pattern := range report.Unmatched {
			line("Unused", fmt.Sprintf("%q under `operations` fits no operation", pattern))
		}
		if report.BasePathAdvice != "" {
			line("Note", report.BasePathAdvice)
		}
	}
	return mistakes
}
