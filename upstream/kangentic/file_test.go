package kangentic

import (
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const (
	project = "/mcp/0a0a0a0a-0000-4000-8000-000000000000"
	token   = "0123456789abcdef0123456789abcdef"
)

func fileText(address, token string) string {
	return fmt.Sprintf(`{"mcpServers": {"kangentic": {"type": "http", "url": %q, "headers": {"X-Kangentic-Token": %q}}}}`, address, token)
}

func TestOnlyALoopbackURLIsTaken(t *testing.T) {
	for given, want := range map[string]string{
		"http://127.0.0.1:81" + project:                 "http://127.0.0.1:81" + project,
		"HTTP://LocalHost:81" + project + "/":           "http://127.0.0.1:81" + project,
		"http://[::1]:81" + project:                     "http://[::1]:81" + project,
		"http://a:b@127.0.0.1:81" + project + "/me?x#y": "http://127.0.0.1:81" + project,

		"http://192.0.2.1:81" + project:              "loopback",
		"http://0.0.0.0:81" + project:                "loopback",
		"http://127.0.0.1.example.com:81" + project:  "loopback",
		"http://127.0.0.1:81@example.com" + project:  "loopback",
		"http://localhost.example.com:81" + project:  "loopback",
		"http://127.0.0.1" + project:                 "loopback",
		"file://127.0.0.1:81" + project:              "loopback",
		"http://127.0.0.1:81/admin":                  "path",
		"http://127.0.0.1:81/mcp/../admin" + project: "path",
		"": "no url",
	} {
		found, err := parseLaunch([]byte(fileText(given, token)))
		if err == nil && found.url != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %+v, %v; want %s", given, found, err, want)
		}
	}
}

func TestTheLaunchIsTheToken(t *testing.T) {
	launchOf := func(text string) string {
		found, err := parseLaunch([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		return found.id
	}
	first := launchOf(fileText("http://127.0.0.1:81"+project, token))
	saved := "\uFEFF" + strings.ReplaceAll(fileText("http://localhost:81"+project, token), ", ", ",\r\n") + "\r\n"
	if launchOf(saved) != first || launchOf(fileText("http://127.0.0.1:81"+project, token+"0")) == first || strings.Contains(token, first) {
		t.Error("a launch must change with the token alone, and not show it")
	}
}

func TestAHalfWrittenFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		file := &launchFile{path: filepath.Join(t.TempDir(), "mcp-config.json")}
		write := func(text string) {
			if os.WriteFile(file.path, []byte(text), 0o600) != nil || os.Chtimes(file.path, time.Now(), time.Now()) != nil {
				t.Error("the file cannot be written")
			}
		}
		expect := func(port string) {
			t.Helper()
			if found, err := file.read(t.Context()); err != nil || found.port != port {
				t.Errorf("got %+v, %v; want port %s", found, err, port)
			}
		}
		first, second := fileText("http://127.0.0.1:81"+project, token), fileText("http://127.0.0.1:82"+project, token)

		write(first[:len(first)-5])
		if _, err := file.read(t.Context()); err == nil || !strings.Contains(err.Error(), "not complete JSON") || strings.Contains(err.Error(), token) {
			t.Errorf("a file that stays broken gave %v", err)
		}
		write(first)
		expect("81")

		write("")
		time.AfterFunc(writeTime/3, func() { write(second) })
		expect("82")

		write(first[:20])
		expect("82")
	})
}

func TestOnlyASmallPlainFileIsRead(t *testing.T) {
	large := filepath.Join(t.TempDir(), "large")
	if err := os.WriteFile(large, make([]byte, maxFileBytes+1), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{large, t.TempDir()} {
		if _, err := (&launchFile{path: path}).read(t.Context()); err == nil || !strings.Contains(err.Error(), "not a plain file") {
			t.Errorf("%s gave %v", path, err)
		}
	}
}

func FuzzParseLaunch(f *testing.F) {
	f.Add(fileText("http://127.0.0.1:81"+project, token))
	f.Add(fileText("http://[::1]:81"+project+"/x", token))
	f.Fuzz(func(t *testing.T, text string) {
		found, err := parseLaunch([]byte(text))
		if err != nil {
			return
		}
		address, err := url.Parse(found.url)
		if err != nil || !netip.MustParseAddr(address.Hostname()).IsLoopback() || len(address.RequestURI()) != len(project) {
			t.Errorf("took %q: %v", found.url, err)
		}
	})
}
