package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func writeFiles(t *testing.T, config, secrets string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range map[string]string{DefaultFile: config, SecretsFile: secrets} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Join(dir, DefaultFile)
}

func TestTheSecretsFileIsReadAsSystemdReadsIt(t *testing.T) {
	for text, want := range map[string]string{
		"V=plain":                             "plain",
		"\ufeff# note\r\n\r\n V = a b \r\n":   "a b",
		"; note\nV=first\nexport V=second\n":  "second",
		"V=a#b $HOME it's\n":                  "a#b $HOME it's",
		"V='two\nlines \\n \"'\nOTHER=\n":     "two\nlines \\n \"",
		`V="a \"b\" \$c \\ \n"`:               `a "b" $c \ \n`,
		"V=con\\\ntinued\\ too":               "continued too",
		"\xff\xfeV\x00=\x00x\x00\r\x00\n\x00": "x",
	} {
		c, err := Load(writeFiles(t, "upstreams:\n  app: {type: mcp, command: [\"${V}\"]}", text), testTypes)
		if err != nil {
			t.Errorf("%q: %v", text, err)
			continue
		}
		expect(t, text, c.Upstreams["app"].App.(*testApp).Command[0], want)
	}
}

func TestWhereAVariableComesFrom(t *testing.T) {
	const text = "auth:\n  password: ${TEST_SECRET}\n" + oneUpstream
	for secrets, want := range map[string]string{
		"":                                "TEST_SECRET is not set; add it to ",
		"TEST_SECRET=\n":                  "TEST_SECRET is empty; give it a value in ",
		"A='1\n2'\nTEST_SECRET: hunter22": "postern.env:3: expected NAME=value",
		`TEST_SECRET="hunter22" # mine`:   "postern.env:1: expected NAME=value",
	} {
		if _, err := Load(writeFiles(t, text, secrets), testTypes); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter22") {
			t.Errorf("%q gave %v, want %q", secrets, err, want)
		}
	}
	file := writeFiles(t, text, "TEST_SECRET=from-the-file")
	expect(t, "the variable", VariableAt(file, "auth.password"), "TEST_SECRET")
	if err := os.Chmod(filepath.Join(filepath.Dir(file), SecretsFile), 0o644); err != nil {
		t.Fatal(err)
	}
	if c, err := Load(file, testTypes); err != nil || c.Auth.Password != "from-the-file" || !strings.Contains(strings.Join(c.Notices, ""), "chmod 600") {
		t.Errorf("got %+v, %v", c, err)
	}

	// The environment wins, and then the file is not even opened.
	t.Setenv("TEST_SECRET", "from-the-environment")
	if c, err := Load(writeFiles(t, text, "no such line"), testTypes); err != nil || c.Auth.Password != "from-the-environment" {
		t.Errorf("got %+v, %v", c, err)
	}
}

func FuzzSecrets(f *testing.F) {
	for _, seed := range []string{"plain", "", " a \"b\" '$c' `d` \\\n#", "A=1\nB='2'"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		parseSecrets(value)
		if values, bad := parseSecrets(SecretLine("V", value)); !strings.Contains(value, "\r") && (bad > 0 || len(values) != 1 || values["V"] != value) {
			t.Errorf("%q came back as %q", value, values)
		}
	})
}

func TestFindPrefersTheWorkingDirectory(t *testing.T) {
	system := writeFiles(t, "", "")
	t.Chdir(t.TempDir())
	t.Setenv("CONFIGURATION_DIRECTORY", t.TempDir())
	expect(t, "with none", Find(), "")
	t.Setenv("CONFIGURATION_DIRECTORY", filepath.Dir(system))
	for _, step := range []struct{ name, want string }{{"other", system}, {DefaultDataDir, ""}, {DefaultFile, DefaultFile}} {
		if err := os.WriteFile(step.name, nil, 0o600); err != nil {
			t.Fatal(err)
		}
		expect(t, "beside "+step.name, Find(), step.want)
	}
}

func TestOnlyAServerThatOthersReachNeedsStrongPasswords(t *testing.T) {
	const public = "public_url: https://mcp.example.com\n"
	for text, weak := range map[string]string{
		"auth: {password: 1}\n":                          "",
		public + "auth: {password: a-long-enough-one}\n": "",
		public + "auth: {password: 1}\n":                 "p.yaml:2: auth.password",
		public + "auth: {password: 1212121212121212}\n":  "p.yaml:2: auth.password",
		public + "auth: {admin_password: eleven-long}\n": "p.yaml:2: auth.admin_password",
	} {
		if err := mustLoad(t, text+oneUpstream).WeakPasswords(); (err == nil) != (weak == "") || err != nil && !strings.HasPrefix(err.Error(), weak) {
			t.Errorf("%q gave %v", text, err)
		}
	}
}
