package apps

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/mask"
	"github.com/postern-mcp/postern/policy"
)

// Value is a text in an upstream's entry that is a credential, or may be one.
type Value struct {
	Where      string // for people, such as headers.X-Key; it quotes no value
	Kind, Name string // for rego/lib/configured.rego
	Text       string
	// With neither of these, the policy decides.
	Secret, Setting bool
}

func secret(where, text string) Value { return Value{Where: where, Text: text, Secret: true} }

// Secrets is what is always masked for one upstream.
type Secrets struct {
	Texts []string
	// These say where each value is. Settings leaves out the parts of a URL's path and of a command.
	Masked, TooShort, Settings []string
}

// SecretsOf sorts an upstream's values into credentials and settings.
func SecretsOf(entry config.Upstream, set *policy.Set) (s Secrets) {
	app, ok := entry.App.(App)
	if !ok {
		return s // the inbox
	}
	for _, v := range app.Values() {
		var texts []string
		if v.Kind != "" && !v.Setting {
			texts = set.SecretsIn(context.Background(), v.Kind, v.Name, v.Text)
		}
		if v.Secret {
			texts = append(texts, v.Text)
		}
		switch {
		case v.Text == "":
		case len(texts) > 0 && len(v.Text) < mask.MinLiteral:
			s.TooShort = append(s.TooShort, v.Where)
		case len(texts) > 0:
			s.Texts, s.Masked = append(s.Texts, texts...), append(s.Masked, v.Where)
		case v.Kind == "header" || v.Kind == "env" || v.Kind == "query":
			s.Settings = append(s.Settings, v.Where)
		}
	}
	s.Masked = slices.Compact(s.Masked)
	return s
}

func namedValues(kind, where string, texts map[string]string) (values []Value) {
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		values = append(values, Value{Where: fmt.Sprintf(where, name), Kind: kind, Name: name, Text: texts[name]})
	}
	return values
}

// urlValues names each segment of the path after the one before it, as in /projects/ID.
func urlValues(address string) (values []Value) {
	u, err := url.Parse(address)
	if err != nil {
		return nil
	}
	segments := strings.Split(u.Path, "/")
	for i, segment := range segments[1:] {
		name := segments[i]
		if segment == "mcp" || segment == "sse" || strings.EqualFold(name, "auth") {
			name = "" // these follow a word such as token without being one
		}
		values = append(values, Value{Where: "url's path", Kind: "path", Name: name, Text: segment})
	}
	// Not by Query, which drops a pair that has a semicolon in it, and takes a + for a space.
	for pair := range strings.SplitSeq(u.RawQuery, "&") {
		v := Value{Where: "url's query", Kind: "query", Text: pair}
		if name, text, named := strings.Cut(pair, "="); named {
			v.Where, v.Name, v.Text = "url?"+name, name, text
		}
		if text, err := url.PathUnescape(v.Text); err == nil {
			v.Text = text
		}
		values = append(values, v)
		if text, err := url.QueryUnescape(strings.TrimPrefix(pair, v.Name+"=")); err == nil && text != v.Text {
			v.Text = text
			values = append(values, v)
		}
	}
	return values
}

// commandValues names each argument as in --flag VALUE, --flag=VALUE or NAME=VALUE.
func commandValues(command []string) (values []Value) {
	for i := 1; i < len(command); i++ {
		v := Value{Where: fmt.Sprint("command.", i), Kind: "argument", Text: command[i]}
		if assigned := assignment.FindStringSubmatch(v.Text); assigned != nil {
			v.Name, v.Text = assigned[1], assigned[2]
		} else if flag.MatchString(command[i-1]) && !flag.MatchString(v.Text) {
			v.Name = command[i-1]
		}
		values = append(values, v)
	}
	return values
}

var (
	flag       = regexp.MustCompile(`^--?[A-Za-z][A-Za-z_-]*$`)
	assignment = regexp.MustCompile(`(?s)^([\w.-]+)=([^=].*)$`)
)

func hasName(names []string, name string) bool {
	return name != "" && slices.ContainsFunc(names, func(listed string) bool { return strings.EqualFold(listed, name) })
}

// checkNames quotes no name, since a secret's value is easily written there in its place.
func checkNames(values []Value, names []string, at config.Position) {
	for i, name := range names {
		switch found := slices.IndexFunc(values, func(v Value) bool { return hasName([]string{name}, v.Name) }); {
		case found < 0:
			at.Index(i).Fail("nothing here has that name; give the name, not the value, of a header, a query parameter, an env entry, a flag such as --db, or a variable that this upstream uses")
		case values[found].Secret && values[found].Setting:
			at.Index(i).Fail("this name is in both secrets and not_secrets; keep one")
		}
	}
}
