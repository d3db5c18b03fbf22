package kanna

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// maxRetiredSecrets bounds those that have left the settings. They stay masked, since transcripts keep them.
	maxRetiredSecrets = 500
	// watchInterval is for the provider's key, whose change Kanna does not announce.
	watchInterval = 5 * time.Second
)

// knownSecrets is what has been seen in the settings, the latest last.
type knownSecrets struct {
	mu     sync.Mutex
	values []string
	judged map[setting][]string // so that policy is asked only about what is new
}

// learnSecrets reads the settings, and has their secrets masked from now on.
func (a *adapter) learnSecrets(ctx context.Context) error {
	if a.options.Learn == nil {
		return nil
	}
	var stored settings
	var provider object
	err := a.client.query(ctx, commandReadSettings, &stored)
	if err == nil {
		err = a.client.query(ctx, commandReadProvider, &provider)
		if _, unreadable := errors.AsType[refusal](err); unreadable { // by Kanna's user, and so by its agents
			err = nil
		}
	}
	if err != nil {
		return fmt.Errorf("cannot read Kanna's settings, to learn which values to mask: %w", err)
	}
	current, doubtful := stored.sensitive()
	current, doubtful = append(current, provider.text("apiKey")), append(doubtful, split("", provider.text("baseUrl"))...)

	a.secrets.mu.Lock()
	defer a.secrets.mu.Unlock()
	judged := map[setting][]string{}
	for _, s := range doubtful {
		found, known := a.secrets.judged[s]
		if !known && s.value != "" {
			found = a.options.SecretsIn(s.name, s.value)
		}
		current, judged[s] = append(current, found...), found
	}
	a.secrets.judged = judged
	// A value that is too long to mask would make every upstream's answers be withheld.
	current = slices.DeleteFunc(current, func(s string) bool { return len(s) > maxSecretBytes })
	slices.Sort(current)
	current = slices.Compact(current)
	retired := slices.DeleteFunc(slices.Clone(a.secrets.values), func(s string) bool {
		_, found := slices.BinarySearch(current, s)
		return found
	})
	if all := slices.Concat(retired[max(len(retired)-maxRetiredSecrets, 0):], current); !slices.Equal(all, a.secrets.values) {
		a.secrets.values = all
		a.options.Learn(all)
	}
	return nil
}

// watchSecrets keeps up between calls, for the results of other upstreams and the audit log. It ends with the client.
func (a *adapter) watchSecrets() {
	ctx := a.client.ctx
	for a.options.Learn != nil && ctx.Err() == nil {
		// Failures are in the log already, and the next call reports them.
		if changes, _, err := a.client.subscribe(ctx, "app-settings", object{}); err == nil {
			for changes.socket.alive() && a.learnSecrets(ctx) == nil {
				select {
				case <-changes.replies:
				case <-changes.socket.lost:
				case <-time.After(watchInterval):
				}
			}
			changes.end()
		}
		_ = sleep(ctx, watchInterval)
	}
}

// setting is a value that may be a secret, under the name that it has in a header, variable, argument or URL.
type setting struct{ name, value string }

// sensitive returns the values that are secrets for certain, and those that have to be judged.
func (s settings) sensitive() (secrets []string, doubtful []setting) {
	for _, entry := range s.ClaudeAuth.Tokens {
		secrets = append(secrets, entry.text("token"))
	}
	for _, server := range s.Servers {
		doubtful = append(doubtful, split("", server.text("url"))...)
		for _, values := range []object{server.object("env"), server.object("headers")} {
			for name := range values {
				doubtful = append(doubtful, split(name, values.text(name))...)
			}
		}
		var args []string
		_ = decode(server["args"], &args) // a remote server has none
		flag := ""
		for _, arg := range args {
			if strings.HasPrefix(arg, "-") && !strings.Contains(arg, "=") {
				flag = arg
			} else {
				doubtful, flag = append(doubtful, split(flag, arg)...), ""
			}
		}
		oauth := server.object("oauth")
		holders := []object{oauth.object("tokens"), oauth.object("flow"), oauth.object("preRegisteredClient")}
		clients := oauth.object("clientByIssuer")
		for issuer := range clients {
			holders = append(holders, clients.object(issuer))
		}
		for _, holder := range holders {
			for _, name := range oauthSecrets {
				secrets = append(secrets, holder.text(name))
			}
		}
	}
	return secrets, doubtful
}

var (
	oauthSecrets = []string{"access_token", "refresh_token", "id_token", "client_secret", "clientSecret", "registration_access_token", "codeVerifier"}
	namedValue   = regexp.MustCompile(`(?s)^(-+[\w.-]+=|[A-Z][A-Z_]+=|[\w-]+: )([^=].*)$`) // --key=x, KEY=x or Header: x
)

// split takes a URL or an assignment apart, since a transcript may show a key without what is around it.
func split(name, value string) []setting {
	if named := namedValue.FindStringSubmatch(value); named != nil {
		return split(name+" "+named[1], named[2])
	}
	u, err := url.Parse(value)
	if err != nil || u.Host == "" {
		return []setting{{name, value}}
	}
	password, _ := u.User.Password()
	parts := []setting{{"", u.User.Username()}}
	if password != u.User.Username() { // as in postgres://postgres:postgres@db
		parts = append(parts, setting{"password", password})
	}
	for segment := range strings.SplitSeq(u.Path, "/") {
		parts = append(parts, setting{"", segment})
	}
	for name, values := range u.Query() {
		for _, value := range values {
			parts = append(parts, setting{name, value})
		}
	}
	return parts
}
