package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
)

const oneUpstream = "upstreams:\n  app: {type: mcp, url: \"http://127.0.0.1:3000/mcp\"}\n"

// testApp stands for every type of upstream. Package apps tests the real ones.
type testApp struct {
	URL     string            `yaml:"url"`
	Headers map[string]string `yaml:"headers"`
	Command []string          `yaml:"command"`
	Env     map[string]string `yaml:"env"`
}

func (a *testApp) Check(at Position) {
	if !at.Key("command").Given() {
		ParseHTTPURL(a.URL, at.Key("url"))
	}
}

var testTypes = Types{"mcp": func() App { return new(testApp) }, "kanna": func() App { return new(testApp) }}

func load(text string, keys ...string) (*Config, error) {
	return parse([]byte(text), newSource("p.yaml", "/etc/postern", testTypes), keys)
}

func mustLoad(t *testing.T, text string) *Config {
	t.Helper()
	c, err := load(text)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func expect(t *testing.T, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s = %#v, want %#v", what, got, want)
	}
}

const everything = `# Every key.
listen: ":8443"
public_url: HTTPS://MCP.Example.com:443/mcp/
data_dir: state/
timezone: Europe/Berlin
trusted_proxies: [127.0.0.1, 10.1.2.3/8]
limits: {request_bytes: 64KiB, response_bytes: 1.5 mib, memory: 2GiB}
tls:
  acme: {email: ops@example.com, ca_file: ca.pem}
auth:
  password: ${PASSWORD}   # from the environment
  refresh_grace: 90s
policy:
  paths: [policy, /usr/share/policy]
  settings:
    note: |
      two
      lines
upstreams:
  files:
    type: MCP
    command: [./bin/files, --root, data]
    env: {KEY: "k-${PASSWORD}"}
    prefix: files_
  docs:
    type: mcp
    profile: wiki
    url: https://docs.example.com/mcp/
    headers: {X-Key: "${PASSWORD}"}
`

func TestEveryKey(t *testing.T) {
	t.Setenv("PASSWORD", "open sesame, please")
	c := mustLoad(t, everything)
	expect(t, "public URL", c.PublicURL, "https://mcp.example.com")
	expect(t, "hosts", c.Hosts(), []string{"mcp.example.com:443"})
	expect(t, "data_dir", c.DataDir, "/etc/postern/state")
	expect(t, "zone", c.Location.String(), "Europe/Berlin")
	expect(t, "proxies", c.Proxies()[0].String()+" "+c.Proxies()[1].String(), "127.0.0.1/32 10.0.0.0/8")
	expect(t, "limits", c.Limits, Limits{64 << 10, 3 << 19, 2 << 30})
	expect(t, "acme", *c.TLS.ACME, ACME{Email: "ops@example.com", CAFile: "/etc/postern/ca.pem", HTTPListen: ":80"})
	expect(t, "password", c.Auth.Password, "open sesame, please")
	expect(t, "grace", *c.Auth.RefreshGrace, 90*time.Second)
	expect(t, "paths", c.Policy.Paths, []string{"/etc/postern/policy", "/usr/share/policy"})
	expect(t, "settings", string(c.Policy.Settings), `{"note":"two\nlines\n"}`)
	expect(t, "names", c.Upstreams.Names(), []string{"docs", "files"})
	expect(t, "files", c.Upstreams["files"], Upstream{Type: "mcp", Profile: "mcp", Prefix: "files_", App: &testApp{
		Command: []string{"./bin/files", "--root", "data"},
		Env:     map[string]string{"KEY": "k-open sesame, please"},
	}})
}

func TestDefaults(t *testing.T) {
	c := mustLoad(t, oneUpstream+"auth:\npolicy:\n  # paths: [policy]\n")
	expect(t, "listen", c.Listen, "127.0.0.1:8780")
	expect(t, "public URL", c.PublicURL, "http://127.0.0.1:8780")
	expect(t, "data_dir", c.DataDir, "/etc/postern/postern-data")
	expect(t, "limits", c.Limits, Limits{4 << 20, 16 << 20, 0})

	c = mustLoad(t, oneUpstream+"public_url: https://bücher.example.com.\ntls:\n  acme:\n")
	expect(t, "listen with TLS", c.Listen, ":443")
	expect(t, "public URL", c.PublicURL, "https://xn--bcher-kva.example.com")
	expect(t, "IPv6", mustLoad(t, oneUpstream+`listen: "[::1]:80"`).PublicURL, "http://[::1]")
}

