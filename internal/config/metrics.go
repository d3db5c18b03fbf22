package config

import "net"

const defaultMetricsListen = "127.0.0.1:9780"

// Metrics turns on the listener that Prometheus scrapes.
type Metrics struct {
	Listen string `yaml:"listen"`
}

// Check implements [Section].
func (m *Metrics) Check(at Position) {
	if m.Listen == "" {
		m.Listen = defaultMetricsListen
	}
	if host, _, _ := net.SplitHostPort(m.Listen); checkListenAddress(m.Listen, at.Key("listen")) && !IsLoopback(host) {
		at.Key("listen").Fail("metrics need no sign-in, so they are served on loopback only; write an address such as %s", defaultMetricsListen)
	}
}
