package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/setup/clientfile"
)

// importer turns one of a client's servers into an upstream.
type importer struct {
	*Plan
	finder  secretFinder
	inputs  map[string]clientfile.Input
	answers map[string]string // by variable, so that none is asked twice

	server clientfile.Server
	name   string
	fault  error // why this server cannot be taken over
	halt   error // why nothing can go on
}

func (p *Plan) addClientFile(ctx context.Context) error {
	file, err := clientfile.Read(p.From)
	if err != nil {
		return err
	}
	finder, err := newSecretFinder()
	if err != nil {
		return err
	}
	answers, before := map[string]string{}, len(p.upstreams)
	for n, server := range file.Servers {
		if slices.ContainsFunc(file.Servers[:n], func(earlier clientfile.Server) bool { return sameServer(earlier, server) }) {
			continue
		}
		// A server that is left out leaves no secret and no note behind.
		trial := *p
		trial.secrets, trial.Notes = maps.Clone(p.secrets), slices.Clone(p.Notes)
		i := importer{Plan: &trial, finder: finder, inputs: file.Inputs, answers: answers, server: server, name: p.freeName(server.Name)}
		entry := i.upstream(ctx)
		switch {
		case i.halt != nil:
			return i.halt
		case i.fault != nil:
			p.note("%q is left out: %v.", server.Name, i.fault)
		default:
			p.upstreams, p.secrets, p.Notes = append(p.upstreams, entry), trial.secrets, trial.Notes
		}
	}
	if len(p.upstreams) == before {
		return fmt.Errorf("%s has no server that Postern can take over\n%s", p.From, strings.Join(p.Notes, "\n"))
	}
	return nil
}

// sameServer finds the entry that ~/.claude.json repeats for several projects.
func sameServer(a, b clientfile.Server) bool {
	if a.Name != b.Name {
		return false
	}
	a.Workspace = b.Workspace
	return reflect.DeepEqual(a, b)
}

func (i *importer) upstream(ctx context.Context) upstream {
	entry := upstream{name: i.name, kind: "mcp"}
	missingBefore := i.Missing()
	switch {
	case i.server.Fault != nil:
		i.fault = i.server.Fault
	case i.server.URL != "":
		i.setEndpoint(ctx, &entry)
	default:
		i.setCommand(ctx, &entry)
	}
	if len(i.server.Unused) > 0 {
		i.note("%s: Postern does not carry over %s.", i.name, strings.Join(i.server.Unused, ", "))
	}
	if i.fault == nil {
		i.fault = i.check(entry, len(i.Missing()) > len(missingBefore))
	}
	return entry
}

var mistakePlace = regexp.MustCompile(`(?m)^.*?:\d+: (?:upstreams\.[\w-]+\.)?`)

// check reads a configuration that has only this entry.
func (i *importer) check(entry upstream, incomplete bool) error {
	alone := Plan{Options: Options{File: i.File, Listen: i.Listen}, upstreams: []upstream{entry}, secrets: i.secrets}
	if i.PublicURL != "" {
		alone.Listen = ""
	}
	cfg, err := alone.parse()
	switch {
	case err != nil && incomplete:
		return errors.New("it names a variable that is not set; export it, or run this in a terminal")
	case err != nil:
		return errors.New(strings.ReplaceAll(mistakePlace.ReplaceAllString(err.Error(), ""), "\n", "; "))
	case strings.HasPrefix(strings.Replace(entry.url, "//localhost:", "//127.0.0.1:", 1), cmp.Or(strings.TrimRight(i.PublicURL, "/"), cfg.PublicURL)+"/mcp"):
		return errors.New("it is this Postern")
	}
	return nil
}

func (i *importer) setEndpoint(ctx context.Context, entry *upstream) {
	entry.profile, entry.sse = profileOfURL(i.server.URL), i.server.SSE
	entry.url = i.value(ctx, "URL", i.server.URL, func(text string) bool { return i.finder.inURL(ctx, text) })
	headers := maps.Clone(i.server.Headers)
	maps.DeleteFunc(headers, func(name, _ string) bool { return config.IsProtocolHeader(name) })
	entry.headers = i.values(ctx, "header", headers)
	if host := hostOf(i.server.URL); len(entry.headers) == 0 && entry.url == i.server.URL && !config.IsLoopback(host) {
		i.note("%s has no credential. If your client signed in to %s through a browser, Postern needs its own: see docs/upstreams.md.", i.name, host)
	}
}

