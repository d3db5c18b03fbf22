package apps

// WebURL implements [config.WebApp].
func (k *Kanna) WebURL() string { return k.URL }

// WebURL implements [config.WebApp]. A child process has none.
func (m *MCP) WebURL() string { return m.URL }
