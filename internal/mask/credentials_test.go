package mask

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
)

// starred masks a text with the shipped masks, and writes a star for each placeholder.
func starred(t *testing.T) func(text, want string) {
	m := compile(t, shippedMasks(t))
	return func(text, want string) {
		t.Helper()
		if got := strings.ReplaceAll(m.Text(text), Placeholder, "*"); got != want {
			t.Errorf("\n  in %q\n got %q\nwant %q", text, got, want)
		}
	}
}

func TestCredentialsInText(t *testing.T) {
	becomes := starred(t)
	random := func(n int) string { return strings.Repeat("aB3x", n)[:n] }
	pem := "-----BEGIN RSA PRIVATE KEY-----"
	for _, secret := range []string{
		"AKIA" + strings.ToUpper(random(16)), "ghp_" + random(36), "github_pat_" + random(60), "glpat-" + random(20),
		"sk-" + random(48), "sk-proj-" + random(40) + "_-a", "sk-ant-api03-" + random(80), "xoxb-1234-" + random(24),
		"sk_live_" + random(24), "whsec_" + random(32), "AIza" + random(35), "ya29." + random(60), "npm_" + random(36),
		"hf_" + strings.Repeat("aB", 17), "pypi-AgE" + random(60), "SG." + random(22) + "." + random(43),
		"pst_" + random(43), "prt_" + random(42) + "-", "pcs_" + random(43), "pac_" + random(43),
		"eyJ" + random(20) + ".eyJ" + random(20) + "." + random(43),
		pem + "\r\n" + random(64) + "\r\nab==\r\n-----END RSA PRIVATE KEY-----",
		pem + `\n` + random(64) + `\n-----END RSA PRIVATE KEY-----`,
		pem + "\nProc-Type: 4,ENCRYPTED\n\n" + random(64) + "\n-----END RSA PRIVATE KEY-----",
		pem + "\n" + random(64) + "\n" + random(30),
	} {
		becomes("use ("+secret+") here", "use (*) here")
	}
	for text, want := range map[string]string{
		"aws_secret_access_key = " + random(40):                           "aws_secret_access_key = *",
		"-H 'Authorization: Bearer " + random(10) + "'":                   "-H 'Authorization: Bearer *'",
		"send Bearer " + random(24):                                       "send Bearer *",
		"https://a.example/?q=1&api_key=" + random(16) + "&b=2":           "https://a.example/?q=1&api_key=*&b=2",
		"https://a.example/?api_key=YOUR_KEY":                             "https://a.example/?api_key=YOUR_KEY",
		"Server=db;User Id=app;Password=hunter2;Pooling=true":             "Server=db;User Id=app;Password=*;Pooling=true",
		"Server=db;Password={password};":                                  "Server=db;Password={password};",
		"Authorization: Basic dXNlcjpwYXNz":                               "Authorization: Basic *",
		"postgres://app:p@ss@db.example.com/x":                            "postgres://app:*@db.example.com/x",
		"redis://:hunter2@[::1]:6379":                                     "redis://:*@[::1]:6379",
		"https://hooks.slack.com/services/T0/B0/" + random(24):            "https://hooks.slack.com/services/*",
		"PORT=80\r\nDB_PASSWORD=hunter2\r\nAPI_KEY=ab\r\nA=b":             "PORT=80\r\nDB_PASSWORD=*\r\nAPI_KEY=*\r\nA=b",
		`export GITHUB_TOKEN="b c" JWT_SECRET='keyboard cat' # for tests`: `export GITHUB_TOKEN="*" JWT_SECRET='*' # for tests`,
		"DB_PASSWORD=p(a[s,$s\nPORT=80":                                   "DB_PASSWORD=*\nPORT=80",
		"docker run -e DB_PASSWORD=hunter2 image":                         "docker run -e DB_PASSWORD=* image",
	} {
		becomes(text, want)
	}
}