func (i *importer) setCommand(ctx context.Context, entry *upstream) {
	command, env := slices.Clone(i.server.Command), maps.Clone(i.server.Env)
	entry.profile = ProfileOf(command)
	dir := i.path(ctx, i.server.Dir)
	if dir == "" && i.needsWorkspace() {
		dir = i.server.Workspace
	}
	entry.dir = config.Escape(dir)

	program := i.plain(ctx, command[0])
	if assignment.MatchString(program) {
		i.fault = errors.New(`its command starts with NAME=value; move that under "env"`)
	}
	if strings.Contains(program, "/") && !filepath.IsAbs(program) {
		program = filepath.Join(cmp.Or(dir, i.server.Workspace), program)
	}
	found, err := exec.LookPath(program)
	switch folder := filepath.Dir(found); {
	case err != nil:
		i.note("%s: %s is not on this machine. Install it, or correct the command.", i.name, program)
	case i.System && env["PATH"] == "" && !slices.Contains(filepath.SplitList(servicePath), folder):
		program, env["PATH"] = found, folder+":"+servicePath // npx finds node by it
	}
	if base := filepath.Base(program); base == "docker" || base == "podman" {
		i.note("%s: the sandbox keeps a child from the container engine, which has root's powers. To allow it, set `sandbox: off` there.", i.name)
	}

	if slices.ContainsFunc(command, func(word string) bool { return strings.HasPrefix(word, "mcp-remote") }) {
		i.note("%s stays a command, since it gives mcp-remote more than a URL and headers. It cannot open a browser to sign in.", i.name)
	}

	entry.command = []string{config.Escape(program)}
	for n, word := range command[1:] {
		before, label := command[n], fmt.Sprint("ARG", n+1)
		if flagName.MatchString(before) {
			label = before
		}
		entry.command = append(entry.command, i.value(ctx, label, word, func(text string) bool { return i.finder.inArgument(ctx, before, text) }))
	}
	entry.env = i.values(ctx, "env", env)
	i.addEnvFile(ctx, entry.env)
	if slices.ContainsFunc(slices.Concat(command[1:], slices.Collect(maps.Values(env))), foreignPath) {
		i.note("%s names a path of another machine. Correct it.", i.name)
	}
}

// servicePath is the PATH that systemd gives a service.
const servicePath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

var (
	assignment  = regexp.MustCompile(`^\w+=`)
	flagName    = regexp.MustCompile(`^--[a-z][a-z-]*$`)
	desktopPath = regexp.MustCompile(`^(?:[A-Za-z]:[\\/]|/Users/|/home/)`)
)

func foreignPath(text string) bool {
	return desktopPath.MatchString(text) && (text[0] != '/' || !isFolder(filepath.Dir(text)))
}

// needsWorkspace reports whether a command depends on the folder that the client starts it in.
// No other is given that folder, because a child may write to its own.
func (i *importer) needsWorkspace() bool {
	workspace, command := i.server.Workspace, i.server.Command
	if workspace == i.Home || !isFolder(workspace) {
		return false
	}
	if len(command) > 1 && slices.Contains([]string{"npm", "pnpm", "yarn", "bun", "uv", "go", "cargo", "poetry"}, filepath.Base(command[0])) &&
		(command[1] == "run" || command[1] == "start") {
		return true
	}
	return slices.ContainsFunc(slices.Concat(command[1:], slices.Collect(maps.Values(i.server.Env))), func(word string) bool {
		if _, value, assigns := strings.Cut(word, "="); assigns {
			word = value
		}
		path := filepath.Join(workspace, word)
		return strings.HasPrefix(word, "./") || strings.HasPrefix(word, "../") ||
			word != "" && !filepath.IsAbs(word) && (isFile(path) || isFolder(path) || isFile(path+".py"))
	})
}

// addEnvFile copies a file's variables, in which no client expands anything.
func (i *importer) addEnvFile(ctx context.Context, env map[string]string) {
	name := i.path(ctx, i.server.EnvFile)
	if name == "" {
		return
	}
	file, err := config.ReadVariables(name)
	if _, absent := os.Stat(name); absent != nil || err != nil {
		i.fault = fmt.Errorf("its envFile cannot be read: %w", cmp.Or(absent, err))
	}
	for _, variable := range slices.Sorted(maps.Keys(file.Values)) {
		if _, set := env[variable]; !set {
			text := file.Values[variable]
			env[variable] = i.literal(i.name, variable, text, i.finder.in(ctx, "env", variable, text))
		}
	}
}

func (i *importer) values(ctx context.Context, kind string, texts map[string]string) map[string]string {
	values := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		values[name] = i.value(ctx, name, texts[name], func(text string) bool { return i.finder.in(ctx, kind, name, text) })
	}
	return values
}
