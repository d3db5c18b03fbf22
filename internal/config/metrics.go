package config

import "net"

const defaultMetricsListen = "127.0.0.1:9780"

// Metrics turns on the listener that Prometheus scrapes.
type Metrics struct {
	Listen string `yaml:"listen"`
}

func (m *Metrics) check(at place) {
	if m.Listen == "" {
		m.Listen = defaultMetricsListen
	}
	if host, _, _ := net.SplitHostPort(m.Listen); checkListenAddress(m.Listen, at.key("listen")) && !isLoopback(host) {
		at.key("listen").fail("metrics need no sign-in, so they are served on loopback only; write an address such as %s", defaultMetricsListen)
	}
}
