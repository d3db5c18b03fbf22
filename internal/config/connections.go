package config

import "cmp"

const (
	// Each may have a connection to an upstream too, and both fit the systemd unit's 65,536 open files.
	defaultMaxConnections = 30_000
	defaultStrangers      = 2048
	fewestConnections     = 16
)

// Connections bounds the connections that are open at once.
type Connections struct {
	Max       int `yaml:"max"`
	Strangers int `yaml:"strangers"` // those on which nobody has signed in yet
}

// Check implements [Section].
func (c *Connections) Check(at Position) {
	for key, n := range map[string]int{"max": c.Max, "strangers": c.Strangers} {
		if at := at.Key(key); at.Given() && n < fewestConnections {
			at.Fail("expected %d or more; a client may open several connections at once", fewestConnections)
		}
	}
}

func (c *Connections) complete() {
	c.Max, c.Strangers = cmp.Or(c.Max, defaultMaxConnections), cmp.Or(c.Strangers, defaultStrangers)
}
