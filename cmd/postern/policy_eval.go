package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/policytool"
	"github.com/postern-mcp/postern/internal/safetext"
	"github.com/postern-mcp/postern/internal/server"
	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/policy"
)

const maxCallBytes = 16 << 20

type policyEvalCommand struct {
	candidate
	File      string `short:"f" placeholder:"FILE" help:"The call, as a part of the input of postern.request in JSON; - is standard input. Flags override it."`
	Tool      string `placeholder:"NAME" help:"The tool, under the upstream's own name."`
	Arguments string `aliases:"args" placeholder:"JSON" help:"Its arguments, or another method's params."`
	Risk      string `enum:",read,write,destructive" default:"" placeholder:"RISK" help:"What its annotations say: read, write or destructive (the default)."`
	Method    string `placeholder:"NAME" help:"The MCP method (default: tools/call)."`
	Upstream  string `placeholder:"NAME" help:"The upstream (default: the only one)."`
	Caller    string `placeholder:"ID" help:"The caller, such as token:ci or email:ann@example.com (default: password)."`
	rightsFlags
	Mark   []string          `placeholder:"NAME" help:"A mark that the caller bears."`
	Fact   map[string]string `placeholder:"NAME=JSON" mapsep:"none" help:"The result of a look-up."`
	At     time.Time         `placeholder:"TIME" help:"When, such as 2026-01-05T09:00:00+01:00 (default: now)."`
	Expect string            `enum:",allowed,refused,held" default:"" placeholder:"VERDICT" help:"Exit with 3 unless the call is allowed, refused or held."`
	JSON   bool              `help:"Print the decision as JSON."`
}

func (*policyEvalCommand) Help() string {
	return `Nothing is called and nothing is counted.

Examples:
  postern policy eval --tool refund --arguments '{"euros": 120}' --caller token:ci --risk write
  postern policy eval draft --file call.json --expect refused`
}

func (c *policyEvalCommand) Run(ctx context.Context) error {
	cfg, live, err := c.load(c.file())
	if err != nil {
		return err
	}
	call, err := c.readCall()
	if err != nil {
		return err
	}
	if err := c.applyFlags(call); err != nil {
		return err
	}
	if err := findUpstream(call, cfg); err != nil {
		return err
	}
	if err := c.findOperation(ctx, call, cfg, live); err != nil {
		return err
	}
	result, err := policytool.Evaluate(ctx, c.chosen(cfg, live), call)
	if err != nil {
		return err
	}
	if c.JSON {
		err = printInertJSON(result)
	} else {
		err = result.Write(os.Stdout)
	}
	if err == nil && c.Expect != "" && c.Expect != string(result.Verdict) {
		return finding{fmt.Errorf("the call is %s, not %s", result.Verdict, c.Expect)}
	}
	return err
}

func (c *policyEvalCommand) readCall() (_ *policytool.Sample, err error) {
	if c.File == "" {
		return &policytool.Sample{}, nil
	}
	file := os.Stdin
	if c.File != "-" {
		if file, err = os.Open(c.File); err != nil {
			return nil, err
		}
		defer file.Close()
	}
	text, err := io.ReadAll(io.LimitReader(file, maxCallBytes+1))
	if err != nil || len(text) > maxCallBytes {
		return nil, cmp.Or(err, fmt.Errorf("%s is larger than %d MiB; shorten the arguments", c.File, maxCallBytes>>20))
	}
	call, err := policytool.ParseSample(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.File, err)
	}
	return call, nil
}

func (c *policyEvalCommand) applyFlags(call *policytool.Sample) error {
	rights, err := c.rights()
	if err != nil {
		return err
	}
	call.Tool.Name, call.Method = cmp.Or(c.Tool, call.Tool.Name), cmp.Or(c.Method, call.Method)
	call.Upstream.Name, call.Caller.ID = cmp.Or(c.Upstream, call.Upstream.Name), cmp.Or(c.Caller, call.Caller.ID)
	call.Caller.Groups, call.Caller.Marks = append(call.Caller.Groups, c.Group...), append(call.Caller.Marks, c.Mark...)
	if c.Arguments != "" {
		call.Action.Arguments = json.RawMessage(c.Arguments)
	}
	if c.Risk != "" {
		call.SetRisk(c.Risk)
	}
	if len(c.Scope) > 0 {
		call.Caller.Scopes = rights.Scopes
	}
	if !c.At.IsZero() {
		call.Time.Unix = c.At.Unix()
	}
	if len(c.Attribute) > 0 {
		call.Caller.Attributes = rights.Attributes
	}
	if call.Facts == nil {
		call.Facts = map[string]json.RawMessage{}
	}
	for name, fact := range c.Fact {
		if call.Facts[name] = json.RawMessage(fact); !json.Valid(call.Facts[name]) {
			return fmt.Errorf("--fact %s is not JSON; give the tool's whole result, such as %s", name, `{"structuredContent": {"owner": "ana"}}`)
		}
	}
	return nil
}

func findUpstream(call *policytool.Sample, cfg *config.Config) error {
	names := cfg.Upstreams.Names()
	if call.Upstream.Name == "" && len(names) == 1 {
		call.Upstream.Name = names[0]
	}
	entry, known := cfg.Upstreams[call.Upstream.Name]
	if !known && len(names) > 0 {
		return fmt.Errorf("name one of these with --upstream: %s", strings.Join(names, ", "))
	}
	call.Upstream.Profile = cmp.Or(call.Upstream.Profile, entry.Profile)
	return nil
}

// findOperation gives a REST app's tool the method and path that the server has seen. Without them, no rule about either would fire.
func (c *policyEvalCommand) findOperation(ctx context.Context, call *policytool.Sample, cfg *config.Config, set *policy.Set) error {
	name := cmp.Or(call.Tool.Name, call.Action.Name)
	if cfg.Upstreams[call.Upstream.Name].Type != "openapi" || call.Tool.HTTP.Method != "" || cmp.Or(call.Method, wire.CallTool) != wire.CallTool || name == "" {
		return nil
	}
	unseen := fmt.Errorf(`the server has not seen the operation %q; start it once, or give --file with {"tool": {"http": {"method": …, "path": …}}}`, name)
	state, err := c.openStore(ctx)
	if errors.Is(err, server.ErrNoStore) {
		return unseen
	} else if err != nil {
		return err
	}
	defer state.Close()
	all, err := policytool.Tools(ctx, cfg, state, set)
	found := policytool.Named(cfg, all, call.Upstream.Name, name)
	if len(found) == 0 {
		return cmp.Or(err, unseen)
	}
	call.Tool.Name, call.Tool.HTTP = found[0].Tool.Name, found[0].Tool.HTTP
	return nil
}

func printInertJSON(value any) error {
	text, err := json.Marshal(value)
	if err == nil {
		_, err = fmt.Println(safetext.Text(string(text)))
	}
	return err
}
