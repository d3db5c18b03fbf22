package setup

import (
	"context"
	"slices"
	"strings"

	"github.com/postern-mcp/postern/internal/apps"
	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/policy"
)

// secretFinder tells credentials from settings by the rules that the server will mask them by.
type secretFinder struct{ shipped *policy.Set }

func newSecretFinder() (secretFinder, error) {
	engine, err := policy.Load(policy.Options{})
	if err != nil {
		return secretFinder{}, err
	}
	return secretFinder{engine.Current()}, nil
}

// in takes a kind and a name as rego/lib/configured.rego does.
func (f secretFinder) in(ctx context.Context, kind, name, text string) bool {
	return text != "" && len(f.shipped.SecretsIn(ctx, kind, name, text)) > 0
}

func (f secretFinder) inURL(ctx context.Context, address string) bool {
	return slices.ContainsFunc((&apps.MCP{HTTP: apps.HTTP{URL: address}}).Values(), func(v apps.Value) bool { return f.in(ctx, v.Kind, v.Name, v.Text) })
}

// inArgument needs the word before, which may be the argument's flag. It may be a whole command line, as after sh -c.
func (f secretFinder) inArgument(ctx context.Context, before, text string) bool {
	command := []string{before, text}
	if words := strings.Fields(text); len(words) > 1 {
		command = append(command, words...)
	}
	return f.inURL(ctx, text) || slices.ContainsFunc((&apps.MCP{Command: command}).Values(), func(v apps.Value) bool {
		return v.Kind == "argument" && f.in(ctx, v.Kind, v.Name, v.Text)
	})
}

// literal is how a text stands in the configuration: as itself or, if it has a secret in it, as a variable.
func (p *Plan) literal(upstream, label, text string, secret bool) string {
	if secret {
		return p.keep(upstream, label, text)
	}
	return config.Escape(text)
}
