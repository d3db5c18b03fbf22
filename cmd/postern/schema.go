package main

import (
	"os"

	"github.com/postern-mcp/postern/internal/apps"
	"github.com/postern-mcp/postern/internal/config"
	policies "github.com/postern-mcp/postern/rego"
)

type schemaCommand struct{}

func (*schemaCommand) Help() string {
	return `Save it beside the configuration, and start that with the line:
  # yaml-language-server: $schema=postern.schema.json

Example:
  postern schema > postern.schema.json`
}

func (*schemaCommand) Run() error {
	schema, err := config.Schema(apps.Types, policies.Files)
	if err == nil {
		_, err = os.Stdout.Write(schema)
	}
	return err
}
