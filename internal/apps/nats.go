package apps

import (
	"fmt"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/upstream"
	"github.com/postern-mcp/postern/upstream/nats"
	"github.com/postern-mcp/postern/upstream/nats/subject"
)

func init() { register("nats", func() App { return new(NATS) }) }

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

	PayloadBytes config.Size `yaml:"payload_bytes"` // kept of one message; zero leaves it to the adapter
	CaptureBytes config.Size `yaml:"capture_bytes"` // kept of one capture; zero leaves it to the adapter

	roots []byte // what ca_file holds, so that a reload sees a change to it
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

// Values implements [App].
func (n *NATS) Values() []Value {
	values := []Value{secret("password", n.Password), secret("token", n.Token)}
	for i, login := range n.Logins {
		values = append(values, secret(fmt.Sprintf("logins.%d.password", i), login.Password), secret(fmt.Sprintf("logins.%d.token", i), login.Token))
	}
	return values
}

// Check implements [config.Section].
func (n *NATS) Check(at config.Position) {
	n.checkURL(at)
	n.roots, _ = os.ReadFile(n.CAFile) // New reports a failure
	if len(n.Subjects) == 0 {
		at.Key("subjects").Fail(`this is missing; list the subjects that callers may capture, such as ["orders.>"]`)
	}
	checkSubjects(n.Subjects, at.Key("subjects"))
	checkSubjects(n.DenySubjects, at.Key("deny_subjects"))
	n.AllLogins()[len(n.Logins)].checkCredentials(at)
}

func (n *NATS) checkURL(at config.Position) {
	u, err := url.Parse(n.URL)
	switch at := at.Key("url"); {
	case n.URL == "":
		at.Fail("this is missing; give the NATS server's address, such as nats://127.0.0.1:4222")
	case err != nil || !slices.Contains([]string{"nats", "tls", "ws", "wss"}, u.Scheme) || u.Hostname() == "" ||
		u.Port() != "" && !config.IsPort(u.Port()) || strings.Contains(n.URL, ","):
		at.Fail("expected one URL that starts with nats://, tls://, ws:// or wss://, such as nats://127.0.0.1:4222")
	case u.User != nil:
		at.Fail("credentials in a URL end up in logs; move them to user and password, or to token")
	case u.Scheme == "ws" && n.CAFile != "":
		at.Fail("ws:// is not encrypted, but there is a ca_file; start this with wss://")
	default:
		n.URL = u.String() // with the scheme in lower case
	}
}

func checkSubjects(subjects []string, at config.Position) {
	for i, text := range subjects {
		if err := subject.Check(text); err != nil {
			at.Index(i).Fail("%v", err)
		}
	}
}

var natsCaller = regexp.MustCompile(`^(\*|password|(token|client|oidc|group):.+|email:\S*[@*]\S*)$`)

// Check implements [config.Section].
func (l *NATSLogin) Check(at config.Position) {
	if len(l.Callers) == 0 {
		at.Key("callers").Fail("this is missing; list who uses this login, such as [token:ops]")
	}
	for i, caller := range l.Callers {
		if !natsCaller.MatchString(caller) {
			at.Key("callers").Index(i).Fail("expected password, token:NAME, client:ID, oidc:ISSUER#SUB, group:NAME or email:ADDRESS, where * stands for any text")
		}
	}
	l.checkCredentials(at)
}

func (l *NATSLogin) checkCredentials(at config.Position) {
	given := func(key string) bool { return at.Key(key).Given() }
	switch {
	case given("user") && l.Password == "":
		at.Key("password").Fail("the user has no password; give it as ${VARIABLE}")
	case given("password") && l.User == "":
		at.Key("user").Fail("the password has no user; give one, or use token")
	case given("token") && l.Token == "":
		at.Key("token").Fail("the token is empty; give one, or remove the key")
	case l.User != "" && (l.Token != "" || l.CredsFile != ""), l.Token != "" && l.CredsFile != "":
		at.Fail("there is more than one way to sign in; keep user and password, or token, or creds_file")
	}
}

// New implements [App].
func (n *NATS) New(env Env) (upstream.Upstream, error) {
	roots, err := config.ReadRoots(n.CAFile)
	if err != nil {
		return nil, fmt.Errorf("ca_file: %w", err)
	}
	options := nats.Options{
		Name: env.Name, URL: n.URL, RootCAs: roots, Subjects: n.Subjects, DenySubjects: n.DenySubjects, Mask: env.Mask,
		PayloadBytes: int(n.PayloadBytes), CaptureBytes: int(n.CaptureBytes), MessageBytes: env.MessageBytes, Version: env.Version, Log: env.Log,
	}
	for _, login := range n.AllLogins() {
		options.Logins = append(options.Logins, nats.Login(login))
	}
	return nats.New(options)
}
