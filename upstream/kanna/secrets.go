package kanna

import (
	"context"
	"errors"
	"fmt"
	"maps"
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
	current := append(stored.secrets(), provider.text("apiKey"))
	current = append(current, secretsInSetting("", provider.text("baseUrl"))...)
	slices.Sort(current)
	current = slices.DeleteFunc(slices.Compact(current), func(s string) bool { return s == "" })

	a.secrets.mu.Lock()
	defer a.secrets.mu.Unlock()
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

func (s settings) secrets() (found []string) {
	for _, entry := range s.ClaudeAuth.Tokens {
		found = append(found, entry.text("token"))
	}
	for _, server := range s.Servers {
		found = append(found, secretsInSetting("", server.text("url"))...)
		for _, values := range []object{server.object("env"), server.object("headers")} {
			for name := range values {
				found = append(found, secretsInSetting(name, values.text(name))...)
			}
		}
		var args []string
		_ = decode(server["args"], &args) // a remote server has none
		flag := ""
		for _, arg := range args {
			found = append(found, secretsInSetting(flag, arg)...)
			if flag = ""; strings.HasPrefix(arg, "-") && !strings.Contains(arg, "=") {
				flag = arg
			}
		}
		oauth := server.object("oauth")
		holders := []object{oauth.object("tokens"), oauth.object("flow"), oauth.object("preRegisteredClient")}
		clients := oauth.object("clientByIssuer")
		for issuer := range maps.Keys(clients) {
			holders = append(holders, clients.object(issuer))
		}
		for _, holder := range holders {
			for _, name := range oauthSecrets {
				found = append(found, holder.text(name))
			}
		}
	}
	return found
}

var (
	oauthSecrets = []string{"access_token", "refresh_token", "id_token", "client_secret", "clientSecret", "registration_access_token", "codeVerifier"}
	secretName   = regexp.MustCompile(`(?i)(key|token|secret|passw(or)?d|passphrase|pass|pwd|credentials?|auth|authorization|cookie|signature|sig|\bpat|_pat)$`)
	namedValue   = regexp.MustCompile(`(?s)^(-*[A-Za-z][\w.-]*)(?:=|: ?)([^=/].*)$`)
	// plainWord is one part of what people write as a setting, such as us-east-1, 1.2.3, Europe/Berlin or @scope/server-name.
	plainWord = regexp.MustCompile(`^(?:(?:[A-Z]?[a-z]{1,20}(?:[A-Z][a-z]{2,20}){0,3}|[A-Z]{1,5})[0-9]{0,2}|[0-9]{1,8})$`)
	word      = regexp.MustCompile(`[A-Za-z0-9]+`)
)

// secretsInSetting returns the secrets in a variable, header, argument or URL. A value counts as
// one unless it reads as an ordinary setting: masking "production" everywhere would spoil every transcript.
func secretsInSetting(name, value string) (found []string) {
	value = strings.TrimSpace(value)
	u, err := url.Parse(value)
	named := namedValue.FindStringSubmatch(value)
	switch {
	case err == nil && u.Host != "":
		password, given := u.User.Password()
		if found = []string{password}; !given {
			found = secretsInSetting("", u.User.Username())
		}
		for segment := range strings.SplitSeq(u.Path, "/") {
			found = append(found, secretsInSetting("", segment)...)
		}
		for name, values := range u.Query() {
			for _, v := range values {
				found = append(found, secretsInSetting(name, v)...)
			}
		}
		return found
	case strings.HasPrefix(value, "--") && named == nil, strings.HasPrefix(value, "${"), isPath(value), value == "true", value == "false":
		return nil
	case secretName.MatchString(name):
		return []string{value}
	case named != nil:
		return secretsInSetting(named[1], named[2])
	case slices.ContainsFunc(word.FindAllString(value, -1), func(w string) bool { return !plainWord.MatchString(w) }):
		return []string{value}
	}
	return nil
}

// isPath tells a path from base64 that starts with a slash by its first folder.
func isPath(value string) bool {
	first, rest, _ := strings.Cut(value, "/")
	folder, _, _ := strings.Cut(rest, "/")
	return first == "~" || first == "." || first == ".." || first == "" && plainWord.MatchString(folder)
}
