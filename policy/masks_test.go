package policy

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

// Rego cannot say which part of a match is the secret, so the default masks are tested here.
func defaultMasks(t *testing.T) (patterns, keys []*regexp.Regexp) {
	for _, mask := range decide(t, load(t, nil, ""), call("t", "")).Masks {
		if mask.Pattern != "" {
			patterns = append(patterns, regexp.MustCompile(mask.Pattern))
		} else if mask.Key != "" {
			keys = append(keys, regexp.MustCompile(mask.Key))
		}
	}
	return patterns, keys
}

// starred replaces each run of secret characters with one star.
func starred(patterns []*regexp.Regexp, text string) string {
	hidden := []byte(text)
	for _, pattern := range patterns {
		group := 2 * max(0, pattern.SubexpIndex("secret"))
		for _, match := range pattern.FindAllStringSubmatchIndex(text, -1) {
			clear(hidden[match[group]:match[group+1]])
		}
	}
	return regexp.MustCompile("\x00+").ReplaceAllString(string(hidden), "*")
}

func TestDefaultPatternsFindCredentials(t *testing.T) {
	patterns, _ := defaultMasks(t)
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
		wantEqual(t, starred(patterns, "use ("+secret+") here"), "use (*) here")
	}
	for text, want := range map[string]string{
		"aws_secret_access_key = " + random(40):                  "aws_secret_access_key = *",
		"-H 'Authorization: Bearer " + random(10) + "'":          "-H 'Authorization: Bearer *'",
		"send Bearer " + random(24):                              "send Bearer *",
		"https://a.example/?q=1&api_key=" + random(16) + "&b=2":  "https://a.example/?q=1&api_key=*&b=2",
		"https://a.example/?api_key=YOUR_KEY":                    "https://a.example/?api_key=YOUR_KEY",
		"Server=db;User Id=app;Password=hunter2;Pooling=true":    "Server=db;User Id=app;Password=*;Pooling=true",
		"Server=db;Password={password};":                         "Server=db;Password={password};",
		"Authorization: Basic dXNlcjpwYXNz":                      "Authorization: Basic *",
		"postgres://app:p@ss@db.example.com/x":                   "postgres://app:*@db.example.com/x",
		"redis://:hunter2@[::1]:6379":                            "redis://:*@[::1]:6379",
		"https://hooks.slack.com/services/T0/B0/" + random(24):   "https://hooks.slack.com/services/*",
		"PORT=80\r\nDB_PASSWORD=hunter2\r\nAPI_KEY=ab\r\nA=b":    "PORT=80\r\nDB_PASSWORD=*\r\nAPI_KEY=*\r\nA=b",
		`export GITHUB_TOKEN="a b" JWT_SECRET='c d' # for tests`: `export GITHUB_TOKEN="*" JWT_SECRET='*' # for tests`,
		"DB_PASSWORD=p(a[s,$s\nPORT=80":                          "DB_PASSWORD=*\nPORT=80",
		"docker run -e DB_PASSWORD=hunter2 image":                "docker run -e DB_PASSWORD=* image",
	} {
		wantEqual(t, starred(patterns, text), want)
	}
}

func TestDefaultPatternsLeaveOrdinaryTextAlone(t *testing.T) {
	patterns, _ := defaultMasks(t)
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
		wantEqual(t, starred(patterns, text), text)
	}
}

func TestDefaultKeys(t *testing.T) {
	_, keys := defaultMasks(t)
	for want, names := range map[bool]string{
		true: `password dbPassword DB_PASSWORD passphrase client_secret apiKey X-Api-Key OPENAI_API_KEY privateKey token
			access_token refreshToken id_token GITHUB_TOKEN SLACK_BOT_TOKEN Authorization Set-Cookie SecretAccessKey
			NOTION_TOKEN SMTP_PASS SUPABASE_SERVICE_ROLE_KEY`,
		false: `max_tokens nextPageToken progressToken continuation_token MAX_TOKENS BYPASS tokens token_type tokenizer key
			publicKey idempotencyKey secretary password_hint secret_name author valid_token`,
	} {
		for name := range strings.FieldsSeq(names) {
			if got := slices.ContainsFunc(keys, func(key *regexp.Regexp) bool { return key.MatchString(name) }); got != want {
				t.Errorf("%s: masked is %v", name, got)
			}
		}
	}
}
