package apps

// WebURL implements [config.WebApp].
func (k *Kanna) WebURL() string { return k.URL }

// WebURL implements [config.WebApp]. A child process has none.
func (h *HTTP) WebURL() string {
	if h.socket != "" {
		return "unix:" + h.socket
	}
	return h.URL
}
