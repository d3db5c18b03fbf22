package policy

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/rego"
)

// Each reads the input in a way that a cache could overlook.
var awkwardBodies = []string{
	`{ who := input.caller; who.id == "token:a" }`,
	`object.get(input, ["upstream", "name"], "") == "docs"`,
	`{ some key in ["name", "status"]; input.tool[key] == "new" }`,
	`{ some section in ["tool", "upstream"]; input[section].name == "board" }`,
	`{ walk(input.caller, [_, "interns"]) }`,
	`count({input.tool, {"name": "send", "status": "accepted", "annotations": {"destructiveHint": false}, "http": {"method": "", "path": ""}}}) == 1`,
	`me.via == "oidc"`,
	`{ every group in input.caller.groups { group != input.upstream.name } }`,
	`[group | some group in input.caller.groups; input.tool.status == "new"] != []`,
	`{ some name in ["docs", "board"]; count([1 | input.upstream.name == name; input.caller.groups[_]]) > 1 }`,
	`not input.caller.attributes.team == "red"`,
	`not { input.tool.status == "new"; input.caller.via == "oidc" }`,
	`{ input.tool.status == "changed" or input.upstream.launch == "2" and input.caller.via == "token" }`,
	`$"{input.tool.name}@{input.upstream.name}" == "send@docs"`,
	`{ mine.is_intern with input.caller.groups as [input.tool.name] }`,
	`{ mine.either with input.tool.status as "accepted" }`,
	`{ mine.either with input as {"caller": {"id": input.tool.name}} }`,
	`{ mine.either with mine.is_intern as false }`,
	`{ mine.is("send") with mine.is as mine.at }`,
	`mine.either`,
	`mine.level == 2`,
	`mine.fallback == ["oidc"]`,
	`mine.by_name.send.docs`,
	`mine.is(input.action.name)`,
	`input.time.minute_of_day < 600`,
	`input.time.weekday == "Friday"`,
	`{ input.tool.name == "send"; input.time.unix % 2 == 0 }`,
	`{ input.tool.name == "create"; input.action.arguments.n > 1 }`,
	`{ input.caller.id == "token:b"; to_number(input.upstream.launch) > 1 }`,
	`input.caller.groups == ["a", "b"]`,
}

func awkwardPolicies() files {
	var rules strings.Builder
	for i, body := range awkwardBodies {
		fmt.Fprintf(&rules, "deny contains {`rule`: `r%d`, `message`: ``} if %s\n", i, body)
	}
	const imports = "import future.keywords.or\nimport future.keywords.and\nimport input.caller as me\nimport data.postern.lib.mine\n"
	return files{
		"app.rego": appProfile["app.rego"],
		"request.rego": "package postern.request\n" + imports + rules.String() + `
			lookup["a"] := {"tool": "get"} if input.tool.name == "drop"
			mark contains {"name": input.caller.id, "for": "1h"} if input.facts.a.n > 1
			allow := false if { input.caller.id == "password"; input.tool.name == "share" }`,
		"list.rego":     "package postern.list\n" + imports + `hide if { input.item.name == "share"; mine.either }`,
		"response.rego": "package postern.response\n" + denyIf + `{ input.kind == "error"; input.result.n == 2 }`,
		"mine.rego": `package postern.lib.mine
			is_intern if "interns" in input.caller.groups
			either if is_intern
			either if input.tool.status == "new"
			either if trim_space(input.caller.id) in {"token:a", "send"}
			level := 1 if input.tool.name == "send"
			else := 2 if input.upstream.name == "docs"
			else := count(input.caller.groups)
			default fallback := [via | via := input.caller.via]
			by_name[input.tool.name][input.upstream.name] := true
			is(name) if name == input.tool.name
			at(_) if input.upstream.name == "board"`,
	}
}

const busySettings = `{
	"origins": ["https://*.example.org"], "read_only": ["group:interns"], "calls_per_minute": 60, "withhold_unaccepted": true,
	"tools": [{"callers": ["token:*"], "except_callers": ["token:b"], "deny": ["dr*"]}, {"upstreams": ["board"], "allow": ["c*", "send"]}],
	"risk": [{"tools": ["share"], "risk": "read"}],
	"caps": [{"name": "n", "tools": ["create"], "max": 9, "weight": {"sum": "n"}}, {"name": "all", "tools": ["s*"], "max": 9}],
	"holds": [{"risk": "destructive"}, {"tools": ["send"], "callers": ["token:*"], "release_after": "30s"}],
	"sizes": [{"tools": ["send"], "arguments": {"text": 3}}],
	"masks": {"keys": ["iban"], "unmasked": [{"tools": ["create"], "callers": ["password"]}]}}`

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func rawOf(r *rand.Rand, choices ...string) json.RawMessage { return []byte(pick(r, choices...)) }