func TestADroppedPathIsNamed(t *testing.T) {
	expect(t, "for a bare host", mustLoad(t, oneUpstream+"public_url: https://example.com/").Notices, []string(nil))
	got := strings.Join(mustLoad(t, oneUpstream+"public_url: https://example.com/postern/").Notices, "\n")
	if !strings.HasPrefix(got, "p.yaml:3: public_url: the path /postern is dropped, and clients are sent to https://example.com/mcp;") {
		t.Errorf("got %q", got)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	t.Setenv("PASSWORD", "open sesame, please")
	want := mustLoad(t, everything)
	for name, text := range map[string]string{
		"BOM":              "\ufeff" + everything,
		"CRLF":             strings.ReplaceAll(everything, "\n", "\r\n"),
		"no final newline": strings.TrimSpace(everything),
		"document markers": "%YAML 1.2\n---\n" + everything + "...\n",
		"blank lines":      "\n\n" + strings.ReplaceAll(everything, "\nauth", "\n  \n\nauth") + "\n\n",
		"trailing spaces":  strings.ReplaceAll(everything, "90s\n", "90s \t \n"),
	} {
		got := mustLoad(t, text)
		got.lines, got.Notices = want.lines, want.Notices
		expect(t, name, got, want)
	}
}

func TestValuesKeepTheirText(t *testing.T) {
	t.Setenv("TRICKY", "a: [b] # ${NOT_AGAIN}")
	written := map[string]string{"${TRICKY}": "a: [b] # ${NOT_AGAIN}", "$${HOME}": "${HOME}", `"null"`: "null", `'it''s'`: "it's"}
	for _, same := range strings.Fields("0123 1e3 1.50 0x1F 1_000 +12 yes No TRUE .inf .NaN 12:30 2026-01-02 99999999999999999999999 pa$$word $HOME a#b") {
		written[same] = same
	}
	for text, want := range written {
		c := mustLoad(t, "upstreams:\n  a:\n    type: mcp\n    command: [x]\n    env:\n      V: "+text)
		expect(t, text, c.Upstreams["a"].App.(*testApp).Env["V"], want)
	}
}

func TestSettingsAreExact(t *testing.T) {
	t.Setenv("N", "50")
	c := mustLoad(t, oneUpstream+`
policy:
  settings:
    big: 9007199254740993123456789
    exact: [0.10, -3, 1e3]
    text: ["0123", "no", 24h, 1.2.3, "${N}"]
    count: ${N}
    callers: [token:ci]
    code: |
      a	b
    on: True
    42: {empty: [], nothing: null}
`)
	expect(t, "settings", string(c.Policy.Settings),
		`{"big":9007199254740993123456789,"exact":[0.10,-3,1e3],"text":["0123","no","24h","1.2.3","50"],"count":50,"callers":["token:ci"],"code":"a\tb\n","on":true,"42":{"empty":[],"nothing":null}}`)
	expect(t, "a setting's line", c.SettingMistake([]string{"exact", "1"}, "too low").Error(), "p.yaml:7: policy.settings.exact.1: too low")
	expect(t, "an absent setting's line", c.SettingMistake([]string{"42", "x"}, "missing").Error(), "p.yaml:14: policy.settings.42.x: missing")
}

func TestAnchorsAndMerges(t *testing.T) {
	c := mustLoad(t, `upstreams:
  a: &base {type: mcp, url: "http://127.0.0.1:1/mcp", prefix: a_}
  b:
    prefix: b_
    <<: *base
`)
	expect(t, "b", c.Upstreams["b"], Upstream{Type: "mcp", Profile: "mcp", Prefix: "b_", App: c.Upstreams["a"].App})
}

func TestSomeKeysNeedNoSecrets(t *testing.T) {
	c, err := load("data_dir: /var/lib/postern\nauth: {password: \"${UNSET_HERE}\"}\n", "data_dir")
	if err != nil || c.DataDir != "/var/lib/postern" {
		t.Errorf("got %+v, %v", c, err)
	}
	if _, err := load("datadir: /var/lib/postern\n", "data_dir"); err == nil {
		t.Error("a misspelt data_dir gave the default")
	}
}

func TestPathsStartAtTheFile(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "postern.yaml")
	if err := os.WriteFile(file, []byte(oneUpstream+"data_dir: here\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	c, err := Load(file, testTypes)
	if err != nil || c.DataDir != filepath.Join(dir, "here") {
		t.Errorf("got %+v, %v", c, err)
	}
}

func TestFlags(t *testing.T) {
	const app = "http://127.0.0.1:3000/mcp"
	c, err := Flags{Upstream: app, Domain: "https://MCP.example.com/", Listen: ":8443", Password: "literal ${dollar} $${text}"}.Config(testTypes)
	if err != nil {
		t.Fatal(err)
	}
	expect(t, "public URL", c.PublicURL, "https://mcp.example.com:8443")
	expect(t, "password", c.Auth.Password, "literal ${dollar} $${text}")
	expect(t, "upstreams", c.Upstreams, mustLoad(t, oneUpstream).Upstreams)

	for want, flags := range map[string]Flags{
		"--upstream: expected a URL":             {Upstream: "localhost:3000"},
		"--listen: plain HTTP on 0.0.0.0:80":     {Upstream: app, Listen: "0.0.0.0:80"},
		"--domain: Let's Encrypt needs a public": {Upstream: app, Domain: "localhost"},
		"--domain: this is missing":              {Upstream: app, ACME: ACME{Email: "ops@example.com"}},
		"--trusted-proxy: expected an address":   {Upstream: app, TrustedProxies: []string{"nginx"}},
	} {
		if _, err := flags.Config(testTypes); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
