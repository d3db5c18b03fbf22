package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/postern-mcp/postern/examples/board"
	"github.com/postern-mcp/postern/internal/apps"
	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/server"
)

const anyLoopbackPort = "127.0.0.1:0"

const demoConfig = `listen: %q
data_dir: data
auth:
  password: %q
  admin_password: %q
policy:
  paths: [policy]
  settings:
    labels:
      - {tools: [get_task, move_task], labels: [untrusted, private]}
      - {tools: [email_task], labels: [private, outward]}
    flows:
      action: hold
      trusted: [{tools: [email_task], arguments: {to: ["*@example.com"]}}]
approvals: {wait: 0s}
upstreams:
  board: {type: mcp, url: %q}
`

const demoRule = `package postern.request

deny contains {"rule": "no-deleting", "message": "Only people may delete tasks."} if {
	input.action.name == "delete_task"
}
`

type demoCommand struct {
	Listen string `placeholder:"ADDR" help:"A loopback address and port (default: 127.0.0.1:8780, or a free port if that is taken)."`
}

func (*demoCommand) Help() string {
	return `It starts a sample task board behind Postern, shows one allowed call, one masked, one refused and one stopped leak, and keeps serving until Ctrl-C. Its files are in a temporary folder, which it removes.`
}

// demo is a board, and the files of a server in front of it.
type demo struct {
	boardURL, password   string
	adminPassword        string
	configFile, ruleFile string
}

func (c *demoCommand) Run(ctx context.Context) error {
	signals := server.CatchSignals()
	listener, err := c.listen()
	if err != nil {
		return err
	}
	defer listener.Close()
	boardListener, err := server.Listen(anyLoopbackPort)
	if err != nil {
		return err
	}
	app := &http.Server{Handler: board.Handler(), ReadTimeout: 10 * time.Second}
	go app.Serve(boardListener) //nolint:errcheck // a failure shows in the calls
	defer app.Close()

	dir, err := os.MkdirTemp("", "postern-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	d := demo{
		boardURL: "http://" + boardListener.Addr().String() + "/mcp", password: rand.Text(), adminPassword: rand.Text(),
		configFile: filepath.Join(dir, config.DefaultFile), ruleFile: filepath.Join(dir, "policy", "demo.rego"),
	}
	if err := d.writeFiles(listener.Addr().String()); err != nil {
		return err
	}
	cfg, err := config.Load(d.configFile, apps.Types)
	if err != nil {
		return err
	}
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	s, err := server.Open(ctx, server.Options{Config: cfg, Listener: listener, Version: version(), Log: log})
	if err != nil {
		return err
	}
	if err := d.tour(ctx, cfg); err != nil {
		return errors.Join(err, s.Stop(signals.Stop))
	}
	following, stopFollowing := context.WithCancel(ctx)
	defer stopFollowing()
	go followAudit(following, cfg)
	// SIGHUP is also what a closed terminal sends, and nobody would be left to stop the demo.
	select {
	case <-signals.Stop:
	case <-signals.Reload:
	case err = <-s.Failed():
	}
	return errors.Join(err, s.Stop(signals.Stop))
}

func (c *demoCommand) listen() (net.Listener, error) {
	address := cmp.Or(c.Listen, config.DefaultListen)
	if !(&config.Config{Listen: address}).ListensOnLoopback() {
		return nil, errors.New("--listen: the demo is plain HTTP, so give a loopback address and a port, such as 127.0.0.1:8780")
	}
	listener, err := server.Listen(address)
	if err != nil && c.Listen == "" {
		return server.Listen(anyLoopbackPort)
	}
	return listener, err
}

func (d demo) writeFiles(address string) error {
	return errors.Join(
		os.WriteFile(d.configFile, fmt.Appendf(nil, demoConfig, address, d.password, d.adminPassword, d.boardURL), 0o600),
		os.Mkdir(filepath.Dir(d.ruleFile), 0o700),
		os.WriteFile(d.ruleFile, []byte(demoRule), 0o600),
	)
}
