package console

import (
	"fmt"
	"html/template"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/postern-mcp/postern/internal/safetext"
)

// functions are those that every page's template can call.
func (v *visit) functions() template.FuncMap {
	return template.FuncMap{
		"csrf":   func() string { return v.session.token() },
		"may":    v.may,
		"who":    v.who,
		"inert":  safetext.Text,
		"lines":  inertLines,
		"chat":   safetext.Chat,
		"json":   indentJSON,
		"link":   link,
		"number": number,
		"stamp":  v.stamp,
		"clock":  v.clock,
		"ago":    v.ago,
		"until":  func(t time.Time) int64 { return max(0, t.Sub(v.now).Milliseconds()) },
	}
}

// inertLines is safetext.Text that keeps line breaks.
func inertLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = safetext.Text(line)
	}
	return strings.Join(lines, "\n")
}

// indentJSON changes no digit or escape, and spells out what a reader could not see. A line
// break in a string stays \n, and the text goes on below it, indented further than any key beside it.
func indentJSON(raw []byte) string {
	indented, err := jsontext.AppendFormat(nil, raw, jsontext.WithIndent("  "), jsontext.PreserveRawStrings(true))
	if err != nil {
		return safetext.Text(string(raw))
	}
	var shown strings.Builder
	for line := range strings.Lines(inertLines(string(indented))) {
		if strings.Contains(line, `\n`) {
			indent := strings.Repeat(" ", len(line)-len(strings.TrimLeft(line, " "))+4)
			line = strings.NewReplacer(`\\`, `\\`, `\n"`, `\n"`, `\n`, `\n`+"\n"+indent).Replace(line)
		}
		shown.WriteString(line)
	}
	return shown.String()
}

// mentions reports whether any of the texts contains part, in any letter case.
func mentions(part string, texts ...string) bool {
	part = strings.ToLower(part)
	return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(strings.ToLower(text), part) })
}

// number groups the digits in threes.
func number(n int) string {
	text := strconv.Itoa(n)
	for i := len(text) - 3; i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

func (v *visit) stamp(t time.Time) string {
	return t.In(v.cfg.Location).Format("2 Jan 2006, 15:04:05 MST")
}

// clock leaves out today's date.
func (v *visit) clock(t time.Time) string {
	t = t.In(v.cfg.Location)
	if t.Format(time.DateOnly) == v.now.In(v.cfg.Location).Format(time.DateOnly) {
		return t.Format(time.TimeOnly)
	}
	return t.Format("2 Jan 15:04")
}

// ago says roughly how far off a time is, in either direction.
func (v *visit) ago(t time.Time) string {
	const day = 24 * time.Hour
	apart, text := v.now.Sub(t).Abs(), "under a minute"
	switch {
	case t.IsZero():
		return "never"
	case apart >= 2*day:
		text = fmt.Sprintf("%d days", apart/day)
	case apart >= time.Hour:
		text = fmt.Sprintf("%d h", apart.Round(time.Hour)/time.Hour)
	case apart >= time.Minute:
		text = fmt.Sprintf("%d min", apart/time.Minute)
	case !t.After(v.now.Add(time.Second)):
		return "just now"
	}
	if t.After(v.now) {
		return "in " + text
	}
	return text + " ago"
}
