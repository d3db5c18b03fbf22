package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/postern-mcp/postern/internal/config"
)

const (
	kannaURL      = "http://127.0.0.1:3210"
	kannaVariable = "KANNA_PASSWORD"
	kannaProjects = "/srv/projects"
	// tokenVariable gives the credential of an app at a URL, since other users can see arguments.
	tokenVariable = "UPSTREAM_TOKEN"
)

func (p *Plan) addApp(ctx context.Context) error {
	switch strings.ToLower(p.App) {
	case "kangentic":
		return p.addKangentic()
	case "kanna":
		if err := p.await(ctx, kannaURL); err != nil {
			return fmt.Errorf("%w; start Kanna, or give its address in place of kanna", err)
		}
		locked, isKanna := p.probeKanna(ctx, kannaURL)
		if !isKanna {
			return fmt.Errorf("what answers at %s is not Kanna; give Kanna's address in place of kanna", kannaURL)
		}
		return p.addKanna(ctx, kannaURL, locked)
	}
	if strings.HasPrefix(p.App, "unix:") {
		p.upstreams = append(p.upstreams, upstream{name: config.FlagsUpstream, kind: "mcp", url: config.Escape(p.App)})
		return nil
	}
	address, err := appURL(p.App)
	if err != nil {
		return err
	}
	return p.addURL(ctx, address)
}

// appURL also takes an address as people say it, such as localhost:3000.
func appURL(text string) (*url.URL, error) {
	if isFile(text) {
		return nil, errors.New("for a client's list of servers, put --from before the file")
	}
	if authority, _, _ := strings.Cut(text, "/"); !strings.Contains(text, "://") && strings.ContainsAny(authority, ".:") {
		if _, _, err := net.SplitHostPort(authority); err == nil {
			text = "http://" + text
		} else {
			text = "https://" + text
		}
	}
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return nil, errors.New("expected kanna, kangentic, or a URL such as http://127.0.0.1:3000/mcp")
	case u.User != nil:
		return nil, fmt.Errorf("a password in a URL ends up in logs; take it out, and put the app's token in the variable %s", tokenVariable)
	}
	u.Fragment = ""
	return u, nil
}

func (p *Plan) addKanna(ctx context.Context, address string, locked bool) (err error) {
	entry := upstream{name: "kanna", kind: "kanna", url: config.Escape(address)}
	if locked {
		if p.secrets[kannaVariable], err = p.kannaPassword(ctx, address); err != nil {
			return err
		}
		entry.password = "${" + kannaVariable + "}"
	} else {
		p.note("Kanna has no password, so whatever can reach %s goes around Postern. Start it with --password, and run this again.", address)
	}
	p.upstreams = append(p.upstreams, entry)

	if p.Project == "" {
		var usual string
		if p.System && isFolder(kannaProjects) {
			usual = kannaProjects
		}
		if p.Project, err = p.Ask.Line("The folder in which clients may create and open projects", usual); err != nil {
			return err
		}
	}
	if p.Project == "" {
		p.note("Clients can use only the projects that are open in Kanna. To let them create one, set project_roots.")
		return nil
	}
	root, err := filepath.Abs(p.expandHome(p.Project))
	p.projectRoots = []string{root}
	return err
}

// kannaPassword returns the first that Kanna takes, of those that this machine knows and then those that are typed.
func (p *Plan) kannaPassword(ctx context.Context, address string) (string, error) {
	candidates := []string{os.Getenv(kannaVariable), p.kept[kannaVariable]}
	if p.System && config.IsLoopback(hostOf(address)) {
		// As examples/kanna/kanna.service has it. Without the file, the question follows.
		own, _ := config.ReadVariables(filepath.Join(filepath.Dir(config.SystemDir()), "kanna.env"))
		candidates = []string{candidates[0], own.Values[kannaVariable], candidates[1]}
	}
	problem := "this Kanna has a password"
	for {
		for _, password := range candidates {
			if password == "" {
				continue
			}
			if taken, err := p.signInToKanna(ctx, address, password); taken || err != nil {
				return password, err
			}
			problem = "Kanna refused the password"
		}
		typed, err := p.Ask.Secret(strings.ToUpper(problem[:1]) + problem[1:] + ". Type the one that it was started with")
		if err != nil {
			return "", err
		}
		if typed == "" {
			return "", fmt.Errorf("%s; put the one that it was started with in the variable %s, or run this in a terminal", problem, kannaVariable)
		}
		candidates = []string{typed}
	}
}

func (p *Plan) addKangentic() (err error) {
	if p.Project == "" {
		if p.Project, err = p.Ask.Line("The project's folder, which holds .kangentic", kangenticProject()); err != nil {
			return err
		}
	}
	if p.Project == "" {
		return errors.New("there is no .kangentic here or above; run this in the project's folder, or name that with --project")
	}
	dir, err := filepath.Abs(p.expandHome(p.Project))
	if err != nil {
		return err
	}
	if !isFolder(dir) {
		return fmt.Errorf("%s is no folder; name the project's with --project", dir)
	}
	if !isFile(filepath.Join(dir, ".kangentic", "mcp-config.json")) {
		p.note("Kangentic has not served %s yet. Switch its MCP server on, and open the project.", dir)
	}
	p.upstreams = append(p.upstreams, upstream{name: "kangentic", kind: "kangentic", projectDir: config.Escape(dir)})
	return nil
}

// kangenticProject is the project that the working directory is in, or "".
func kangenticProject() string {
	for dir, _ := os.Getwd(); dir != filepath.Dir(dir) && dir != ""; dir = filepath.Dir(dir) {
		if isFolder(filepath.Join(dir, ".kangentic")) {
			return dir
		}
	}
	return ""
}

// known is a variable's value as the server would find it.
func (p *Plan) known(name string) string { return cmp.Or(os.Getenv(name), p.kept[name]) }

func hostOf(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return u.Hostname()
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