// mutate changes one thing, since a wrong cache shows on inputs that nearly agree.
func mutate(r *rand.Rand, d *document) {
	pick(r,
		func() { d.Method = pick(r, "tools/call", "tools/call", "tools/call", "ping", "other") },
		func() {
			d.Tool.Name = pick(r, "send", "create", "drop", "share", "command", "interns")
			d.Action.Name = d.Tool.Name
		},
		func() { d.Action.Name = pick(r, "send", "share", "drop") },
		func() { d.Action.Risk = pick(r, RiskRead, RiskWrite, RiskDestructive) },
		func() {
			d.Action.Arguments = rawOf(r, "", `{"n":1}`, `{"n":2,"text":"[postern:redacted]"}`, `{"type":"drop","params":{}}`)
		},
		func() { d.Tool.Status = pick(r, "accepted", "new", "changed") },
		func() { d.Tool.Annotations = rawOf(r, "", `{"readOnlyHint":true}`, `{"destructiveHint":false}`) },
		func() { d.Upstream.Name = pick(r, "docs", "board") },
		func() { d.Upstream.Profile = pick(r, "mcp", "app") },
		func() { d.Upstream.Launch = pick(r, "1", "2", "x") },
		func() { d.Caller.ID = pick(r, "token:a", "token:b", "password") },
		func() { d.Caller.Via = pick(r, "token", "oidc") },
		func() {
			d.Caller.Groups = pick(r, nil, []string{"interns"}, []string{"a", "b"}, []string{"ab"}, []string{"docs"})
		},
		func() { d.Caller.Scopes = pick(r, nil, []string{"mcp:read"}, []string{"mcp:write"}) },
		func() { d.Caller.Attributes = rawOf(r, "", `{"team":"red"}`) },
		func() { d.Facts = pick(r, nil, map[string]json.RawMessage{"a": rawOf(r, `{"n":1}`, `{"n":2}`)}) },
		func() { d.kind = pick(r, "tool", "tool", "question", "error", "password", "token") },
		func() { d.item = rawOf(r, `{"name":"send"}`, `{"name":"share"}`) },
		func() { d.result = rawOf(r, `{"n":2}`, `{"method":"sampling/createMessage"}`) },
		func() { d.host = pick(r, "localhost:1", "mcp.example.com", "other.example") },
		func() { d.origin = pick(r, "", "http://localhost:1", "https://a.example.org", "https://other.example") },
		func() { d.Address = pick(r, "192.0.2.1", "192.0.2.2") },
		func() { d.now = time.Unix(r.Int64N(3*86400), 0).UTC() },
	)()
}

// plain is OPA as it comes: whole rules, the whole input, indexing, and no cache.
type plain struct {
	t       *testing.T
	program *program
	queries map[string]rego.PreparedEvalQuery
}

func (p *plain) value(s *stage, rule ast.Ref, d *document) (*ast.Term, error) {
	query, ok := p.queries[rule.String()]
	if !ok {
		var err error
		query, err = rego.New(rego.Query(rule.String()), rego.Compiler(p.program.compiler), rego.Store(p.program.store),
			rego.StrictBuiltinErrors(true)).PrepareForEval(p.t.Context())
		must(p.t, err)
		p.queries[rule.String()] = query
	}
	e := &evaluation{stage: s, document: d, input: ast.ObjectTerm()}
	must(p.t, e.convertAll())
	results, err := query.Eval(p.t.Context(), rego.EvalParsedInput(e.input.Value))
	if err != nil || len(results) == 0 {
		return nil, err
	}
	return ast.NewTerm(ast.MustInterfaceToValue(results[0].Expressions[0].Value)), nil
}

func (p *plain) decision(s *stage, d *document) (*Decision, error) {
	decision, allowed := &Decision{}, true
	if s == requestStage {
		value, err := p.value(s, s.ref("lookup"), d)
		lookups, _ := lookupsOf(value)
		if lookups = slices.DeleteFunc(lookups, func(l Lookup) bool { return d.Facts[l.Name] != nil }); err != nil || len(lookups) > 0 {
			return &Decision{Lookups: lookups}, err
		}
	}
	for _, rule := range s.rules {
		if len(p.program.compiler.GetRulesExact(s.ref(rule))) == 0 {
			continue
		}
		value, err := p.value(s, s.ref(rule), d)
		if err != nil {
			return nil, err
		}
		allowed = allowed && (rule != "allow" || isTrue(value))
		for _, entry := range elementsOf(value) {
			must(p.t, decision.addEntry(rule, entry))
		}
	}
	if !allowed && len(decision.Denials) == 0 {
		decision.Denials = []Denial{notAllowed}
	}
	return decision, nil
}

// describe gives equal text for answers that differ only in order.
func describe(answer any, err error) string {
	if err != nil {
		return "error"
	}
	if d, ok := answer.(*Decision); ok {
		return fmt.Sprint(sorted(d.Denials), sorted(d.Holds), sorted(d.Limits), sorted(d.Lookups), sorted(d.Masks), sorted(d.Filters), sorted(d.Marks))
	}
	return fmt.Sprint(answer)
}

