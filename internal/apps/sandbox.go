package apps

import (
	"cmp"
	"errors"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/sandbox"
	"github.com/postern-mcp/postern/internal/sandbox/egress"
	"github.com/postern-mcp/postern/internal/sandbox/grants"
)

const (
	homesFolder = "homes" // in data_dir
	maxHosts    = 200     // a forwarded port takes a descriptor, and one message carries 253
)

// Sandbox is a child's sandbox key: `off`, or what it is granted besides its defaults.
type Sandbox struct {
	Read    []string `yaml:"read,path"`
	Write   []string `yaml:"write,path"`
	Network Network  `yaml:"network"`

	off bool
}

// SetWord implements [config.Shorthand].
func (s *Sandbox) SetWord(word string) error {
	if s.off = strings.EqualFold(word, "off"); !s.off {
		return errors.New("expected off, or keys such as {read: [/srv/docs], write: [/srv/shared], network: none}")
	}
	return nil
}

// InFull implements [config.Shorthand].
func (s *Sandbox) InFull() any {
	type keys Sandbox
	return (*keys)(s)
}

// Network is `open`, `none` or a list of hosts.
type Network struct {
	word  string
	hosts egress.Hosts
}

// SetWord implements [config.Shorthand].
func (n *Network) SetWord(word string) error {
	if n.word = strings.ToLower(word); n.word != "open" && n.word != "none" {
		return errors.New("expected open, none, or a list of hosts such as [api.example.com]")
	}
	return nil
}

// InFull implements [config.Shorthand].
func (n *Network) InFull() any { return &n.hosts }

func (n *Network) check(at config.Position) {
	switch {
	case at.Given() && !at.Failed() && n.word == "" && len(n.hosts) == 0:
		at.Fail("there is no host; list one, or write none or open")
	case len(n.hosts) > maxHosts:
		at.Fail("there are more than %d hosts; use *.example.com or a range", maxHosts)
	}
}

// SandboxOf returns an upstream's child with its confinement, or nil if it has no child.
func SandboxOf(cfg *config.Config, name string) *sandbox.Sandbox {
	m, ok := cfg.Upstreams[name].App.(*MCP)
	if !ok || len(m.Command) == 0 {
		return nil
	}
	return &sandbox.Sandbox{
		Args: m.Command, Env: m.environment(), Dir: m.Dir, DirNamed: m.dirNamed,
		Off: m.Sandbox.off, DataDir: cfg.DataDir, Home: filepath.Join(cfg.DataDir, homesFolder, name), Read: m.Sandbox.Read, Write: m.Sandbox.Write,
		Network: sandbox.Network{None: m.Sandbox.Network.word == "none", Hosts: m.Sandbox.Network.hosts}, Own: OwnFiles(cfg),
	}
}

func (m *MCP) environment() (variables []string) {
	for _, name := range slices.Sorted(maps.Keys(m.Env)) {
		variables = append(variables, name+"="+m.Env[name])
	}
	return variables
}

var (
	secretKey = regexp.MustCompile(`^policy\.|\.(key|creds)_file$`)
	// appsKey names a place that belongs to an app, and not to Postern.
	appsKey = regexp.MustCompile(`^upstreams\.[^.]+\.(dir$|project_dir$|sandbox\.)`)
)

// OwnFiles lists what no child may touch. Any other file that the configuration names is read-only, such as a ca_file.
func OwnFiles(cfg *config.Config) grants.Own {
	own := grants.Own{Hidden: slices.Concat([]string{cfg.DataDir}, cfg.Policy.Paths)}
	// A server without a file may be started in the folder of one that has.
	if file, err := filepath.Abs(cmp.Or(cfg.File, config.DefaultFile)); err == nil {
		own.Hidden = append(own.Hidden, file, filepath.Join(filepath.Dir(file), config.SecretsFile), strings.TrimSuffix(file, filepath.Ext(file))+".env")
	}
	for key, path := range cfg.Paths() {
		if secretKey.MatchString(key) {
			own.Hidden = append(own.Hidden, path)
		} else if !appsKey.MatchString(key) {
			own.ReadOnly = append(own.ReadOnly, path)
		}
	}
	slices.Sort(own.Hidden)
	own.Hidden = slices.Compact(own.Hidden)
	return own
}
