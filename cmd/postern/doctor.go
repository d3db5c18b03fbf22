package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/doctor"
)

type doctorCommand struct {
	URL          string        `arg:"" optional:"" help:"The endpoint, as a client would be given it (default: that of the configuration)."`
	ClientID     string        `xor:"credential" placeholder:"ID" help:"Sign in as this client. Its secret comes from POSTERN_CLIENT_SECRET, or a prompt."`
	Bearer       bool          `xor:"credential" help:"Sign in with a password or token from POSTERN_TOKEN, or a prompt."`
	Issuer       string        `placeholder:"URL" help:"The issuer that knows the client, if the server lists several."`
	Scope        []string      `placeholder:"SCOPE" help:"A scope to ask for. May be repeated."`
	Audience     string        `placeholder:"NAME" help:"The audience to ask for and expect, if that is not the URL."`
	SecretInBody bool          `help:"Send the secret as a form field, and not by HTTP Basic."`
	CAFile       string        `name:"ca-file" placeholder:"FILE" help:"Also trust the CAs in this PEM file."`
	Timeout      time.Duration `default:"20s" help:"How long each step may take."`
	JSON         bool          `help:"Print the report as JSON."`
	location
}

func (*doctorCommand) Help() string {
	return `It works on any MCP server, and calls no tool. Without credentials it stops after discovery. With them, or beside the server's configuration, it also fails if an app behind Postern is down.

Examples:
  postern doctor
  postern doctor https://mcp.example.com/mcp
  postern doctor https://mcp.example.com/mcp --client-id ID
  postern doctor https://mcp.example.com/mcp --bearer`
}

func (c *doctorCommand) Validate() error {
	if c.ClientID == "" && (c.Issuer != "" || len(c.Scope) > 0 || c.SecretInBody) {
		return errors.New("--issuer, --scope and --secret-in-body need --client-id")
	}
	if c.Timeout <= 0 {
		return errors.New("--timeout must be more than zero")
	}
	return nil
}

func (c *doctorCommand) Run(ctx context.Context) error {
	options, err := c.options()
	if err != nil {
		return err
	}
	return c.examine(ctx, options)
}

func (c *doctorCommand) examine(ctx context.Context, options doctor.Options) error {
	if !c.JSON && options.Progress == nil {
		options.Progress = printStep
	}
	report, err := doctor.Run(ctx, options)
	if err != nil {
		return err
	}
	if c.JSON {
		out := json.NewEncoder(os.Stdout)
		out.SetEscapeHTML(false)
		out.SetIndent("", "  ")
		err = out.Encode(report)
	} else if report.OK && !report.Passed("tools") {
		fmt.Println("\nTo run the seven steps, add --client-id ID or --bearer.")
		if !report.Passed("apps") {
			fmt.Println("Until then, nothing shows that the apps behind this server are up.")
		}
	}
	if i := slices.IndexFunc(report.Steps, func(s doctor.Step) bool { return s.Status == doctor.Fail }); i >= 0 {
		return fmt.Errorf("the %s step failed", report.Steps[i].Name)
	}
	return err
}

func (c *doctorCommand) options() (o doctor.Options, err error) {
	o = doctor.Options{
		URL: c.URL, ClientID: c.ClientID, Issuer: c.Issuer, Scopes: c.Scope, Audience: c.Audience,
		SecretInBody: c.SecretInBody, Timeout: c.Timeout, Version: version(),
	}
	switch own, err := c.publicURL(); {
	case err != nil && (c.URL == "" || c.Config != "" || c.DataDir != ""):
		return o, err
	case err == nil && (c.URL == "" || doctor.IsAt(c.URL, own)):
		o.URL, o.Status = cmp.Or(c.URL, own+"/mcp"), c.askStatus
	}
	if o.Roots, err = config.ReadRoots(c.CAFile); err != nil {
		return o, err
	}
	switch {
	case c.ClientID != "":
		o.ClientSecret, err = readSecret("POSTERN_CLIENT_SECRET", "Client secret")
	case c.Bearer:
		o.Bearer, err = readSecret("POSTERN_TOKEN", "Password or token")
		o.Bearer = strings.TrimPrefix(o.Bearer, "Bearer ")
	}
	return o, err
}

// readSecret never takes a flag, which other users could see in the process list.
func readSecret(variable, prompt string) (secret string, err error) {
	if secret = strings.TrimSpace(os.Getenv(variable)); secret == "" {
		secret, err = terminal{}.Secret(prompt)
	}
	if secret == "" && err == nil {
		err = fmt.Errorf("no secret was given; set %s, or type it at the prompt in a terminal", variable)
	}
	return secret, err
}

func printStep(step doctor.Step) {
	style := map[doctor.Status]ink{doctor.Pass: green, doctor.Fail: red, doctor.NotReached: faint}[step.Status]
	status := fmt.Sprintf("%-11s", strings.ReplaceAll(string(step.Status), "_", " "))
	fmt.Println(strings.TrimSpace(fmt.Sprintf("%s  %-16s  %s", paint(style, status), step.Title, step.Detail)))
	for _, finding := range step.Findings {
		label := paint(red, "error")
		if finding.Warning {
			label = paint(yellow, "warning")
		}
		fmt.Printf("    %s %s: %s\n      %s\n", label, finding.Code, finding.Message, finding.Mend)
	}
}
