package config

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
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

func (t *Tracing) check(at place) {
	if t.Sample == nil {
		t.Sample = new(Share(1))
	}
	if u, ok := parseHTTPURL(t.Endpoint, at.key("endpoint")); ok {
		if u.RawQuery != "" {
			at.key("endpoint").fail("a query would not be sent; put a key in headers")
		}
		if u.Path = strings.TrimRight(u.Path, "/"); u.Path == "" {
			u.Path = "/v1/traces"
		}
		t.Endpoint = u.String()
	}
	for _, name := range slices.Sorted(maps.Keys(t.Headers)) {
		at := at.key("headers").key(name)
		checkHeaderName(name, at)
		if !httpguts.ValidHeaderFieldValue(t.Headers[name]) {
			at.fail("the value has a line break or control character in it; take that out")
		}
	}
}
