// Package clientfile reads the list of servers that an MCP client keeps, such as Claude Desktop's,
// .mcp.json, Cursor's or VS Code's.
package clientfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tailscale/hujson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxBytes   = 64 << 20 // ~/.claude.json also holds a history
	maxServers = 500
)

// File is a client's servers. Their texts may still have the client's variables in them.
type File struct {
	Servers []Server         // by name
	Inputs  map[string]Input // by id
}

// Input is a value that VS Code asks for, where the file says ${input:ID}.
type Input struct {
	ID          string `json:"id"`
	Description string `json:"description"`
	Default     scalar `json:"default"`
	Password    bool   `json:"password"`
}

type entries = map[string]jsontext.Value

// document has each place where a client keeps its servers.
type document struct {
	MCPServers entries `json:"mcpServers"`
	Servers    entries `json:"servers"`
	Zed        entries `json:"context_servers"`
	Dotted     entries `json:"mcp.servers"`
	Inputs     []Input `json:"inputs"`

	MCP      *document            `json:"mcp"`      // in VS Code's settings.json
	Settings *document            `json:"settings"` // in a .code-workspace
	Projects map[string]*document `json:"projects"` // in ~/.claude.json, by folder
}

var anyCase = json.MatchCaseInsensitiveNames(true)

// Read reads a file. No error quotes its values, which may be secrets.
func Read(name string) (*File, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), maxBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxBytes {
		return nil, fmt.Errorf("%s is larger than %d MiB; copy its servers to a file of their own", name, maxBytes>>20)
	}
	path, err := filepath.Abs(name)
	if err != nil {
		return nil, err
	}
	file, err := parse(text, workspaceOf(path))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return file, nil
}

// workspaceOf is the project that a file belongs to.
func workspaceOf(path string) string {
	dir := filepath.Dir(path)
	if slices.Contains([]string{".vscode", ".cursor", ".roo", ".gemini", ".zed"}, filepath.Base(dir)) {
		return filepath.Dir(dir)
	}
	return dir
}

func parse(text []byte, workspace string) (*File, error) {
	text, err := standardize(text)
	if err != nil {
		return nil, err
	}
	var doc document
	if err := json.Unmarshal(text, &doc, anyCase); err != nil {
		return nil, explain(err)
	}
	file := &File{Inputs: map[string]Input{}}
	file.add(&doc, workspace)
	if len(file.Servers) == 0 {
		file.add(&document{Servers: bareEntries(text)}, workspace)
	}
	switch {
	case len(file.Servers) == 0:
		return nil, errors.New(`it lists no server; expected {"mcpServers": {"NAME": {…}}}, or "servers" as VS Code has it`)
	case len(file.Servers) > maxServers:
		return nil, fmt.Errorf("it lists more than %d servers; keep those that Postern is to guard", maxServers)
	}
	slices.SortStableFunc(file.Servers, func(a, b Server) int { return strings.Compare(a.Name, b.Name) })
	return file, nil
}

var position = regexp.MustCompile(`line \d+, column \d+`)

// standardize takes out comments and trailing commas.
func standardize(text []byte) ([]byte, error) {
	switch {
	case !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0:
		return nil, errors.New("it is not UTF-8 text; save it as UTF-8")
	case len(bytes.TrimSpace(text)) == 0:
		return nil, errors.New("it is empty")
	}
	// A comment ends only at a line feed.
	text = []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)) + "\n")
	standard, err := hujson.Standardize(text)
	if err != nil {
		return nil, fmt.Errorf(`%s: this is not JSON; look for a missing comma or bracket, curly quotes, text around it, or a \ that should be \\`, position.FindString(err.Error()))
	}
	return standard, nil
}

func explain(err error) error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok && errors.Is(err, jsontext.ErrDuplicateName) {
		return fmt.Errorf("%q is there twice; merge the two, or remove one", syntax.JSONPointer)
	}
	if semantic, ok := errors.AsType[*json.SemanticError](err); ok && semantic.JSONPointer != "" {
		return fmt.Errorf("%q holds another kind of value than clients take there", semantic.JSONPointer)
	}
	return errors.New("expected one JSON object, between { and }")
}

func (f *File) add(doc *document, workspace string) {
	if doc == nil {
		return
	}
	for _, list := range []entries{doc.MCPServers, doc.Servers, doc.Zed, doc.Dotted} {
		for _, name := range slices.Sorted(maps.Keys(list)) {
			if list[name].Kind() == '{' { // a text is there as a comment
				f.Servers = append(f.Servers, readServer(name, list[name], workspace))
			}
		}
	}
	for _, input := range doc.Inputs {
		f.Inputs[input.ID] = input
	}
	f.add(doc.MCP, workspace)
	f.add(doc.Settings, workspace)
	for _, folder := range slices.Sorted(maps.Keys(doc.Projects)) {
		f.add(doc.Projects[folder], folder)
	}
}

// bareEntries finds servers that have no key around them, as in a plugin's .mcp.json.
func bareEntries(text []byte) (found entries) {
	_ = json.Unmarshal(text, &found) // it has been read as an object before
	maps.DeleteFunc(found, func(_ string, value jsontext.Value) bool {
		var e entry
		return json.Unmarshal(value, &e, anyCase) != nil || len(e.Command) == 0 && e.address() == ""
	})
	return found
}
