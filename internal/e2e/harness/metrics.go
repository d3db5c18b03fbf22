package harness

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"
)

// Metrics is a scrape, by series as written: `postern_calls_total{method="ping",outcome="ok",upstream="app"}`.
type Metrics map[string]float64

var scraper = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: Patience}

// Scrape reads the metrics that are served at an address.
func Scrape(t testing.TB, addr string) Metrics {
	t.Helper()
	response, err := scraper.Get("http://" + addr + "/metrics")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatalf("scraping: %s, %v: %s", response.Status, err, text)
	}
	metrics := Metrics{}
	for line := range strings.Lines(string(text)) {
		if at := strings.LastIndexByte(line, ' '); at > 0 && line[0] != '#' {
			if metrics[line[:at]], err = strconv.ParseFloat(strings.TrimSpace(line[at:]), 64); err != nil {
				t.Fatalf("scraping %q: %v", line, err)
			}
		}
	}
	return metrics
}

// WaitMetric waits until a series is there, with a value from least to most.
func WaitMetric(t testing.TB, addr, series string, least, most float64) {
	t.Helper()
	for deadline := time.Now().Add(Patience); ; time.Sleep(100 * time.Millisecond) {
		value, found := Scrape(t, addr)[series]
		if found && least <= value && value <= most {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("%s is %v (served: %v), want %v to %v", series, value, found, least, most)
		}
	}
}
