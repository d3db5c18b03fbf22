package config

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Tracing names the collector that takes traces, by OTLP over HTTP.
type Tracing struct {
	Endpoint string            `yaml:"endpoint"` // with its path
	Headers  map[string]string `yaml:"headers"`
	CAFile   string            `yaml:"ca_file,path"`
	Sample   *Share            `yaml:"sample"` // of the traces that begin here
}

// Share is a number from 0 to 1.
type Share float64

// UnmarshalText reads a share such as 0.05.
func (s *Share) UnmarshalText(text []byte) error {
	n, err := strconv.ParseFloat(string(text), 64)
	if within := 0 <= n && n <= 1; err != nil || !within {
		return errors.New("expected a number from 0 to 1, such as 0.05 for one call in twenty")
	}
	*s = Share(n)
	return nil
}

// Check implements [Section].
func (t *Tracing) Check(at Position) {
	if t.Sample == nil {
		t.Sample = new(Share(1))
	}
	if u, ok := ParseHTTPURL(t.Endpoint, at.Key("endpoint")); ok {
		if u.RawQuery != "" {
			at.Key("endpoint").Fail("a query would not be sent; put a key in headers")
		}
		if u.Path = strings.TrimRight(u.Path, "/"); u.Path == "" {
			u.Path = "/v1/traces"
		}
		t.Endpoint = u.String()
	}
	for _, name := range slices.Sorted(maps.Keys(t.Headers)) {
		CheckHeader(name, t.Headers[name], at.Key("headers").Key(name))
	}
}
