// Package config reads postern.yaml.
//
// A section is a struct with yaml tags. The tag option "path" makes a relative
// path start at the file. A [Section] fills in its defaults and reports its mistakes.
// The keys of each type of upstream are in package apps.
package config

import (
	"encoding/json"
	"net/netip"
	"path/filepath"
	"time"
	_ "time/tzdata" // containers often have no zone files
)

// Where Postern looks when it is told nothing else.
const (
	DefaultFile    = "postern.yaml"
	DefaultDataDir = "postern-data"
	DefaultListen  = "127.0.0.1:8780"
)

// Config is a whole configuration, checked and with its defaults filled in.
type Config struct {
	Listen         string    `yaml:"listen"`
	PublicURL      string    `yaml:"public_url"` // an origin: no path, no default port
	DataDir        string    `yaml:"data_dir,path"`
	Store          StoreURL  `yaml:"store"` // empty for SQLite in DataDir
	Timezone       string    `yaml:"timezone"`
	TrustedProxies []Network `yaml:"trusted_proxies"`
	Limits         Limits    `yaml:"limits"`
	TLS            *TLS      `yaml:"tls"` // nil for plain HTTP
	Auth           Auth      `yaml:"auth"`
	Policy         Policy    `yaml:"policy"`
	Audit          Audit     `yaml:"audit"`
	Approvals      Approvals `yaml:"approvals"`
	Notify         Notify    `yaml:"notify"`
	Upstreams      Upstreams `yaml:"upstreams"`
	Sites          Sites     `yaml:"sites"`

	Sources map[string]*Source `yaml:"sources"`

	Connections Connections `yaml:"connections"`
	Metrics     *Metrics    `yaml:"metrics"` // nil for none
	Tracing     *Tracing    `yaml:"tracing"` // nil for none

	// File is where this was read from. It is empty for [Flags].
	File string
	// Location is the zone that Timezone names.
	Location *time.Location

	// Notices are about what was taken, though perhaps not as it was meant.
	Notices []string

	lines     map[string]int
	paths     map[string]string
	variables []variableUse
}

// Paths returns each file and folder that the file names, by a key such as tls.key_file or policy.paths.0.
func (c *Config) Paths() map[string]string { return c.paths }

// Limits bounds each message, before it is parsed, and all that are in flight together.
type Limits struct {
	RequestBytes  Size   `yaml:"request_bytes"`
	ResponseBytes Size   `yaml:"response_bytes"`
	Memory        Memory `yaml:"memory"` // zero leaves it to the machine
}

// Policy adds to the shipped policies and their settings.
type Policy struct {
	Paths    []string        `yaml:"paths,path"`
	Replace  []string        `yaml:"replace"` // the shipped files that one under Paths or in the bundle may stand in for
	Trial    []string        `yaml:"trial,path"`
	Bundle   *Bundle         `yaml:"bundle"` // nil for none
	Settings json.RawMessage `yaml:"settings"`
}

// Proxies returns the networks whose peers may name a client's address.
func (c *Config) Proxies() []netip.Prefix {
	prefixes := make([]netip.Prefix, len(c.TrustedProxies))
	for i, network := range c.TrustedProxies {
		prefixes[i] = network.Prefix
	}
	return prefixes
}

// complete fills in the defaults and checks what spans several keys.
func (c *Config) complete(at Position) {
	if c.DataDir == "" {
		c.DataDir = filepath.Join(at.dir, DefaultDataDir)
	}
	if c.Limits.RequestBytes == 0 {
		c.Limits.RequestBytes = 4 << 20
	}
	if c.Limits.ResponseBytes == 0 {
		c.Limits.ResponseBytes = 16 << 20
	}
	c.Connections.complete()
	c.Location = time.Local
	if c.Timezone != "" {
		var err error
		if c.Location, err = time.LoadLocation(c.Timezone); err != nil {
			at.Key("timezone").Fail("%q is not a time zone; write a name such as Europe/Berlin or UTC", c.Timezone)
		}
	}
	c.checkListen(at)
	c.checkPublicURL(at)
	c.completeSources(at)
	c.completeSites(at)
	c.checkPeople(at)
}

// Check implements [Section].
func (p *Policy) Check(at Position) {
	if len(p.Settings) > 0 && p.Settings[0] != '{' {
		at.Key("settings").Fail("expected keys with values, each on a line of its own as `key: value`")
	}
}
