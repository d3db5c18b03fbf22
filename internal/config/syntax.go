package config

import (
	"errors"
	"regexp"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/token"
)

// misread reports unquoted text that the library would silently change: it
// drops a tab, and reads {scopes: [mcp:read]} as a list of one mapping.
func misread(tokens token.Tokens, src *source) bool {
	before := len(src.mistakes)
	for _, t := range tokens {
		if t.Prev == nil || isQuoted(t) {
			continue
		}
		inBlock := t.Prev.Type == token.LiteralType || t.Prev.Type == token.FoldedType || t.Prev.Type == token.CommentType
		switch {
		case t.Indicator == token.NotIndicator && !inBlock && strings.Contains(strings.TrimSpace(t.Origin), "\t"):
			src.failLine(t.Position.Line, "there is a tab inside this value; take it out, or put the value in quotes")
		case t.Type == token.MappingValueType && !isQuoted(t.Prev) && t.Next != nil &&
			t.Next.Indicator == token.NotIndicator && strings.TrimLeft(t.Next.Origin, " \t\n") == t.Next.Origin:
			src.failLine(t.Position.Line, "inside { }, put quotes around text with a colon in it, and a space after the colon of a key")
		}
	}
	return len(src.mistakes) > before
}

func isQuoted(t *token.Token) bool {
	return t.Indicator == token.QuotedScalarIndicator
}

// tooDeep finds nesting that would cost the parser quadratic time and memory.
func tooDeep(tokens token.Tokens) (line int) {
	brackets, indicators := 0, 0
	for _, t := range tokens {
		if t.Prev != nil && t.Prev.Position.Line != t.Position.Line {
			indicators = 0
		}
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			brackets++
		case token.SequenceEndType, token.MappingEndType:
			brackets--
		case token.SequenceEntryType, token.MappingKeyType:
			indicators++
		}
		if brackets+indicators > maxDepth {
			return t.Position.Line
		}
	}
	return 0
}

var (
	quotedExcerpt  = regexp.MustCompile(` ?("[^"]*"|'\\?.'( is a)?$)`)
	variableInFlow = regexp.MustCompile(`[{\[](.*[\s\[])?[^\s"']*\$\{`)
)

// failSyntax never uses the library's Error method, which quotes the source.
func failSyntax(err error, text string, src *source) {
	var syntax yaml.Error
	if !errors.As(err, &syntax) || syntax.GetToken() == nil {
		src.failLine(1, "this is not valid YAML")
		return
	}
	lines := strings.Split(text, "\n")
	line := min(max(syntax.GetToken().Position.Line, 1), len(lines))
	mend := "check the indentation, and put quotes around a value with punctuation in it"
	switch source := lines[line-1]; {
	case strings.HasPrefix(strings.TrimLeft(source, " "), "\t"):
		mend = "indent with spaces, not tabs"
	case variableInFlow.MatchString(source):
		mend = `inside { } or [ ], a variable needs quotes: "${NAME}"`
	case strings.Contains(syntax.GetMessage(), "escape"):
		mend = "put a value with backslashes in single quotes"
	}
	src.failLine(line, "this is not valid YAML (%s); %s", quotedExcerpt.ReplaceAllString(syntax.GetMessage(), ""), mend)
}
