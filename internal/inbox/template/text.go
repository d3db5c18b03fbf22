// Package template fills placeholders such as {{message.threadId}}, in text and in JSON.
//
// A placeholder is a path into one JSON object of values. A template is parsed
// once, so nothing in a value is ever taken for a placeholder.
package template

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/postern-mcp/postern/internal/inbox/jsonpath"
)

const maxQuotedRunes = 200

// Text is text with placeholders.
type Text []part

// part is a literal, or else a placeholder.
type part struct {
	literal string
	path    jsonpath.Path
}

// ParseText allows the named placeholders. A name such as "message.FIELD" allows any path under message.
func ParseText(text string, names ...string) (Text, error) {
	var parsed Text
	for text != "" {
		literal, rest, opened := strings.Cut(text, "{{")
		if literal != "" {
			parsed = append(parsed, part{literal: literal})
		}
		if !opened {
			break
		}
		name, after, closed := strings.Cut(rest, "}}")
		if !closed {
			return nil, errors.New("a placeholder starts with {{ but has no }}")
		}
		path, err := parseName(name, names)
		if err != nil {
			return nil, err
		}
		parsed, text = append(parsed, part{path: path}), after
	}
	return parsed, nil
}

func parseName(name string, names []string) (path jsonpath.Path, err error) {
	name = strings.TrimSpace(name)
	root, _, nested := strings.Cut(name, ".")
	known := slices.Contains(names, name) || nested && slices.Contains(names, root+".FIELD")
	if !known || path.UnmarshalText([]byte(name)) != nil {
		return "", fmt.Errorf("there is no placeholder {{%.60s}} here; use {{%s}}", name, strings.Join(names, "}}, {{"))
	}
	return path, nil
}

// Quoted fills the placeholders with short JSON strings, which keeps a stranger's
// words on one line and apart from the text around them. What is missing is "".
func (t Text) Quoted(values []byte) string {
	var out strings.Builder
	for _, p := range t {
		if p.path == "" {
			out.WriteString(p.literal)
			continue
		}
		out.Write(ForPrompt(fmt.Sprintf("%.*s", maxQuotedRunes, jsonpath.Text(p.path.Pick(values)))))
	}
	return out.String()
}

var mention = regexp.MustCompile(`\B@`)

// ForPrompt writes a value that marshals as one line of JSON, in which no text can end a tag.
// Nor can it start a word with @, for which an agent's host attaches a file or starts a subagent.
func ForPrompt(value any) []byte {
	line, _ := json.Marshal(value) // which writes < as \u003c
	return mention.ReplaceAllLiteral(line, []byte(`\u0040`))
}