func sorted[T any](list []T) (texts []string) {
	for _, item := range list {
		texts = append(texts, fmt.Sprint(item))
	}
	slices.Sort(texts)
	return texts
}

func TestCacheAgreesWithPlainEvaluation(t *testing.T) {
	for name, c := range map[string]struct {
		files    files
		settings string
	}{
		"defaults":     {},
		"all settings": {appProfile, busySettings},
		"awkward":      {awkwardPolicies(), `{"masks": {"defaults": false}}`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			options := c.files.lean(t, c.settings)
			if c.files == nil {
				options = Options{}
			}
			found, err := readSources(options, false)
			must(t, err)
			program, err := compile(found, options)
			must(t, err)
			set, err := loadSet(found, options)
			must(t, err)

			oracle := &plain{t, program, map[string]rego.PreparedEvalQuery{}}
			r, d := rand.New(rand.NewPCG(1, 2)), &document{RequestInput: *call("send", ""), now: time.Unix(0, 0)}
			for range 500 {
				mutate(r, d)
				compareAnswers(t, set, oracle, d)
			}
		})
	}
}

func compareAnswers(t *testing.T, set *Set, oracle *plain, d *document) {
	agree := func(name, got, want string) {
		if got != want {
			t.Fatalf("%s of %+v:\ncached %s\n plain %s", name, *d, got, want)
		}
	}
	for _, q := range []*question[*Decision]{set.http, set.login, set.request, set.response} {
		agree(q.stage.name, describe(q.ask(t.Context(), set, *d)), describe(oracle.decision(q.stage, d)))
	}
	hide, err := oracle.value(listStage, listStage.ref("hide"), d)
	agree("hide", describe(set.hide.ask(t.Context(), set, *d)), describe(isTrue(hide), err))
	value, err := oracle.value(requestStage, actionRule, d)
	action, _ := actionOf(value)
	agree("action", describe(set.action.ask(t.Context(), set, *d)), describe(action, err))
}

// The property test proves little about a rule that always, or never, fires.
func TestAwkwardRulesGoBothWays(t *testing.T) {
	set := load(t, awkwardPolicies(), `{"masks": {"defaults": false}}`)
	r, d := rand.New(rand.NewPCG(1, 2)), &document{RequestInput: *call("send", ""), now: time.Unix(0, 0)}
	fired, decided := map[string]int{}, 0
	for range 500 {
		mutate(r, d)
		if decision, err := set.request.ask(t.Context(), set, *d); err == nil && len(decision.Lookups) == 0 {
			decided++
			for _, denial := range decision.Denials {
				fired[denial.Rule]++
			}
		}
	}
	for i, body := range awkwardBodies {
		if n := fired[fmt.Sprint("r", i)]; n == 0 || n == decided {
			t.Errorf("fired %d times in %d: %s", n, decided, body)
		}
	}
}

func TestDefaultsAreAnsweredFromTheCache(t *testing.T) {
	set := load(t, nil, "")
	for _, f := range set.Explain(t.Context(), call("t", `{}`)) {
		if slices.ContainsFunc(f.Reads, func(read string) bool { return strings.HasPrefix(read, "action.arguments") || read == "facts" }) {
			t.Errorf("the shipped %s %q reads %v of every call; test the profile or the tool first", f.Effect, f.Name, f.Reads)
		}
	}
	ask := wholeCall(t, set)
	ask()
	set.compiler = nil // any evaluation would now fail
	ask()
	other := call("another_tool", `{"different": "arguments"}`)
	other.Caller.ID = "token:other"
	wantEqual(t, deniedBy(decide(t, set, other)), "")
}

func TestUnreadArgumentsAreNotParsed(t *testing.T) {
	set := load(t, inRequest(denyIf+`{ input.tool.name == "refund"; input.action.arguments.n > 1 }`), "")
	decide(t, set, call("search", `{"n": 1e999999999}`))
	_, err := set.Request(t.Context(), call("refund", `{"n": 1e999999999}`))
	wantError(t, err, "input.action.arguments")
}

func TestCacheStaysBoundedUnderConcurrentUse(t *testing.T) {
	var c cache[string]
	host := fields[slices.IndexFunc(fields, func(f *field) bool { return f.top() == "host" })]
	var group sync.WaitGroup
	for worker := range 4 {
		group.Go(func() {
			for i := range 10_000 {
				d := &document{host: fmt.Sprint(worker%2, "-", i)}
				c.put(d, []*field{host}, d.host)
				if hit := c.get(d); hit != nil && hit.answer != d.host {
					t.Errorf("%s got the answer for %s", d.host, hit.answer)
				}
			}
		})
	}
	group.Wait()
	if kept := len(c.root.children); kept*nodeBytes > cacheBytes {
		t.Errorf("%d answers are kept", kept)
	}
	long := &document{host: strings.Repeat("a", maxKeyBytes+1)}
	if c.put(long, []*field{host}, ""); c.get(long) != nil {
		t.Error("an overlong value was kept")
	}
}