func TestOrdinaryText(t *testing.T) {
	becomes := starred(t)
	for _, text := range []string{
		`password = input("Password: ")`, `API_KEY = os.environ["API_KEY"]`, `TOKEN=os.getenv("TOKEN")`, `SECRET=env["SECRET"]`,
		"MAX_TOKENS=4096", "max_tokens=100", "PASSWORD=\nPORT=80", `PASSWORD=""`, "TOKEN=$TOKEN", `TOKEN="${TOKEN}"`,
		"API_KEY=<your key>", "if TOKEN==other:", "connect(PASSWORD=password, USER=user)",
		"the task-list-of-everything-that-is-left-to-do and a risk-assessment-for-the-coming-quarter",
		"Bearer tokens are sent in a header.", "Authorization: Bearer ${TOKEN}",
		"https://example.com:8443/a@b", "git@github.com:org/repo.git", "http://localhost:3000?to=a@b.example",
		"postgres://app:${PASSWORD}@db/x", "npm_config_registry", "ASIAN markets", "hf_hub_download(repo)",
		`if line == "-----BEGIN PRIVATE KEY-----" { parse(line) } else if line == "-----END PRIVATE KEY-----" {}`,
		"-----BEGIN CERTIFICATE-----\nMIIBszCCAVmgAwIBAgIUQ\n-----END CERTIFICATE-----",
		"commit 3f786850e387550fdab836ed7e6dc881de23001b, id 550e8400-e29b-41d4-a716-446655440000",
	} {
		becomes(text, text)
	}
}

func TestSingleLines(t *testing.T) {
	m, random := compile(t, shippedMasks(t)), rand.New(rand.NewPCG(5, 6))
	lines, err := os.ReadFile("testdata/lines.txt")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(lines)) {
		key := madeUp(random, "key")
		text := strings.NewReplacer("«key»", key, "⏎", "\n", "\n", "").Replace(line[2:])
		masked := m.Text(text)
		if line[0] == 'k' && masked != text || line[0] == 'm' && (masked == text || shows(masked, key) || shows(masked, "hunter2")) {
			t.Errorf("%c: %q became %q", line[0], text, masked)
		}
	}
}

func TestEveryPartOfAPrivateKey(t *testing.T) {
	m := compile(t, shippedMasks(t))
	der := make([]byte, 1217)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(der) // never fails
	lines := strings.Split(strings.TrimSpace(string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))), "\n")
	for _, form := range []string{"%[2]s\n", "%[2]s\r\n", "%6d\t%s\n", "keys/id.pem-%d-%s\n", "+%[2]s\n", "    %[2]s\n", "%d: %s\n"} {
		for first := range lines {
			for last := first + 2; last < len(lines); last++ {
				var part strings.Builder
				for i := first; i <= last; i++ {
					fmt.Fprintf(&part, form, i+1, lines[i])
				}
				masked := m.Text(part.String())
				for _, line := range lines[first : last+1] {
					if len(line) == pemWidth && shows(masked, line) {
						t.Fatalf("lines %d to %d became\n%s", first, last, masked)
					}
				}
			}
		}
	}
}

func TestTextInBase64(t *testing.T) {
	m := compile(t, shippedMasks(t))
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(expand(text))) }
	const file, masked = "PORT=8080\nDB_PASSWORD=hunter2\n", "PORT=8080\nDB_PASSWORD=█\n"
	for _, template := range []string{
		`{"content":[{"type":"resource","resource":{"blob":"%[1]s"}}],"structuredContent":{"blob":"%[1]s"}}`,
		textResult(`{"encoding":"base64","content":"%s\n"}`),
		textResult("data:text/plain;base64,%s"),
	} {
		in := fmt.Sprintf(template, encode(file))
		got, err := m.Result("tools/call", []byte(in))
		check(t, in, got, err, fmt.Sprintf(template, encode(masked)))
	}
	for _, in := range []string{
		`{"content":[{"type":"image","data":"` + encode(file+"\x00\x01") + `"}]}`,
		`{"structuredContent":{"nextPageToken":"` + encode(`{"token":"abc123def"}`) + `"}}`,
	} {
		got, err := m.Result("tools/call", []byte(in))
		check(t, in, got, err, "")
	}
}

func TestNamesOfKeys(t *testing.T) {
	m := compile(t, shippedMasks(t))
	for want, names := range map[bool]string{
		true: `password dbPassword DB_PASSWORD passphrase client_secret apiKey X-Api-Key OPENAI_API_KEY privateKey token
			access_token refreshToken id_token GITHUB_TOKEN SLACK_BOT_TOKEN Authorization Set-Cookie SecretAccessKey
			NOTION_TOKEN SMTP_PASS SUPABASE_SERVICE_ROLE_KEY`,
		false: `max_tokens nextPageToken progressToken continuation_token MAX_TOKENS BYPASS tokens token_type tokenizer key
			publicKey idempotencyKey secretary password_hint secret_name author valid_tokens`,
	} {
		for name := range strings.FieldsSeq(names) {
			in := `{"` + name + `":"hunter2"}`
			if got := m.Text(in); (got != in) != want {
				t.Errorf("%s became %s", in, got)
			}
		}
	}
}
