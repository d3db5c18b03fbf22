package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/postern-mcp/postern/internal/auth/oauth"
	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/policy"
)

type checkCommand struct {
	Config string `short:"c" placeholder:"FILE" env:"POSTERN_CONFIG" help:"The configuration (default: postern.yaml)."`
}

func (*checkCommand) Help() string {
	return `Each mistake is given with its file, its line and the mend. The variables that the file names must be set. Nothing is started, contacted or written, so this is safe beside a running server.

Example:
  postern check --config /etc/postern/postern.yaml`
}

func (c *checkCommand) Run() error {
	cfg, err := config.Load(cmp.Or(c.Config, config.DefaultFile))
	if err != nil {
		return err
	}
	engine, err := checkParts(cfg)
	_, tracingErr := tracingRoots(cfg)
	if err := errors.Join(err, checkTLS(cfg), tracingErr); err != nil {
		return err
	}
	fmt.Printf("%s is valid.\nEndpoint:  %s/mcp\nUpstreams: %s\nPolicy:    %s\n",
		cfg.File, cfg.PublicURL, strings.Join(cfg.Upstreams.Names(), ", "), engine.Current().Revision())
	if cfg.Auth.Password == "" && len(cfg.Auth.Issuers) == 0 {
		fmt.Println("There is no auth.password or issuer, so clients get 404 until `postern token create` has been run.")
	}
	return nil
}

// checkParts builds the policy and the upstreams, without using them.
func checkParts(cfg *config.Config) (*policy.Engine, error) {
	engine, policyErr := loadPolicy(cfg)
	_, upstreamsErr := newUpstreams(upstreamParts{Policy: engine, Log: slog.Default()}).build(cfg)
	_, pinnedErr := oauth.ReadPinned(cfg)
	return engine, errors.Join(policyErr, upstreamsErr, pinnedErr)
}

func checkTLS(cfg *config.Config) (err error) {
	switch {
	case cfg.TLS == nil:
	case cfg.TLS.ACME != nil:
		_, err = acmeRoots(cfg)
	default:
		_, err = openCertificateFiles(cfg, slog.Default())
	}
	return err
}
