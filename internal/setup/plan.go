// Package setup works out a first configuration, for `postern init`.
package setup

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/apps"
	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/setup/service"
)

// The variables that hold the passwords that a plan generates.
const (
	PasswordVariable = "POSTERN_PASSWORD"
	AdminVariable    = "POSTERN_ADMIN"
)

// Options is what the person has said, and what is known of the machine.
type Options struct {
	App     string // kanna, kangentic or a URL
	From    string // a client's list of servers
	Project string // Kangentic's project, or the folder of Kanna's
	Site    string

	Domain, PublicURL, Listen string
	ACME                      config.ACME

	File    string // the configuration to write
	DataDir string // empty for the default
	System  bool   // it will run as the machine's service
	Home    string // the person's, even under sudo

	Ask      Asker
	HTTP     *http.Client
	Patience time.Duration // for an app that is still starting
}

// Asker puts questions to the person. With nobody there, each answer is the default or empty.
type Asker interface {
	Line(question, byDefault string) (string, error)
	Secret(question string) (string, error)
}

// Plan is a configuration and its secrets, before they are written.
type Plan struct {
	Options
	Notes []string // what the person should know or do
	// Config is the text as Postern will read it. Each variable that is [Plan.Missing] has a stand-in.
	Config *config.Config
	Reach  service.Reach

	upstreams    []upstream
	projectRoots []string
	kept         map[string]string // what the secrets file holds already
	secrets      map[string]string // what it is to hold; empty for what the person has yet to fill in
}

// upstream is one entry. Its texts are in the configuration's syntax, so they may name variables.
type upstream struct {
	name, kind, profile string

	url, document, password, projectDir, dir string
	sse                                      bool
	command                                  []string
	headers, env                             map[string]string
}

// New finds out what it can, asks the rest, and writes nothing.
func New(ctx context.Context, options Options) (*Plan, error) {
	if err := checkPlace(options.File); err != nil {
		return nil, err
	}
	kept, err := config.ReadSecrets(filepath.Dir(options.File))
	if err != nil {
		return nil, err
	}
	p := &Plan{Options: options, kept: kept.Values, secrets: map[string]string{}}
	for _, name := range []string{PasswordVariable, AdminVariable} {
		p.secrets[name] = cmp.Or(p.known(name), rand.Text())
	}
	if p.App == "" && p.From == "" {
		if err := p.askForApp(); err != nil {
			return nil, err
		}
	}
	if p.App != "" {
		if err := p.addApp(ctx); err != nil {
			return nil, err
		}
	}
	if err := p.askForNames(); err != nil {
		return nil, err
	}
	if p.From != "" {
		if err := p.addClientFile(ctx); err != nil {
			return nil, err
		}
	}
	if p.Config, err = p.parse(); err != nil {
		return nil, err
	}
	p.findReach()
	return p, p.Config.WeakPasswords()
}

func (p *Plan) askForApp() error {
	answer, err := p.Ask.Line("What should Postern guard? Give kanna, kangentic, a URL, or a client's list of servers", "")
	switch {
	case err != nil:
		return err
	case answer == "":
		return errors.New("name what Postern should guard: kanna, kangentic, a URL, or --from FILE")
	case isFile(p.expandHome(answer)) && !strings.EqualFold(answer, "kanna") && !strings.EqualFold(answer, "kangentic"):
		p.From = p.expandHome(answer)
	default:
		p.App = answer
	}
	return nil
}

func (p *Plan) askForNames() (err error) {
	if p.Domain == "" && p.PublicURL == "" {
		question := "A DNS name that points at this machine, for HTTPS. Giving one accepts Let's Encrypt's terms. Leave it empty to serve only this machine"
		if p.Domain, err = p.Ask.Line(question, ""); err != nil {
			return err
		}
	}
	if p.Domain != "" {
		p.PublicURL = strings.ToLower(config.DomainURL(p.Domain, p.Listen))
	} else if p.ACME != (config.ACME{}) {
		return errors.New("the --acme flags need --domain")
	}
	switch _, hasPages := p.pages(); {
	case p.Site != "" && !hasPages:
		return errors.New("--site serves the pages of an app that was named: kanna, or a URL")
	case p.Site == "" && p.PublicURL != "" && p.hasKanna():
		p.Site, err = p.Ask.Line("A second DNS name, to open Kanna's own UI from anywhere, such as "+p.suggestedSite()+". Leave it empty for none", "")
	}
	p.Site = strings.TrimPrefix(config.DomainURL(p.Site, ""), "https://")
	return err
}

// pages is the upstream whose web pages a site would serve.
func (p *Plan) pages() (name string, found bool) {
	if p.App == "" || p.upstreams[0].url == "" {
		return "", false
	}
	return p.upstreams[0].name, true
}

func (p *Plan) hasKanna() bool { return len(p.upstreams) > 0 && p.upstreams[0].kind == "kanna" }

func (p *Plan) suggestedSite() string {
	host := hostOf(p.PublicURL)
	switch _, parent, _ := strings.Cut(host, "."); {
	case host == "":
		return "kanna.localhost"
	case net.ParseIP(host) != nil:
		return "kanna.example.com"
	case strings.HasPrefix(host, "mcp.") && strings.Contains(parent, "."):
		return "kanna." + parent
	}
	return "kanna." + host
}

// parse checks the plan as any configuration is checked.
func (p *Plan) parse() (*config.Config, error) {
	values := maps.Clone(p.secrets)
	for _, name := range p.Missing() {
		values[name] = "1234" // fits as a key, a host and a port
	}
	return config.Parse(p.Text(), p.File, values, apps.Types)
}

// Missing lists the variables that the person has yet to fill in.
func (p *Plan) Missing() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(p.secrets)), func(name string) bool { return p.secrets[name] != "" })
}

// Secret is the value of one of the plan's variables.
func (p *Plan) Secret(name string) string { return p.secrets[name] }

func (p *Plan) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(p.Notes, note) {
		p.Notes = append(p.Notes, note)
	}
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9_]+`)

// freeName makes a name fit for a URL, and unlike the others.
func (p *Plan) freeName(wanted string) string {
	base := strings.Trim(notInName.ReplaceAllString(wanted, "-"), "-_")
	base = cmp.Or(base[:min(len(base), 60)], "app")
	name := base
	for n := 2; slices.ContainsFunc(p.upstreams, func(u upstream) bool { return strings.EqualFold(u.name, name) }); n++ {
		name = fmt.Sprint(base, "-", n)
	}
	return name
}

// keep puts an upstream's secret in the secrets file, and returns the reference to it. The environment wins
// over that file, so the name has two underscores in it and is not one that a shell would have, such as GITHUB_TOKEN.
func (p *Plan) keep(upstream, label, value string) string {
	base := strings.ToUpper(notInName.ReplaceAllString(upstream+"__"+strings.TrimLeft(label, "-"), "_"))
	if base[0] <= '9' {
		base = "_" + base
	}
	name := base
	for n := 2; ; n++ {
		value := cmp.Or(value, p.kept[name])
		if other, taken := p.secrets[name]; !taken || other == value {
			p.secrets[name] = value
			return "${" + name + "}"
		}
		name = fmt.Sprint(base, "_", n)
	}
}

func (p *Plan) expandHome(path string) string {
	if p.Home != "" && (path == "~" || strings.HasPrefix(path, "~/")) {
		return p.Home + path[1:]
	}
	return path
}
