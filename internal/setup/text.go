package setup

import (
	_ "embed"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template"

	"github.com/postern-mcp/postern/internal/config"
)

//go:embed postern.yaml.tmpl
var layout string

var configuration = template.Must(template.New("").Funcs(template.FuncMap{
	"yaml": scalar, "list": list, "literal": func(text string) string { return scalar(config.Escape(text)) },
}).Parse(layout))

// view is what the template shows.
type view struct {
	Options
	Upstreams     []upstreamView
	Pages         string // the upstream behind the site
	SuggestedSite string
	ProjectRoots  []string
	KnownRisks    []string // the upstreams whose tools Postern knows
	KnownLabels   bool
}

type upstreamView struct {
	Name string
	Keys []string // each a line, or a mapping's lines
}

// Text is the configuration. It holds no secret.
func (p *Plan) Text() []byte {
	v := view{Options: p.Options}
	v.Pages, _ = p.pages()
	if p.hasKanna() {
		v.SuggestedSite = p.suggestedSite()
	}
	for _, root := range p.projectRoots {
		v.ProjectRoots = append(v.ProjectRoots, config.Escape(root))
	}
	for _, u := range p.upstreams {
		v.Upstreams = append(v.Upstreams, upstreamView{u.name, u.keys(len(p.upstreams) > 1)})
		// What another server says of its own tools may be wrong, or missing, and then every call would wait.
		if u.profile != "" || u.kind != "mcp" {
			v.KnownRisks = append(v.KnownRisks, u.name)
		}
		v.KnownLabels = v.KnownLabels || u.profile != ""
	}
	var text strings.Builder
	if err := configuration.Execute(&text, v); err != nil {
		panic(err) // the template is fixed, and a Builder takes anything
	}
	return []byte(text.String())
}

func (u upstream) keys(amongOthers bool) (lines []string) {
	add := func(key, text string) {
		if text != "" {
			lines = append(lines, key+": "+scalar(text))
		}
	}
	addAll := func(key string, texts map[string]string) {
		if len(texts) > 0 {
			lines = append(lines, key+":")
		}
		for _, name := range slices.Sorted(maps.Keys(texts)) {
			lines = append(lines, "  "+scalar(name)+": "+scalar(texts[name]))
		}
	}
	add("type", u.kind)
	add("profile", u.profile)
	if amongOthers { // two tools of one name would both be withheld
		add("prefix", u.name[:min(len(u.name), 23)]+"_")
	}
	add("url", u.url)
	add("document", u.document)
	if u.sse {
		add("transport", "sse")
	}
	addAll("headers", u.headers)
	if len(u.command) > 0 {
		lines = append(lines, "command: "+list(u.command))
	}
	add("dir", u.dir)
	addAll("env", u.env)
	add("project_dir", u.projectDir)
	add("password", u.password)
	if u.kind == "kanna" {
		lines = append(lines, "attribute: true # each message says which client sent it")
	}
	return lines
}

var plainScalar = regexp.MustCompile(`^(?:[A-Za-z/]|--?[A-Za-z])[\w./-]*$`)

// scalar writes a text for YAML, whose double quotes take every escape of Go's.
func scalar(text string) string {
	if plainScalar.MatchString(text) && !slices.Contains([]string{"null", "true", "false", "yes", "no", "on", "off"}, strings.ToLower(text)) {
		return text
	}
	return strconv.Quote(text)
}

func list(texts []string) string {
	items := make([]string, len(texts))
	for i, text := range texts {
		items[i] = scalar(text)
	}
	return "[" + strings.Join(items, ", ") + "]"
}
