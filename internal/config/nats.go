package config

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/postern-mcp/postern/upstream/nats/subject"
)

// NATS is a bus whose messages callers may capture.
type NATS struct {
	URL    string `yaml:"url"`
	CAFile string `yaml:"ca_file,path"`

	Subjects     []string `yaml:"subjects"`
	DenySubjects []string `yaml:"deny_subjects"`

	// These serve every caller whom none of Logins names.
	User      string `yaml:"user"`
	Password  string `yaml:"password"`
	Token     string `yaml:"token"`
	CredsFile string `yaml:"creds_file,path"`

	Logins []NATSLogin `yaml:"logins"`

	PayloadBytes Size `yaml:"payload_bytes"` // kept of one message; zero leaves it to the adapter
	CaptureBytes Size `yaml:"capture_bytes"` // kept of one capture; likewise
}

// NATSLogin is how Postern signs in to the bus on behalf of some callers.
type NATSLogin struct {
	Callers   []string `yaml:"callers"`
	User      string   `yaml:"user"`
	Password  string   `yaml:"password"`
	Token     string   `yaml:"token"`
	CredsFile string   `yaml:"creds_file,path"`
}

// AllLogins is Logins, and then the login for everyone else.
func (n *NATS) AllLogins() []NATSLogin {
	rest := NATSLogin{Callers: []string{"*"}, User: n.User, Password: n.Password, Token: n.Token, CredsFile: n.CredsFile}
	return append(slices.Clone(n.Logins), rest)
}

// Secrets lists every password and token.
func (n *NATS) Secrets() []string {
	var secrets []string
	for _, login := range n.AllLogins() {
		secrets = append(secrets, login.Password, login.Token)
	}
	return slices.DeleteFunc(secrets, func(secret string) bool { return secret == "" })
}

func (n *NATS) check(at place) {
	n.checkURL(at)
	if len(n.Subjects) == 0 {
		at.key("subjects").fail(`this is missing; list the subjects that callers may capture, such as ["orders.>"]`)
	}
	checkSubjects(n.Subjects, at.key("subjects"))
	checkSubjects(n.DenySubjects, at.key("deny_subjects"))
	n.AllLogins()[len(n.Logins)].checkCredentials(at)
}

func (n *NATS) checkURL(at place) {
	u, err := url.Parse(n.URL)
	switch at := at.key("url"); {
	case n.URL == "":
		at.fail("this is missing; give the NATS server's address, such as nats://127.0.0.1:4222")
	case err != nil || !slices.Contains([]string{"nats", "tls", "ws", "wss"}, u.Scheme) || u.Hostname() == "" ||
		u.Port() != "" && !isPort(u.Port()) || strings.Contains(n.URL, ","):
		at.fail("expected one URL that starts with nats://, tls://, ws:// or wss://, such as nats://127.0.0.1:4222")
	case u.User != nil:
		at.fail("credentials in a URL end up in logs; move them to user and password, or to token")
	case u.Scheme == "ws" && n.CAFile != "":
		at.fail("ws:// is not encrypted, but there is a ca_file; start this with wss://")
	default:
		n.URL = u.String() // with the scheme in lower case
	}
}

func checkSubjects(subjects []string, at place) {
	for i, text := range subjects {
		if err := subject.Check(text); err != nil {
			at.index(i).fail("%v", err)
		}
	}
}

var natsCaller = regexp.MustCompile(`^(\*|password|(token|client|oidc):.+)$`)

func (l *NATSLogin) check(at place) {
	if len(l.Callers) == 0 {
		at.key("callers").fail("this is missing; list who uses this login, such as [token:ops]")
	}
	for i, caller := range l.Callers {
		if !natsCaller.MatchString(caller) {
			at.key("callers").index(i).fail("expected password, token:NAME, client:ID or oidc:ISSUER#SUB, where * stands for any text")
		}
	}
	l.checkCredentials(at)
}

func (l *NATSLogin) checkCredentials(at place) {
	given := func(key string) bool { return at.lines[at.key(key).path] > 0 }
	switch {
	case given("user") && l.Password == "":
		at.key("password").fail("the user has no password; give it as ${VARIABLE}")
	case given("password") && l.User == "":
		at.key("user").fail("the password has no user; give one, or use token")
	case given("token") && l.Token == "":
		at.key("token").fail("the token is empty; give one, or remove the key")
	case l.User != "" && (l.Token != "" || l.CredsFile != ""), l.Token != "" && l.CredsFile != "":
		at.fail("there is more than one way to sign in; keep user and password, or token, or creds_file")
	}
}
