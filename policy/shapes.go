package policy

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/open-policy-agent/opa/v1/ast"
)

// shape is what the value of one rule must look like.
type shape struct {
	example  string
	isSet    bool
	headKeys int // as in lookup[name]

	whole    check            // for a value without fixed keys
	keys     map[string]check // for an object
	required []string
	oneOf    []string // exactly one of these keys is given
}

// check says what is wrong with a value. It never quotes it, as it may be secret.
type check func(*ast.Term) error

const lookupName = "the name of a lookup"

var shapes = map[string]shape{
	"allow":    {example: `allow if …`, whole: isBoolean},
	"hide":     {example: `hide if …`, whole: isBoolean},
	"unmasked": {example: `unmasked if …`, whole: isBoolean},
	"deny": {
		example: `deny contains {"rule": "…", "message": "…"} if …`, isSet: true,
		keys:     map[string]check{"rule": isName, "message": isText},
		required: []string{"rule", "message"},
	},
	"hold": {
		example: `hold contains {"rule": "…", "message": "…"} if …`, isSet: true,
		keys:     map[string]check{"rule": isName, "message": isText, "release_after": isWindow, "draft": isBoolean, "approvers": isApprovers, "quorum": isQuorum},
		required: []string{"rule", "message"},
	},
	"role": {example: `role contains "viewer" if …`, isSet: true, whole: isRole},
	"record": {
		example: `record contains {"rule": "…", "message": "…"} if …`, isSet: true,
		keys:     map[string]check{"rule": isName, "message": isText},
		required: []string{"rule", "message"},
	},
	"limit": {
		example: `limit contains {"rule": "…", "key": …, "max": …} if …`, isSet: true,
		keys: map[string]check{
			"rule": isName, "key": isText, "max": isAmount, "cost": isAmount,
			"per": isWindow, "message": isText, "over": isDenyOrHold,
		},
		required: []string{"rule", "key", "max"},
	},
	"mask": {
		example: `mask contains {"pattern": "…"} if …`, isSet: true,
		keys: map[string]check{
			"path": isPath, "pattern": isRegexp, "key": isRegexp, "named": isObject,
			"kind": isName, "check": isMaskCheck, "personal": isBoolean,
		},
		oneOf: []string{"key", "named", "path", "pattern"},
	},
	"filter": {
		example: `filter contains {"path": […], "field": "…", "keep": […]} if …`, isSet: true,
		keys:     map[string]check{"path": isPath, "field": isName, "keep": isCollection, "required": isBoolean},
		required: []string{"path", "field", "keep"},
	},
	"mark": {
		example: `mark contains {"name": "…", "for": "1h"} if …`, isSet: true,
		keys:     map[string]check{"name": isName, "for": isWindow},
		required: []string{"name", "for"},
	},
	"lookup": {
		example: `lookup["name"] := {"tool": "…", "arguments": {…}} if …`, headKeys: 1,
		keys:     map[string]check{"tool": isName, "arguments": isObject},
		required: []string{"tool"},
	},
	lookupName: {whole: isName},
	"action": {
		example: `action := {"name": "…", "arguments": {…}, "risk": "…"} if …`,
		keys:    map[string]check{"name": isName, "arguments": isObject, "risk": isRisk},
	},
	"secret_arguments": {example: `secret_arguments := ["password"] if …`, whole: isCollection},
	"annotations":      {example: `annotations := {…} if …`, whole: isObject},
}

// check checks an evaluated value.
func (s shape) check(value *ast.Term) error {
	return s.checkKnown(value, func(*ast.Term) bool { return true })
}

// checkWritten checks as much of a value as its source text shows.
func (s shape) checkWritten(value *ast.Term) error {
	switch v := value.Value.(type) {
	case ast.Var, ast.Ref, ast.Call, *ast.ObjectComprehension:
		return nil
	case ast.Object:
		if v.Until(func(key, _ *ast.Term) bool { return !isLiteral(key) }) {
			return nil
		}
	case *ast.TemplateString:
		value = ast.StringTerm("text")
	}
	return s.checkKnown(value, isLiteral)
}

