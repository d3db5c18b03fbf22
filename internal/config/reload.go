package config

import (
	"errors"
	"reflect"
)

// CanReplace reports the keys that differ from a running server's, and that only a restart can change.
func (c *Config) CanReplace(running *Config) (err error) {
	fixed := func(same bool, key ...string) {
		if !same {
			err = errors.Join(err, c.Mistake("a running server cannot change this; restart Postern, or undo the change", key...))
		}
	}
	fixed(c.Listen == running.Listen, "listen")
	// Where it is not given, it only follows listen.
	fixed(c.PublicURL == running.PublicURL || c.lines["public_url"] == 0 && err != nil, "public_url")
	fixed(c.DataDir == running.DataDir, "data_dir")
	fixed(c.Store == running.Store, "store")
	fixed(reflect.DeepEqual(c.TLS, running.TLS), "tls")
	fixed(c.Limits == running.Limits, "limits")
	fixed(c.Connections == running.Connections, "connections")
	fixed(reflect.DeepEqual(c.Metrics, running.Metrics), "metrics")
	fixed(reflect.DeepEqual(c.Tracing, running.Tracing), "tracing")
	fixed(reflect.DeepEqual(c.Policy.Bundle, running.Policy.Bundle), "policy", "bundle")
	return err
}
