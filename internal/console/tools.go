package console

import (
	"encoding/hex"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/postern-mcp/postern/internal/pins"
)

const (
	toolsPath        = home + "/tools"
	toolsShown       = 500
	differencesShown = 25
)

var toolsView = mustView("tools.html")

func (c *Console) addTools() {
	c.addSection(section{
		Title: "Tools", Path: toolsPath, waiting: (*visit).unacceptedTools,
		Icon: "M14.5 3.5a5 5 0 0 0-4.3 7.1L3.8 17a2.2 2.2 0 0 0 3.2 3.2l6.4-6.4A5 5 0 0 0 20.2 7.5l-3 3-3-.7-.7-3 3-3a5 5 0 0 0-2-.3z",
	})
	c.handle("GET "+toolsPath, (*visit).tools)
	c.handle("POST "+toolsPath+"/accept", (*visit).accept)
}

func (v *visit) profileOf(upstream string) (string, bool) {
	entry, known := v.cfg.Upstreams[upstream]
	return entry.Profile, known
}

func (v *visit) unacceptedTools() (int, error) {
	upstreams, err := v.Store.UnacceptedTools(v.ctx)
	return len(slices.DeleteFunc(upstreams, func(name string) bool {
		_, known := v.profileOf(name)
		return !known
	})), err
}

type shownTool struct {
	pins.Tool
	Lines []differenceLine
}

// Field is the name in a form, which would change its line breaks and NULs.
func (t shownTool) Field() string { return hex.EncodeToString([]byte(t.Name)) }

type differenceLine struct{ Tone, Text string }

func (v *visit) tools() error {
	all, err := pins.Review(v.ctx, v.Store, v.Policy.Current(), v.profileOf)
	if err != nil {
		return err
	}
	data := struct {
		Search          string
		Tools           []pins.Tool
		Unaccepted      []shownTool
		Suggestions     []pins.Suggestion
		More, MoreToSee bool
	}{Search: v.query("q"), Suggestions: pins.Suggestions(all, v.profileOf)}
	all = slices.DeleteFunc(all, func(t pins.Tool) bool { return !mentions(data.Search, t.Upstream, t.Name, t.Risk, t.Status) })
	for _, tool := range all {
		if tool.Status == pins.Accepted {
			continue
		}
		shown := shownTool{Tool: tool}
		for _, line := range tool.Difference {
			shown.Lines = append(shown.Lines, differenceLine{toneOfLine(line), line})
		}
		data.Unaccepted = append(data.Unaccepted, shown)
	}
	data.Tools, data.More = firstOf(all, toolsShown)
	data.Unaccepted, data.MoreToSee = firstOf(data.Unaccepted, differencesShown)
	return v.show(toolsView, data)
}

func toneOfLine(line string) string {
	switch {
	case strings.HasPrefix(line, "+"):
		return "good"
	case strings.HasPrefix(line, "-"):
		return "bad"
	}
	return ""
}

// accept takes the digest of what was shown, so that a later change is not accepted unseen.
func (v *visit) accept() error {
	upstream, digest := v.field("upstream"), v.field("digest")
	name, err := hex.DecodeString(v.field("tool"))
	if err != nil || len(name) == 0 || digest == "" {
		return refuse(http.StatusBadRequest, "The form has to name one tool, and its digest.")
	}
	_, err = pins.Accept(v.ctx, v.Store, upstream, string(name), digest)
	if stale, ok := errors.AsType[pins.StaleError](err); ok {
		return v.failed(toolsPath, "Nothing was accepted: %s.", stale)
	}
	if err != nil {
		return err
	}
	return v.done(toolsPath, "Accepted %s of %s.", name, upstream)
}
