package config

import (
	"cmp"
	"net/url"
	"strings"
	"unicode"
)

// Notify names the webhook that is told of holds and inbox messages.
type Notify struct {
	Webhook string `yaml:"webhook"`
	Format  string `yaml:"format"`
	Secret  string `yaml:"secret"`
}

// Check never quotes the address: for Slack and ntfy it is the secret.
func (n *Notify) Check(at Position) {
	if *n == (Notify{}) {
		return
	}
	address, err := url.Parse(n.Webhook)
	if err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Hostname() == "" {
		at.Key("webhook").Fail("expected an http or https URL, such as https://hooks.example.com/postern")
		return
	}
	switch n.Format = cmp.Or(strings.ToLower(n.Format), "json"); {
	case n.Format != "json" && n.Format != "ntfy" && n.Format != "slack":
		at.Key("format").Fail("expected json, ntfy or slack")
	case n.Format == "ntfy" && strings.Trim(address.Path, "/") == "":
		at.Key("webhook").Fail("for ntfy the URL ends in the topic, such as https://ntfy.sh/your-topic")
	case n.Format == "slack" && n.Secret != "":
		at.Key("secret").Fail("Slack takes no secret besides the URL; remove this key")
	case strings.ContainsFunc(n.Secret, unicode.IsControl):
		at.Key("secret").Fail("it has a line break or another control character; remove that")
	}
}
