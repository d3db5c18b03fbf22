package kanna

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
)

// choice is what the composer in Kanna's UI adds to every message. Kanna's server
// fills in none of it: it takes a built-in model, and leaves plan mode.
type choice struct {
	Provider string            `json:"provider"`
	Model    string            `json:"model,omitempty"`
	Options  map[string]object `json:"modelOptions,omitempty"` // by provider
	PlanMode bool              `json:"planMode"`
}

// choose takes each part from the message, or else from the chat (nil for a new one), or else from the user's defaults.
func (c *call) choose(ctx context.Context, params object, about *chat) (choice, error) {
	var given, current choice
	var user settings
	err := cmp.Or(params.into(&given), c.client.query(ctx, commandReadSettings, &user))
	if err == nil && about != nil {
		current, err = c.currentChoice(ctx, about)
	}
	if err != nil {
		return choice{}, err
	}
	// The provider that was used last is known only to a browser, which starts with Claude.
	preferred := strings.TrimPrefix(user.DefaultProvider, "last_used")
	provider := cmp.Or(given.Provider, user.providerOf(given.Model), current.Provider, preferred, "claude")
	defaults := user.ProviderDefaults[provider]
	chosen := choice{Provider: provider, Model: defaults.text("model"), PlanMode: defaults["planMode"].Kind() == 't'}
	options := object{}
	maps.Copy(options, defaults.object("modelOptions"))
	if current.Provider != "" {
		chosen.PlanMode = current.PlanMode
	}
	if current.Provider == provider {
		chosen.Model = cmp.Or(current.Model, chosen.Model)
		maps.Copy(options, current.Options[provider])
	}
	if effort := params["effort"]; effort != nil { // Kanna prefers modelOptions, and a queued message keeps only those
		options["reasoningEffort"] = effort
	}
	maps.Copy(options, given.Options[provider])
	chosen.Model, chosen.Options = cmp.Or(given.Model, chosen.Model), map[string]object{provider: options}
	if params["planMode"] != nil {
		chosen.PlanMode = given.PlanMode
	}
	return chosen, nil
}

func (s settings) providerOf(model string) string {
	for _, m := range s.Models {
		if m.ID == model || slices.Contains(m.Aliases, model) {
			return m.Provider
		}
	}
	return ""
}

// currentChoice is that of a chat's latest message. Its Provider is empty if there has been none.
func (c *call) currentChoice(ctx context.Context, about *chat) (choice, error) {
	if n := len(about.Queue); n > 0 && about.Queue[n-1].Rest.text("provider") != "" {
		var queued choice
		return queued, about.Queue[n-1].Rest.into(&queued)
	}
	current := choice{Provider: about.Runtime.Provider, PlanMode: about.Runtime.PlanMode}
	// The last turn may have failed before its agent named the model, so this reaches back over both.
	prompted, started := false, false
	entries, _, err := c.pageBack(ctx, about, func(e entry) bool {
		prompted, started = prompted || e.Kind == kindPrompt, started || e.Kind == kindInit
		return prompted && started
	})
	if err != nil {
		return choice{}, err
	}
	prompt, start := 0, -1
	for i, e := range entries {
		switch e.Kind {
		case kindPrompt:
			prompt = i
		case kindInit:
			start = i
		}
	}
	// A transcript lacks the effort, and the model until the agent has started. Of its own message, Postern knows both.
	options := object{}
	last, err := c.recall(ctx, c.chatName(about.Runtime.ChatID))
	if last != nil && len(entries) > 0 && last.isPrompt(entries[prompt]) && last.Choice.Provider == current.Provider {
		current.Model = last.Choice.Model
		maps.Copy(options, last.Choice.Options[current.Provider])
	}
	if start > prompt || start >= 0 && current.Model == "" {
		model, long := strings.CutSuffix(entries[start].Fields.text("model"), "[1m]")
		if current.Model = model; long {
			options["contextWindow"] = encode("1m")
		} else if current.Provider == "claude" {
			options["contextWindow"] = encode("200k")
		}
	}
	current.Options = map[string]object{current.Provider: options}
	current.PlanMode = current.PlanMode && !planApproved(entries[prompt:])
	return current, err
}

// planApproved reports whether the user has approved a plan in this turn, which ends plan mode.
func planApproved(turn []entry) bool {
	plans, approved := map[string]bool{}, false
	for _, e := range turn {
		if e.Kind == kindToolCall && e.tool().Kind == toolPlan {
			plans[e.tool().ID] = true
		}
		// The first result is the user's answer or, for a tool request, an error unless the plan was approved.
		if id := e.Fields.text("toolId"); e.Kind == kindToolResult && plans[id] {
			answer := e.Fields.object("content")
			approved = approved || !e.isError() && (answer == nil || answer["confirmed"].Kind() == 't')
			delete(plans, id)
		}
	}
	return approved
}
