package policy

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/storage"

	"github.com/postern-mcp/postern/policy/lint"
)

// Set is one revision of the policy. It never changes, and is safe for
// concurrent use. An error from any of its methods means: refuse.
type Set struct {
	revision   string
	digest     string // of the files alone
	sources    *sources
	data       *dataTree
	settings   map[string]any
	names      *lint.Names
	profiles   []string
	ownStrings map[string]bool // every string in the team's own files
	compiler   *ast.Compiler
	store      storage.Store
	shortlists *shortlists
	location   *time.Location
	clock      func() time.Time
	timeout    time.Duration

	maxPendingHolds int
	maxSourceHolds  int
	dropArguments   []string
	hasOwnMasks     bool
	givesRoles      bool
	trial           *Set
	parts           func() []*part // for Explain
	replaced        []Replacement
	rules           func() inventory
	earlier         []*Set // revisions that are in force as well, oldest first; see overlap.go

	http, login, request, response, inbound, masks *question[*Decision]
	hasToolLists, forbidden                        *question[bool]
	hide, restricted                               *question[bool]
	action                                         *question[Action]
	role                                           *question[Role]
	annotations                                    *question[json.RawMessage]
	credentials                                    *question[[]Mask]
}

// loadSet compiles the live policy and its trial. If only the trial is at fault,
// it returns the live policy with the error.
func loadSet(found *sources, options Options) (*Set, error) {
	p, err := compile(found, options)
	if err != nil {
		return nil, err
	}
	set, err := newSet(p, found, options)
	if err != nil {
		return nil, err
	}
	if err = found.trialErr; err == nil && found.trial != nil {
		var tried *program
		if tried, err = compile(found.trial, options); err == nil {
			maps.Copy(p.read, tried.read)
			set.trial, err = newSet(tried, found.trial, options)
		}
	}
	if err != nil {
		return set, err
	}
	if err := checkSettingsAreRead(p.settings.given, p.read); err != nil {
		return nil, p.ownData.locate(err)
	}
	return set, nil
}

func newSet(p *program, found *sources, options Options) (*Set, error) {
	data, err := json.Marshal(p.data)
	if err != nil {
		return nil, err
	}
	settings, err := storage.ReadOne(context.Background(), p.store, storage.Path{settingsKey})
	if err != nil {
		return nil, err
	}
	useShortlists(p.compiler)
	eachBranch(p.compiler, markReads)
	location := cmp.Or(options.Location, time.Local)
	s := &Set{
		revision:   hashOf(found.digest(), string(data))[:12],
		digest:     found.wholeDigest(),
		sources:    found,
		data:       p.ownData,
		settings:   p.settings.values,
		parts:      sync.OnceValue(func() []*part { return partsOf(p) }),
		rules:      sync.OnceValue(func() inventory { return inventoryOf(p, found) }),
		replaced:   replacedBy(found.files),
		names:      p.names,
		profiles:   []string{"mcp"},
		ownStrings: map[string]bool{},
		compiler:   p.compiler,
		store:      p.store,
		shortlists: newShortlists(settings, options.Prefixes),
		location:   location,
		clock:      func() time.Time { return time.Now().In(location) },
		timeout:    evaluationTimeout,

		maxPendingHolds: p.settings.count(maxPendingHoldsKey),
		maxSourceHolds:  p.settings.count(maxSourceHoldsKey),
		dropArguments:   p.settings.texts(dropArgumentsKey),
		givesRoles:      givesRoles(p),

		http:         &question[*Decision]{stage: httpStage, decide: setRules(p.compiler, httpStage, isSetRule)},
		login:        &question[*Decision]{stage: loginStage, decide: setRules(p.compiler, loginStage, func(name string) bool { return name != "role" })},
		role:         &question[Role]{stage: loginStage, decide: ruleQuery(loginStage.ref("role"), roleOf).run},
		request:      &question[*Decision]{stage: requestStage, decide: requestRules(p.compiler)},
		response:     &question[*Decision]{stage: responseStage, decide: setRules(p.compiler, responseStage, isSetRule)},
		inbound:      &question[*Decision]{stage: inboundStage, decide: setRules(p.compiler, inboundStage, isSetRule)},
		masks:        &question[*Decision]{stage: requestStage, decide: setRules(p.compiler, requestStage, func(name string) bool { return name == "mask" })},
		hide:         &question[bool]{stage: listStage, decide: ruleQuery(listStage.ref("hide"), flagOf).run},
		hasToolLists: &question[bool]{stage: listStage, decide: ruleQuery(hasToolListsRule, flagOf).run},
		forbidden:    &question[bool]{stage: listStage, decide: ruleQuery(forbiddenRule, flagOf).run},
		restricted:   &question[bool]{stage: listStage, decide: ruleQuery(restrictedRule, flagOf).run},
		action:       &question[Action]{stage: requestStage, decide: ruleQuery(actionRule, actionOf).run},
		annotations:  &question[json.RawMessage]{stage: listStage, decide: ruleQuery(annotationsRule, optionalJSON).run},
		credentials:  &question[[]Mask]{stage: requestStage, decide: ruleQuery(credentialsRule, masksOf).run},
	}
	for name, module := range p.parsed {
		if !isShipped(name) {
			noteStrings(module, s.ownStrings)
			s.hasOwnMasks = s.hasOwnMasks || stageOf(module.Package.Path) != nil && slices.ContainsFunc(module.Rules, masksOrFilters)
		}
		if pkg := module.Package.Path; pkg.HasPrefix(profileRoot) {
			s.profiles = append(s.profiles, profileOf(pkg[:len(profileRoot)+1]))
		}
	}
	return s, nil
}

