package policy

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/shopspring/decimal"
)

// addEntry adds one entry of a set rule to a decision. Its shape is already checked.
func (d *Decision) addEntry(rule string, entry *ast.Term) error {
	text := func(key string) string { return textOf(member(entry, key)) }
	switch rule {
	case "deny":
		d.Denials = append(d.Denials, Denial{Rule: text("rule"), Message: text("message")})
	case "hold":
		d.Holds = append(d.Holds, Hold{
			Rule: text("rule"), Message: text("message"),
			ReleaseAfter: windowOf(text("release_after")), Draft: isTrue(member(entry, "draft")),
			Approvers: slices.Sorted(slices.Values(textsOf(member(entry, "approvers")))), Quorum: quorumOf(member(entry, "quorum")),
		})
	case "record":
		d.Records = append(d.Records, Record{Rule: text("rule"), Message: text("message")})
	case "limit":
		d.Limits = append(d.Limits, Limit{
			Rule: text("rule"), Key: text("key"), Message: text("message"), Per: windowOf(text("per")), Hold: text("over") == "hold",
			Max: amountOf(member(entry, "max")), Cost: amountOf(cmp.Or(member(entry, "cost"), ast.InternedTerm(1))),
		})
	case "mask":
		names, err := optionalJSON(member(entry, "named"))
		if err != nil {
			return err
		}
		d.Masks = append(d.Masks, Mask{
			Path: textsOf(member(entry, "path")), Pattern: text("pattern"), Key: text("key"), Named: string(names),
			Kind: text("kind"), Check: text("check"), Personal: isTrue(member(entry, "personal")),
		})
	case "mark":
		d.Marks = append(d.Marks, Mark{Name: text("name"), For: windowOf(text("for"))})
	case "filter":
		filter := Filter{Path: textsOf(member(entry, "path")), Field: text("field"), Required: isTrue(member(entry, "required"))}
		for _, value := range elementsOf(member(entry, "keep")) {
			kept, err := formatJSON(value)
			if err != nil {
				return err
			}
			filter.Keep = append(filter.Keep, kept)
		}
		d.Filters = append(d.Filters, filter)
	}
	return nil
}

// include adds what another definition says. Rules are sets, so an entry that
// two definitions give counts once.
func (d *Decision) include(part *Decision) {
	d.Denials = union(d.Denials, part.Denials, equal)
	d.Holds = union(d.Holds, part.Holds, Hold.Equal)
	d.Records = union(d.Records, part.Records, equal)
	d.Limits = union(d.Limits, part.Limits, equal)
	d.Marks = union(d.Marks, part.Marks, equal)
	d.Masks = union(d.Masks, part.Masks, Mask.Equal)
	d.Filters = append(d.Filters, part.Filters...) // filtering twice changes nothing
}

// union changes neither list, since both may be cached.
func union[T any](list, more []T, same func(a, b T) bool) []T {
	if len(list) == 0 {
		return more
	}
	joined := slices.Clip(list)
	for _, item := range more {
		if !slices.ContainsFunc(list, func(have T) bool { return same(have, item) }) {
			joined = append(joined, item)
		}
	}
	return joined
}

func equal[T comparable](a, b T) bool { return a == b }

func lookupsOf(document *ast.Term) ([]Lookup, error) {
	var lookups []Lookup
	if document == nil {
		return nil, nil
	}
	err := document.Value.(ast.Object).Iter(func(name, entry *ast.Term) error {
		arguments, err := formatJSON(cmp.Or(member(entry, "arguments"), ast.ObjectTerm()))
		lookups = append(lookups, Lookup{Name: textOf(name), Tool: textOf(member(entry, "tool")), Arguments: arguments})
		return err
	})
	return lookups, err
}

// member returns the value under a key, or nil.
func member(object *ast.Term, key string) *ast.Term { return object.Get(ast.InternedTerm(key)) }

// textOf returns a term's string, or "" if it is none.
func textOf(term *ast.Term) string {
	if term == nil {
		return ""
	}
	text, _ := term.Value.(ast.String)
	return string(text)
}

func textsOf(term *ast.Term) []string {
	var texts []string
	for _, element := range elementsOf(term) {
		texts = append(texts, textOf(element))
	}
	return texts
}

func elementsOf(term *ast.Term) []*ast.Term {
	if term == nil {
		return nil
	}
	var elements []*ast.Term
	switch collection := term.Value.(type) {
	case *ast.Array:
		collection.Foreach(func(element *ast.Term) { elements = append(elements, element) })
	case ast.Set:
		elements = collection.Slice()
	}
	return elements
}

func isTrue(term *ast.Term) bool { return term != nil && term.Value == ast.Boolean(true) }

// windowOf is zero for a window that was left out.
func windowOf(text string) time.Duration {
	if text == "" {
		return 0
	}
	window, _ := parseWindow(text)
	return window
}

// amountOf writes a number without an exponent, so that equal amounts are equal text.
func amountOf(term *ast.Term) json.Number {
	return json.Number(decimal.RequireFromString(term.Value.String()).String())
}
