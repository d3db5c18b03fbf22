package clientfile

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func read(t *testing.T, text string) (*File, error) {
	t.Helper()
	name := filepath.Join(t.TempDir(), "mcp.json")
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Read(name)
}

// only reads a file that has one server, and keeps what does not depend on where the file is.
func only(t *testing.T, text string) Server {
	t.Helper()
	file, err := read(t, text)
	if err != nil || len(file.Servers) != 1 {
		t.Fatalf("got %+v, %v", file, err)
	}
	server := file.Servers[0]
	server.Workspace = ""
	if len(server.Unused) == 0 {
		server.Unused = nil
	}
	return server
}

func TestEachClientsFileGivesTheSameServer(t *testing.T) {
	const notes = `"notes": {"command": "npx", "args": ["-y", "notes", "8"], "env": {"DEBUG": "true"}}`
	commented := "// mine\n{\n\"servers\": { // all\n" + notes + ", /* \"old\": {} */\n},\n} // end"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(commented)
	want := Server{Name: "notes", Command: []string{"npx", "-y", "notes", "8"}, Env: map[string]string{"DEBUG": "true"}}
	for name, text := range map[string]string{
		"Claude Desktop":     `{"globalShortcut": "", "mcpServers": {` + notes + `}}`,
		"Claude Code":        `{"mcpServers": {}, "projects": {"/srv/a": {"mcpServers": {` + notes + `}}, "/srv/b": {"mcpServers": {}}}}`,
		"a plugin":           `{` + notes + `}`,
		"VS Code":            commented,
		"VS Code's settings": `{"editor.tabSize": 2, "mcp": {"servers": {` + notes + `}}}`,
		"a dotted setting":   `{"mcp.servers": {` + notes + `}}`,
		"a workspace":        `{"folders": [], "settings": {"mcp": {"servers": {` + notes + `}}}}`,
		"Zed":                `{"context_servers": {` + notes + `}}`,
		"a BOM and CRLF":     "\ufeff" + strings.ReplaceAll(commented, "\n", "\r\n"),
		"CR":                 strings.ReplaceAll(commented, "\n", "\r"),
		"UTF-16":             utf16,
		"other letter case":  `{"MCPServers": {"notes": {"Command": "npx", "Args": ["-y", "notes", "8"], "ENV": {"DEBUG": "true"}}}}`,
		"values not in text": `{"servers": {"//": "a comment", "notes": {"command": "npx", "args": ["-y", "notes", 8], "env": {"DEBUG": true, "UNSET": null}}}}`,
		"one command line":   `{"servers": {"notes": {"command": "npx -y  notes 8", "args": [], "env": {"DEBUG": "true"}}}}`,
		"Windows' shell":     `{"servers": {"notes": {"command": "cmd", "args": ["/c", "npx", "-y", "notes", "8"], "env": {"DEBUG": "true"}}}}`,
		"Windows' path":      `{"servers": {"notes": {"command": "C:\\Program Files\\nodejs\\npx.cmd", "args": ["-y", "notes", "8"], "env": {"DEBUG": "true"}}}}`,
	} {
		t.Run(name, func(t *testing.T) {
			if got := only(t, text); !reflect.DeepEqual(got, want) {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestEachWayToNameAURL(t *testing.T) {
	want := Server{Name: "a", URL: "https://a.example/mcp", Headers: map[string]string{"Authorization": "Bearer x"}}
	for _, entry := range []string{
		`{"type": "http", "url": "https://a.example/mcp", "headers": {"Authorization": "Bearer x"}}`,
		`{"transportType": "streamableHttp", "url": "https://a.example/mcp", "headers": {"Authorization": "Bearer x"}}`,
		`{"serverUrl": "https://a.example/mcp ", "headers": {"Authorization": "Bearer x"}}`,
		`{"command": "npx", "args": ["-y", "mcp-remote@latest", "https://a.example/mcp", "--header", "Authorization:${AUTH}"], "env": {"AUTH": "Bearer x"}}`,
	} {
		if got := only(t, `{"mcpServers": {"a": `+entry+`}}`); !reflect.DeepEqual(got, want) {
			t.Errorf("%s gave %+v", entry, got)
		}
	}
	if got := only(t, `{"a": {"command": "npx", "args": ["mcp-remote", "https://a.example/mcp", "--static-oauth-client-info", "{}"]}}`); got.URL != "" {
		t.Errorf("a flag of mcp-remote was lost: %+v", got)
	}
}

func TestAnEntryThatCannotBeTakenOverSaysWhy(t *testing.T) {
	for entry, want := range map[string]string{
		`{"command": "a", "disabled": true}`:    "switched off",
		`{"command": "a", "enabled": false}`:    "switched off",
		`{"command": "a", "url": "http://b"}`:   "both",
		`{"type": "ws", "url": "http://b"}`:     "none of stdio",
		`{"comand": "a"}`:                       "neither",
		`{"command": "a 'b c'"}`:                "line for a shell",
		`{"command": "a", "env": ["KEY=s3cr"]}`: `"/env" holds another kind`,
	} {
		if fault := only(t, `{"servers": {"a": `+entry+`}}`).Fault; fault == nil || !strings.Contains(fault.Error(), want) {
			t.Errorf("%s gave %v, want %q", entry, fault, want)
		}
	}
}

func TestABrokenFileNamesTheCauseAndNoValue(t *testing.T) {
	for text, want := range map[string]string{
		"":                                 "empty",
		"{\"servers\": {\n\"a\": s3cr3t}}": "line 2, column 6",
		`{"a": {"command": "C:\s3cr3t"}}`:  `a \ that should be \\`,
		`{"mcpServers": {}, "mcpServers": {"a": {"command": "s3cr3t"}}}`: `"/mcpServers" is there twice`,
		`{"servers": {"a": {"url": "s3cr3t"}, "a": {"url": "b"}}}`:       `"/servers/a" is there twice`,
		`{"mcpServers": ["s3cr3t"]}`:                                     `"/mcpServers" holds another kind`,
		`["s3cr3t"]`:                                                     "one JSON object",
		`{"theme": {"name": "s3cr3t"}}`:                                  "lists no server",
		"{\"a\": {\"command\": \"caf\xe9\"}}":                            "save it as UTF-8",
	} {
		if _, err := read(t, text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cr3t") {
			t.Errorf("%s gave %v, want %q", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(`{"mcpServers": {"a": {"command": "cmd", "args": ["/c", "npx mcp-remote http://a --header A:b"]}}} // c`)
	f.Add(`{"projects": {"/a": {"servers": {"b": {"url": "http://b", "headers": {"A": 1}}}}}, "inputs": [{"id": "a"}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		file, err := parse([]byte(text), "/")
		if err != nil {
			return
		}
		for _, s := range file.Servers {
			if s.Fault == nil && (s.URL == "") == (len(s.Command) == 0) {
				t.Errorf("%+v needs one of a URL and a command", s)
			}
		}
	})
}