// Revision names the policies and settings, and changes when they do.
func (s *Set) Revision() string {
	revision := s.revision
	for _, earlier := range s.earlier {
		revision = hashOf(revision, earlier.revision)[:len(revision)]
	}
	return revision
}

// At returns the same policy with input.time fixed.
func (s *Set) At(moment time.Time) *Set {
	fixed := *s
	fixed.clock = func() time.Time { return moment.In(s.location) }
	return &fixed
}

// HasProfile reports whether an upstream may have the named profile.
func (s *Set) HasProfile(name string) bool { return slices.Contains(s.profiles, name) }

// MaxPendingHolds is how many of one caller's calls may wait for a person at once.
// A source has a limit of its own, because each of its threads may have a reply waiting.
func (s *Set) MaxPendingHolds(caller Caller) int {
	if caller.Via == "source" {
		return s.maxSourceHolds
	}
	return s.maxPendingHolds
}

// DroppedArguments names the arguments that are taken out of a call whose tool does not know them.
func (s *Set) DroppedArguments() []string { return s.dropArguments }

// HTTP asks postern.http.
func (s *Set) HTTP(ctx context.Context, in *HTTPInput) (*Decision, error) {
	return askAll(ctx, s, in.document(), func(s *Set) *question[*Decision] { return s.http }, stricterDecision)
}

// Login asks postern.login.
func (s *Set) Login(ctx context.Context, in *LoginInput) (*Decision, error) {
	return askAll(ctx, s, in.document(), func(s *Set) *question[*Decision] { return s.login }, stricterDecision)
}

// Request asks postern.request. While the decision has Lookups, the caller must
// run them and ask again with their results in Facts.
func (s *Set) Request(ctx context.Context, in *RequestInput) (*Decision, error) {
	return askAll(ctx, s, in.document(), func(s *Set) *question[*Decision] { return s.request }, stricterDecision)
}

// Masks asks postern.request for its masks alone, which no fault in another rule takes away.
func (s *Set) Masks(ctx context.Context, in *RequestInput) ([]Mask, error) {
	decision, err := askAll(ctx, s, in.document(), func(s *Set) *question[*Decision] { return s.masks }, stricterDecision)
	if err != nil {
		return nil, err
	}
	return decision.Masks, nil
}

// Response asks postern.response.
func (s *Set) Response(ctx context.Context, in *ResponseInput) (*Decision, error) {
	return askAll(ctx, s, in.document(), func(s *Set) *question[*Decision] { return s.response }, stricterDecision)
}

// Inbound asks postern.inbound.
func (s *Set) Inbound(ctx context.Context, in *InboundInput) (*Decision, error) {
	return askAll(ctx, s, in.document(), func(s *Set) *question[*Decision] { return s.inbound }, stricterDecision)
}

// Hide asks postern.list whether to hide an item.
func (s *Set) Hide(ctx context.Context, in *ListInput) (bool, error) {
	return askAll(ctx, s, in.document(), func(s *Set) *question[bool] { return s.hide }, either)
}

