package console

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/postern-mcp/postern/internal/policytool"
	"github.com/postern-mcp/postern/policy"
)

const (
	policyPath     = home + "/policy"
	policyRowsMost = 1000 // in each table
	valueShown     = 2000 // characters
)

var policyView = mustView("policy.html", "verdict.html")

func (c *Console) addPolicy() {
	c.addSection(section{
		Title: "Policy", Path: policyPath, waiting: func(v *visit) (int, error) { return policytool.CountMistakes(v.Monitor.Found()), nil },
		Icon: "M6 3h8l5 5v13H6zM14 3v5h5M9.5 13h6M9.5 17h6",
	})
	c.handle("GET "+policyPath, (*visit).policy)
	c.addTrying()
}

// fired is when something last had a say in a call.
type fired struct {
	Traced bool // a call's record shows when it does
	At     time.Time
}

type shownRule struct {
	policy.Rule
	Fired fired
}

type shownSetting struct {
	Key, Value, Origin string
	Fired              fired
}

type policyPage struct {
	Revision  string
	Bundle    *policy.Bundle
	Lingering []string
	Replaced  []policy.Replacement
	Findings  []policytool.Finding

	Search             string
	Own, Shipped       []shownRule
	Settings, Defaults []shownSetting
	Computed           []shownRule // names that have fired, which no source spells out
	More               bool
}

func (v *visit) policy() (err error) {
	set := v.Policy.Current()
	p := policyPage{Revision: set.Revision(), Bundle: set.Bundle(), Lingering: set.Lingering(), Replaced: set.Replaced(), Search: v.query("q")}
	if p.Findings, err = v.Monitor.Check(v.ctx); err != nil {
		return err
	}
	times, err := v.Monitor.Firings(v.ctx)
	if err != nil {
		return err
	}
	rules := set.Rules()
	named := map[string]bool{}
	for _, rule := range rules {
		named[rule.Key] = true
		shown := shownRule{rule, fired{rule.Key != "", times[rule.Key]}}
		switch shown.Place = policytool.Nearby(rule.Place); {
		case !mentions(p.Search, rule.Name, rule.Effect, rule.Place, rule.Source):
		case strings.HasPrefix(rule.Place, "shipped:"):
			p.Shipped = append(p.Shipped, shown)
		default:
			p.Own = append(p.Own, shown)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(times)) {
		if name, isRule := strings.CutPrefix(key, policy.KeyOfRule("")); isRule && !named[key] && mentions(p.Search, name) {
			p.Computed = append(p.Computed, shownRule{policy.Rule{Name: name}, fired{true, times[key]}})
		}
	}
	for _, setting := range set.Settings() {
		for _, shown := range v.rowsOf(setting, rules, times) {
			switch {
			case !mentions(p.Search, shown.Key, shown.Value, shown.Origin):
			case setting.Origin == "":
				p.Defaults = append(p.Defaults, shown)
			default:
				p.Settings = append(p.Settings, shown)
			}
		}
	}
	p.More = max(len(p.Own), len(p.Settings)) > policyRowsMost
	p.Own, _ = firstOf(p.Own, policyRowsMost)
	p.Settings, _ = firstOf(p.Settings, policyRowsMost)
	return v.show(policyView, p)
}

// rowsOf gives a setting one row, or one for each of its entries.
func (v *visit) rowsOf(setting policy.Setting, rules []policy.Rule, times map[string]time.Time) (rows []shownSetting) {
	row := func(key string, value json.RawMessage, when fired) {
		shown := shownSetting{Key: key, Value: v.shownValue(value), Origin: policytool.Nearby(setting.Origin), Fired: when}
		if setting.Origin == "policy.settings" {
			shown.Origin = policytool.Nearby(v.cfg.SettingPlace(strings.Split(key, ".")))
		}
		rows = append(rows, shown)
	}
	var entries []json.RawMessage
	if slices.Contains(policy.TracedSettings, setting.Key) && json.Unmarshal(setting.Value, &entries) == nil {
		for i, entry := range entries {
			row(setting.Key+"."+strconv.Itoa(i), entry, fired{true, times[policy.KeyOfEntry(setting.Key, entry)]})
		}
	}
	if rows == nil {
		row(setting.Key, setting.Value, lastFired(setting, rules, times))
	}
	return rows
}

// lastFired is the latest time of the rules that read a setting.
func lastFired(setting policy.Setting, rules []policy.Rule, times map[string]time.Time) (last fired) {
	if slices.Contains([]string{"[]", "null"}, string(setting.Value)) {
		return fired{}
	}
	if strings.HasPrefix(setting.Key, "masks.") {
		return fired{setting.Key == "masks.defaults", times[policytool.MasksKey]}
	}
	for _, rule := range rules {
		if rule.Key != "" && slices.ContainsFunc(rule.Settings, func(read string) bool { return strings.HasPrefix(setting.Key+".", read+".") }) {
			last = fired{true, slices.MaxFunc([]time.Time{last.At, times[rule.Key]}, time.Time.Compare)}
		}
	}
	return last
}

func (v *visit) shownValue(value json.RawMessage) string {
	spaced, _ := jsontext.AppendFormat(nil, value, jsontext.SpaceAfterColon(true), jsontext.SpaceAfterComma(true), jsontext.PreserveRawStrings(true)) // it is JSON
	text := v.cfg.WithoutVariables(string(spaced))
	if cut := fmt.Sprintf("%.*s", valueShown, text); cut != text {
		return cut + "…"
	}
	return text
}