func (s shape) checkKnown(value *ast.Term, known func(*ast.Term) bool) error {
	if s.whole != nil {
		return s.whole(value)
	}
	object, ok := value.Value.(ast.Object)
	if !ok {
		return fmt.Errorf("%w; write it as: %s", wrongType("an object", value), s.example)
	}
	err := object.Iter(func(key, value *ast.Term) error {
		check := s.keys[textOf(key)]
		if check == nil {
			return fmt.Errorf("unknown key %.40s%s", key, suggest(textOf(key), slices.Collect(maps.Keys(s.keys))))
		}
		if !known(value) {
			return nil
		}
		if err := check(value); err != nil {
			return fmt.Errorf("%v %w", key, err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, key := range s.required {
		if member(value, key) == nil {
			return fmt.Errorf("%q is missing; write it as: %s", key, s.example)
		}
	}
	given := slices.DeleteFunc(slices.Clone(s.oneOf), func(key string) bool { return member(value, key) == nil })
	if s.oneOf != nil && len(given) != 1 {
		return fmt.Errorf("give exactly one of %s", strings.Join(s.oneOf, ", "))
	}
	if member(value, "check") != nil && member(value, "pattern") == nil {
		return errors.New(`"check" goes only with "pattern"`)
	}
	return nil
}

func wrongType(want string, value *ast.Term) error {
	return fmt.Errorf("must be %s, but is of type %s", want, ast.ValueName(value.Value))
}

func isType[T ast.Value](want string) check {
	return func(value *ast.Term) error {
		if _, ok := value.Value.(T); !ok {
			return wrongType(want, value)
		}
		return nil
	}
}

var (
	isBoolean = isType[ast.Boolean]("true or false")
	isText    = isType[ast.String]("a string")
	isObject  = isType[ast.Object]("an object")
)

func isName(value *ast.Term) error {
	if textOf(value) == "" {
		return errors.New("must be a string that is not empty")
	}
	return nil
}

func isAmount(value *ast.Term) error {
	number, ok := value.Value.(ast.Number)
	if !ok {
		return wrongType("a number", value)
	}
	if err := checkNumber(string(number)); err != nil {
		return fmt.Errorf("is out of range: %w", err)
	}
	if ast.NumberCompare(number, "0") < 0 {
		return errors.New("must not be negative")
	}
	return nil
}

func isWindow(value *ast.Term) error {
	_, err := parseWindow(textOf(value))
	return err
}

// parseWindow reads a Go duration, or a whole number of days.
func parseWindow(text string) (time.Duration, error) {
	if days, ok := strings.CutSuffix(text, "d"); ok {
		if n, err := strconv.ParseUint(days, 10, 16); err == nil {
			text = fmt.Sprint(n*24, "h")
		}
	}
	window, err := time.ParseDuration(text)
	if err != nil || window <= 0 {
		return 0, errors.New(`must be a time above zero, such as "10s", "5m", "24h" or "7d"`)
	}
	return window, nil
}

func isDenyOrHold(value *ast.Term) error {
	if over := textOf(value); over != "deny" && over != "hold" {
		return errors.New(`must be "deny" or "hold"`)
	}
	return nil
}

func isMaskCheck(value *ast.Term) error {
	if !slices.Contains(MaskChecks, textOf(value)) {
		return fmt.Errorf("must be one of %s", strings.Join(MaskChecks, ", "))
	}
	return nil
}

func isRisk(value *ast.Term) error {
	if risk := textOf(value); risk != RiskRead && risk != RiskWrite && risk != RiskDestructive {
		return errors.New(`must be "read", "write" or "destructive"`)
	}
	return nil
}

func isCollection(value *ast.Term) error {
	switch value.Value.(type) {
	case *ast.Array, ast.Set:
		return nil
	}
	return wrongType("an array or a set", value)
}

func isPath(value *ast.Term) error {
	keys, ok := value.Value.(*ast.Array)
	if !ok || keys.Len() == 0 || keys.Until(func(key *ast.Term) bool { return isText(key) != nil }) {
		return errors.New(`must be an array of one or more strings, such as ["customers", "*", "iban"]`)
	}
	return nil
}

// goodRegexps spares compiling the same patterns at every evaluation.
var goodRegexps, _ = lru.New[string, struct{}](1024)

func isRegexp(value *ast.Term) error {
	pattern := textOf(value)
	if _, ok := goodRegexps.Get(pattern); ok {
		return nil
	}
	if err := isName(value); err != nil {
		return err
	}
	if _, err := regexp.Compile(pattern); err != nil {
		reason, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "error parsing regexp: "), ":")
		return fmt.Errorf("must be an RE2 regular expression, but has a fault: %s", reason)
	}
	goodRegexps.Add(pattern, struct{}{})
	return nil
}