// Action takes a request whose action is as the client sent it, and returns what
// the upstream's profile makes of that, with its risk. To learn the risk of a
// listed tool, ask about a call to it with no arguments.
func (s *Set) Action(ctx context.Context, in *RequestInput) (Action, error) {
	action, err := askAll(ctx, s, in.document(), func(s *Set) *question[Action] { return s.action }, stricterAction)
	if err != nil {
		return Action{}, err
	}
	action.Name, action.Secrets = cmp.Or(action.Name, in.Action.Name), in.Action.Secrets
	if action.Arguments == nil {
		action.Arguments = in.Action.Arguments
	}
	return action, nil
}

// Annotations returns the object that the upstream's profile lays over a listed
// tool's annotations, or nil. It is shared, and must not be changed.
func (s *Set) Annotations(ctx context.Context, in *ListInput) (json.RawMessage, error) {
	return s.annotations.ask(ctx, s, in.document())
}

// definitionsOf returns the definitions of those of a stage's rules that are wanted.
func definitionsOf(modules map[string]*ast.Module, s *stage, wanted func(name string) bool) (rules []*ast.Rule) {
	for _, module := range inOrder(modules) {
		for _, rule := range module.Rules {
			if askedBy(module, rule) == s && wanted(ruleName(rule)) {
				rules = append(rules, rule)
			}
		}
	}
	return rules
}

func isSetRule(name string) bool { return shapes[name].isSet }

// setRules returns a function that joins the entries of those of a stage's set rules that are wanted.
func setRules(compiler *ast.Compiler, s *stage, wanted func(name string) bool) func(*evaluation) (*Decision, error) {
	var definitions []*query[*Decision]
	for _, rule := range definitionsOf(compiler.Modules, s, wanted) {
		definitions = append(definitions, definitionQuery(rule))
	}
	return func(e *evaluation) (*Decision, error) {
		decision := &Decision{}
		for _, definition := range definitions {
			part, err := definition.run(e)
			if err != nil {
				return nil, err
			}
			decision.include(part)
		}
		if len(decision.Denials) > 1 {
			decision.Denials = slices.SortedFunc(slices.Values(decision.Denials), func(a, b Denial) int {
				return cmp.Or(cmp.Compare(a.Rule, b.Rule), cmp.Compare(a.Message, b.Message))
			})
		}
		return decision, nil
	}
}

var notAllowed = Denial{Rule: "not-allowed", Message: "No policy allows this request."}

func requestRules(compiler *ast.Compiler) func(*evaluation) (*Decision, error) {
	lookup := ruleQuery(requestStage.ref("lookup"), lookupsOf)
	allow := ruleQuery(requestStage.ref("allow"), flagOf)
	others := setRules(compiler, requestStage, isSetRule)
	return func(e *evaluation) (*Decision, error) {
		lookups, err := lookup.run(e)
		if err != nil {
			return nil, err
		}
		if pending := e.unanswered(lookups); len(pending) > 0 {
			return &Decision{Lookups: pending}, nil
		}
		allowed, err := allow.run(e)
		if err != nil {
			return nil, err
		}
		decision, err := others(e)
		if err == nil && !allowed && len(decision.Denials) == 0 {
			decision.Denials = []Denial{notAllowed}
		}
		return decision, err
	}
}

func (e *evaluation) unanswered(lookups []Lookup) (pending []Lookup) {
	for _, lookup := range lookups {
		e.allReads = appendNew(e.allReads, factsField)
		if _, answered := e.document.Facts[lookup.Name]; !answered {
			pending = append(pending, lookup)
		}
	}
	return pending
}

func flagOf(value *ast.Term) (bool, error) { return isTrue(value), nil }

func optionalJSON(value *ast.Term) (json.RawMessage, error) {
	if value == nil {
		return nil, nil
	}
	return formatJSON(value)
}

func actionOf(value *ast.Term) (Action, error) {
	if value == nil || shapes["action"].check(value) != nil || member(value, "risk") == nil {
		return Action{}, fmt.Errorf("%v gave no action with a risk; compare your lib/action.rego with the shipped one", actionRule)
	}
	arguments, err := optionalJSON(member(value, "arguments"))
	return Action{Name: textOf(member(value, "name")), Arguments: arguments, Risk: textOf(member(value, "risk"))}, err
}
