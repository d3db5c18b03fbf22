package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"reflect"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/postern-mcp/postern/internal/apps"
	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/server"
	"github.com/postern-mcp/postern/internal/setup"
)

type serveCommand struct {
	Config    string     `short:"c" placeholder:"FILE" env:"POSTERN_CONFIG" help:"The configuration (default: postern.yaml, here or in /etc/postern)."`
	LogLevel  slog.Level `placeholder:"LEVEL" help:"debug, info, warn or error (default: info)."`
	LogFormat string     `placeholder:"FORMAT" enum:"text,json" default:"text" help:"text or json (default: text)."`

	Flags   serveFlags `embed:"" group:"Without a configuration file:"`
	Command []string   `arg:"" optional:"" passthrough:"partial" help:"After --, the command of a stdio server to guard."`
}

type serveFlags struct {
	Upstream     string    `placeholder:"URL" help:"The MCP server to guard, or unix:SOCKET."`
	Env          []string  `placeholder:"NAME" help:"A variable to pass on to the command. Repeatable."`
	NoSandbox    bool      `help:"Run the command unconfined, with all of Postern's rights."`
	Domain       string    `placeholder:"NAME" help:"Serve HTTPS under this name, with a certificate from Let's Encrypt. This accepts its terms of service."`
	Listen       string    `placeholder:"ADDR" help:"The address and port (default: 127.0.0.1:8780, or :443 with --domain)."`
	DataDir      string    `placeholder:"DIR" help:"Where state, certificates and the audit log are kept (default: postern-data)."`
	PublicURL    string    `placeholder:"URL" help:"The address that clients use, when a tunnel or proxy ends TLS."`
	TrustedProxy []string  `placeholder:"CIDR" help:"A proxy whose X-Forwarded-For is believed. Repeatable."`
	ACME         acmeFlags `embed:""`
}

type acmeFlags struct {
	Email      string `name:"acme-email" placeholder:"EMAIL" help:"A contact for the certificate authority."`
	Directory  string `name:"acme-directory" placeholder:"URL" help:"Another authority than Let's Encrypt."`
	CAFile     string `name:"acme-ca-file" placeholder:"FILE" help:"The roots of that directory's own TLS, if they are private."`
	HTTPListen string `name:"acme-http-listen" placeholder:"ADDR" help:"For the HTTP challenge and the redirect, or off (default: :80)."`
}

func (f acmeFlags) config() config.ACME {
	return config.ACME{Email: f.Email, Directory: f.Directory, CAFile: f.CAFile, HTTPListen: f.HTTPListen}
}

func (*serveCommand) Help() string {
	return `With --upstream or a command, no file is read. The password is then POSTERN_PASSWORD, or one that the first start generates and shows once. POSTERN_ADMIN, if set, is the password of the console at /console.

SIGHUP reloads the configuration. SIGTERM lets the calls under way finish, then exits.

Examples:
  postern serve --upstream http://127.0.0.1:3000/mcp
  postern serve --upstream http://127.0.0.1:3000/mcp --domain mcp.example.com
  postern serve -- npx -y @modelcontextprotocol/server-filesystem /srv/shared
  postern serve --config /etc/postern/postern.yaml`
}

func (c *serveCommand) Validate() error {
	withoutFile := c.Flags.Upstream != "" || len(c.Command) > 0
	switch {
	case len(c.Command) > 0 && c.Command[0] != "--":
		return errors.New("name a file with --config, a URL with --upstream, or put -- before a server's command")
	case len(c.Command) == 1:
		return errors.New("the server's command is missing after --")
	case len(c.Command) > 0 && c.Flags.Upstream != "":
		return errors.New("there is both --upstream and a command; keep one, or list both in a configuration file")
	case len(c.Command) == 0 && (len(c.Flags.Env) > 0 || c.Flags.NoSandbox):
		return errors.New("--env and --no-sandbox go with a command after --")
	case slices.ContainsFunc(c.Flags.Env, func(name string) bool { return strings.Contains(name, "=") }):
		return errors.New("--env takes only a name, since other users can see arguments; export the variable")
	case withoutFile && c.Config != "":
		return errors.New("--upstream or a command is for a server without a file, but --config or POSTERN_CONFIG names one; keep one of them")
	case !withoutFile && !reflect.ValueOf(c.Flags).IsZero():
		return errors.New("--domain, --listen, --data-dir and the like go with --upstream or a command; with a configuration file, set them there")
	}
	return nil
}

func (c *serveCommand) Run(ctx context.Context) error {
	server.CollectLessOften()
	go server.ReleaseMemoryWhenIdle(ctx)
	signals := server.CatchSignals()
	cfg, err := c.load()
	if err != nil {
		return err
	}
	listener, err := server.Listen(cfg.Listen)
	if err != nil {
		return err
	}
	s, err := server.Open(ctx, server.Options{Config: cfg, Listener: listener, Version: version(), Log: c.logger(), ShowPassword: passwordPrinter()})
	if err != nil {
		return err
	}
	go debug.FreeOSMemory() // of compiling the policies and hashing the password
	return s.Run(signals, c.load)
}

// passwordPrinter is nil if standard output is systemd's journal, which keeps what it is given and has other readers.
// https://www.freedesktop.org/software/systemd/man/latest/systemd.exec.html#%24JOURNAL_STREAM
func passwordPrinter() func(string) {
	var out syscall.Stat_t
	if syscall.Fstat(syscall.Stdout, &out) == nil && os.Getenv("JOURNAL_STREAM") == fmt.Sprintf("%d:%d", out.Dev, out.Ino) {
		return nil
	}
	return func(password string) {
		fmt.Printf("\n  Password: %s\n\n  It is shown only now; `postern password reset` makes another.\n  `postern connect` prints the set-up for your client.\n\n", paint(bold, password))
	}
}

func (c *serveCommand) load() (*config.Config, error) {
	f := c.Flags
	if command := c.Command[min(1, len(c.Command)):]; f.Upstream != "" || len(command) > 0 {
		return config.Flags{
			Command: command, Env: f.Env, NoSandbox: f.NoSandbox, Profile: setup.ProfileOf(command),
			Upstream: f.Upstream, Domain: f.Domain, Listen: f.Listen, PublicURL: f.PublicURL, DataDir: f.DataDir,
			TrustedProxies: f.TrustedProxy, Password: os.Getenv("POSTERN_PASSWORD"), AdminPassword: os.Getenv("POSTERN_ADMIN"),
			ACME: f.ACME.config(),
		}.Config(apps.Types)
	}
	// A reload reads the same file.
	if c.Config = cmp.Or(c.Config, config.Find()); c.Config == "" {
		return nil, fmt.Errorf("there is no %s here; name a file with --config, or an MCP server with --upstream URL, or write one with `postern init`", config.DefaultFile)
	}
	return config.Load(c.Config, apps.Types)
}

func (c *serveCommand) logger() *slog.Logger {
	options := &slog.HandlerOptions{Level: c.LogLevel}
	if c.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}
