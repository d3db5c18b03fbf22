package setup

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// clientVariable matches Claude Code's ${NAME} and ${NAME:-default}, and the ${env:NAME}, ${input:ID} and
// ${workspaceFolder} of VS Code and Cursor.
var clientVariable = regexp.MustCompile(`\$\{(?:(env|input|config|command):)?([\w./-]+)(?::-([^}]*))?\}`)

// piece is a part of a value. One with a variable is a secret, or is not known yet.
type piece struct{ text, variable string }

// pieces fills in a client's variables. A child has another HOME than the person, so ~ is filled in too.
func (i *importer) pieces(ctx context.Context, text string) []piece {
	pieces := []piece{{}}
	for text = i.expandHome(text); ; {
		last := &pieces[len(pieces)-1]
		at := clientVariable.FindStringIndex(text)
		if at == nil {
			last.text += text
			return pieces
		}
		last.text += text[:at[0]]
		if next := i.resolve(ctx, text[at[0]:at[1]]); next.variable == "" {
			last.text += next.text
		} else {
			pieces = append(pieces, next, piece{})
		}
		text = text[at[1]:]
	}
}

func (i *importer) resolve(ctx context.Context, reference string) piece {
	match := clientVariable.FindStringSubmatch(reference)
	source, name, byDefault := match[1], match[2], match[3]
	predefined := map[string]string{
		"workspaceFolder": i.server.Workspace, "workspaceRoot": i.server.Workspace, "CLAUDE_PROJECT_DIR": i.server.Workspace,
		"workspaceFolderBasename": filepath.Base(i.server.Workspace), "userHome": i.Home, "HOME": i.Home, "pathSeparator": "/", "/": "/",
	}
	if value := predefined[name]; value != "" && source != "input" {
		return piece{text: value}
	}
	question, secret := "the variable "+name, false
	var value string
	switch source {
	case "input":
		input := i.inputs[name]
		question, secret, value = cmp.Or(input.Description, name), input.Password, string(input.Default)
	case "", "env":
		if value = os.Getenv(name); value != "" {
			i.note("%s gets the value that %s has now.", i.name, name)
		}
		if value = cmp.Or(value, byDefault); value == "" && strings.Contains(reference, ":-") {
			return piece{}
		}
	}
	if value == "" {
		value = i.askOnce(source+":"+name, question)
	}
	looksSecret := i.finder.in(ctx, "variable", name, cmp.Or(value, "unknown"))
	switch {
	case secret && !looksSecret:
		return piece{value, name + "_SECRET"} // by which the server knows to mask it
	case looksSecret || value == "":
		return piece{value, name}
	}
	return piece{text: value}
}

func (i *importer) askOnce(key, question string) string {
	answer, asked := i.answers[key]
	if !asked && i.halt == nil {
		answer, i.halt = i.Ask.Secret(fmt.Sprintf("%s needs %s. Type it, or leave it empty to fill in later", i.name, question))
		i.answers[key] = answer
	}
	return answer
}

// onlyLabel matches what stands beside a secret and is none, such as "Bearer " or a colon.
var onlyLabel = regexp.MustCompile(`^(?:[A-Za-z_ :=-]*[ :=]|.{1,4})$`)

// value is a client's text as it stands in the configuration, with its secrets moved out.
func (i *importer) value(ctx context.Context, label, text string, isSecret func(string) bool) string {
	pieces := i.pieces(ctx, text)
	if len(pieces) == 1 {
		return i.literal(i.name, label, pieces[0].text, isSecret(pieces[0].text))
	}
	var value strings.Builder
	for _, piece := range pieces {
		if piece.variable != "" {
			value.WriteString(i.keep(i.name, piece.variable, piece.text))
			continue
		}
		hide := !onlyLabel.MatchString(piece.text) && isSecret(piece.text) || i.finder.inArgument(ctx, "", piece.text) ||
			strings.HasSuffix(piece.text, "$") // which would escape what follows
		value.WriteString(i.literal(i.name, label, piece.text, hide))
	}
	return value.String()
}

// plain is a text that has to be known now, such as the name of a program.
func (i *importer) plain(ctx context.Context, text string) string {
	var whole strings.Builder
	for _, piece := range i.pieces(ctx, text) {
		if piece.variable != "" && piece.text == "" {
			i.fault = fmt.Errorf("it needs %s; export it, or run this in a terminal", piece.variable)
		}
		whole.WriteString(piece.text)
	}
	return whole.String()
}

func (i *importer) path(ctx context.Context, text string) string {
	if text = i.plain(ctx, text); text == "" || filepath.IsAbs(text) {
		return text
	}
	return filepath.Join(i.server.Workspace, text)
}
