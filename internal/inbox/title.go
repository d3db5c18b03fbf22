package inbox

import (
	"cmp"
	"slices"
	"strings"

	"github.com/postern-mcp/postern/internal/inbox/jsonpath"
	"github.com/postern-mcp/postern/internal/store"
)

const maxTitleRunes = 40

// directKinds are the values at paths.kind that mean one other person. Any other means several.
var directKinds = []string{"dm", "direct", "private", "im"}

// Audience is who would get a reply to a thread.
type Audience struct {
	Title  string
	Direct bool // it is known to be one person
}

// audience names a thread after a sender only if it is known that nobody else reads it.
func (c *conversation) audience(latest store.MessageContent) Audience {
	paths := c.entry.Paths
	at := func(path jsonpath.Path) string { return jsonpath.Text(path.Pick(latest.Raw)) }
	name, kind := at(paths.Title), strings.ToLower(at(paths.Kind))
	if slices.Contains(directKinds, kind) || kind == "" && paths.Thread != "" && paths.Thread == paths.Sender {
		return Audience{Clip(cmp.Or(name, latest.Sender, c.Key), maxTitleRunes), true}
	}
	if name != "" {
		name = "“" + Clip(name, maxTitleRunes) + "”"
	}
	return Audience{Title: Clip(cmp.Or(kind, "thread"), maxTitleRunes) + " " + cmp.Or(name, Clip(c.Key, maxTitleRunes))}
}
