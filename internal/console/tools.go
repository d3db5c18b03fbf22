package console

import (
	"context"
	"encoding/hex"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/postern-mcp/postern/internal/pins"
	"github.com/postern-mcp/postern/internal/store"
)

const (
	toolsPath        = home + "/tools"
	toolsShown       = 500
	differencesShown = 25
	removedShown     = 100
	relistWait       = 3 * time.Second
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

type shownTool struct{ pins.Tool }

// Lines is its difference from what was accepted.
func (t shownTool) Lines() []differenceLine { return markWords(t.Difference) }

// Field is the name in a form, which would change its line breaks and NULs.
func (t shownTool) Field() string { return hex.EncodeToString([]byte(t.Name)) }

// unlisted is an upstream whose tools may have changed unnoticed.
type unlisted struct{ Upstream, Why string }

// relist asks every upstream for its tools. One that is slow goes on after the page has been sent.
func (v *visit) relist() (failed []unlisted) {
	names := v.cfg.Upstreams.Names()
	answers := make([]chan error, len(names))
	for i, name := range names {
		answers[i] = make(chan error, 1)
		go func() {
			ctx, cancel := context.WithTimeout(context.Background(), probePatience)
			defer cancel()
			answers[i] <- v.Relist(ctx, name)
		}()
	}
	waiting, cancel := context.WithTimeout(v.ctx, relistWait)
	defer cancel()
	for i, name := range names {
		var err error
		select {
		case err = <-answers[i]:
		case <-waiting.Done():
			if err = errSlowToList; len(answers[i]) > 0 {
				err = <-answers[i]
			}
		}
		if err != nil {
			failed = append(failed, unlisted{name, err.Error()})
		}
	}
	return failed
}

var errSlowToList = errors.New("it has not answered yet; load this page again")

// The page does not update itself, since a definition must not change between reading it and pressing Accept.
func (v *visit) tools() error {
	var failed []unlisted
	if v.query("q") == "" {
		failed = v.relist()
	}
	removed, err := v.Store.RemovedTools(v.ctx)
	if err != nil {
		return err
	}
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
		Unlisted        []unlisted
		Removed         []store.Pin
		MoreRemoved     bool
	}{Unlisted: failed, Search: v.query("q"), Suggestions: pins.Suggestions(all, v.profileOf)}
	all = slices.DeleteFunc(all, func(t pins.Tool) bool { return !mentions(data.Search, t.Upstream, t.Name, t.Risk, t.Status) })
	for _, tool := range all {
		if tool.Status != pins.Accepted {
			data.Unaccepted = append(data.Unaccepted, shownTool{tool})
		}
	}
	data.Removed, data.MoreRemoved = firstOf(slices.DeleteFunc(removed, func(pin store.Pin) bool {
		_, known := v.profileOf(pin.Upstream)
		return !known || !mentions(data.Search, pin.Upstream, pin.Tool, "removed")
	}), removedShown)
	data.Tools, data.More = firstOf(all, toolsShown)
	data.Unaccepted, data.MoreToSee = firstOf(data.Unaccepted, differencesShown)
	return v.show(toolsView, data)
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
