package policy

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/policy/lint"
)

func seenTool(name, schema string) lint.Tool {
	return lint.Tool{Name: name, Schemas: []json.RawMessage{json.RawMessage(schema)}}
}

// office is what a server has seen after a while.
func office() lint.Seen {
	const file = `{"properties": {"path": {"type": "string"}, "content": {"type": "string"}}, "required": ["path"]}`
	return lint.Seen{
		Upstreams: []lint.Upstream{
			{Name: "docs", Profile: "mcp", Prefix: "docs_", Tools: []lint.Tool{
				seenTool("read_file", file), seenTool("write_file", file), seenTool("get_user", `{}`), seenTool("delete_entities", `{}`),
				seenTool("edit_file", `{"properties": {"edits": {"type": "array", "items": {"$ref": "#/$defs/edit"}}},
					"$defs": {"edit": {"type": "object", "properties": {"newText": {"type": "string"}, "next": {"$ref": "#/$defs/edit"}}}}}`),
			}},
			{Name: "board", Profile: "mcp", Prefix: "board_", Tools: []lint.Tool{
				seenTool("create_issue", `{"properties": {"owner": {"type": "string"}, "repo": {"type": "string"}, "count": {"type": "integer"},
					"force": {"type": "boolean"}, "state": {"anyOf": [{"type": "string", "enum": ["open", "closed"]}, {"type": "null"}]},
					"version": {"type": "string"}, "fields": {"type": "object"}}, "required": ["repo"]}`),
				seenTool("refund", `{"properties": {"euros": {"type": "number"}}}`),
			}},
		},
		Sources: []string{"support"}, Paths: []string{"/files/{id}"}, Issuers: []string{"https://id.example.com/"},
		HasCallers: true, Callers: []string{"password", "token:ci", "token:nightly", "token:intern-1", "oidc:https://id.example.com/#00u8"},
		Groups: []string{"interns", "team-a", "/staff/finance", "CN=Ops,OU=Groups"}, Emails: []string{"dave@example.com"}, Attributes: []string{"customer"},
	}
}

const ruleHeader = "import data.postern.lib.match\nimport input.action.arguments\n"

// inOneFile gives each body a deny rule on a line of its own, so that one load serves all. What follows a ¶ stands on the next line.
func inOneFile(bodies []string) (files, func(i int) []string) {
	var text strings.Builder
	for _, body := range bodies {
		condition, helper, _ := strings.Cut(body, "¶")
		fmt.Fprintf(&text, "%s{ %s }\n%s\n", denyIf, condition, helper)
	}
	return inRequest(ruleHeader + text.String()), func(i int) []string {
		return []string{fmt.Sprintf("own.rego:%d: ", 4+2*i), fmt.Sprintf("own.rego:%d: ", 5+2*i)}
	}
}

// wantAt checks the lines that are about one place. For want "", there must be none.
func wantAt(t *testing.T, lines []string, places []string, what, want string) {
	t.Helper()
	lines = slices.DeleteFunc(slices.Clone(lines), func(line string) bool {
		return !slices.ContainsFunc(places, func(place string) bool { return strings.Contains(line, place) })
	})
	if got := strings.Join(lines, "\n"); want == "" && got != "" || len(lines) > 1 || !strings.Contains(got, want) {
		t.Errorf("%s\n   got: %s\n  want: %s", what, got, want)
	}
}

// findingLines ends each mistake with !, and each other finding with ~.
func findingLines(t *testing.T, set *Set, seen lint.Seen) (lines []string) {
	for _, f := range set.Lint(t.Context(), seen, map[string]map[string]Tool{"docs": {"read_file": {Annotations: json.RawMessage(`{"readOnlyHint": true}`)}}}) {
		lines = append(lines, f.String()+": "+f.Message+map[bool]string{true: "!", false: "~"}[f.Mistake])
	}
	return lines
}

func TestAValueThatAFieldNeverHasDoesNotLoad(t *testing.T) {
	t.Parallel()
	cases := map[string]string{
		`input.action.risk == "destrutive"`:                            `did you mean "destructive"?`,
		`"high" == input.action.risk`:                                  `choose from read, write, destructive`,
		`input.action.risk != "Read"`:                                  `did you mean "read"?`,
		`not input.action.risk in {"read", "wirte"}`:                   `did you mean "write"?`,
		`some risk in ["read", "delete"]; risk == input.action.risk`:   `"delete" is never`,
		`action := input.action; action.risk = "writes"`:               `did you mean "write"?`,
		`_is("destrutive")¶_is(risk) if input.action.risk == risk`:     `did you mean "destructive"?`,
		`_risk == "reed"¶_risk := input.action.risk`:                   `did you mean "read"?`,
		`input.action.risk >= "write"`:                                 `by the alphabet`,
		`input.method == "tool/call"`:                                  `did you mean "tools/call"?`,
		`startswith(input.method, "tool/")`:                            `did you mean "tools/*"?`,
		`input.method == "write_file"`:                                 `input.action.name`,
		`input.method == "sampling/createMessage"`:                     `sent by apps`,
		`input.time.weekday == "saturday"`:                             `did you mean "Saturday"?`,
		`_days[input.time.weekday]¶_days := {"Sat"}`:                   `choose from Monday`,
		`lower(input.time.weekday) == "Sunday"`:                        `did you mean "sunday"?`,
		`input.time.minute_of_day > 1700`:                              `0 to 1440`,
		`input.time.minute_of_day > "540"`:                             `cannot be ordered`,
		`input.caller.id == "ci"`:                                      `did you mean "token:ci"?`,
		`input.caller.id == "token: ci"`:                               `did you mean "token:ci"?`,
		`input.caller.id == "token:*"`:                                 `match.caller`,
		`input.caller.id == "group:interns"`:                           `match.caller(["group:interns"])`,
		`input.caller.id == "oidc:dave@example.com"`:                   `input.caller.email`,
		`startswith(input.caller.id, "tokens:")`:                       `no caller's id`,
		`"group:interns" in input.caller.groups`:                       `did you mean "interns"?`,
		`some group in input.caller.groups; group == "group:a"`:        `did you mean "a"?`,
		`count({g | some g in input.caller.groups} & {"group:b"}) > 0`: `did you mean "b"?`,
		`every g in input.caller.groups { g != "group:c" }`:            `did you mean "c"?`,
		`input.caller.email == "Dave@example.com"`:                     `did you mean "dave@example.com"?`,
		`input.caller.via == "oauth2"`:                                 `is never its value`,
		`not "mcp:wirte" in input.caller.scopes`:                       `did you mean "mcp:write"?`,
		`input.tool.status == "unaccepted"`:                            `is never its value`,
		`input.address == "10.0.0.0/8"`:                                `net.cidr_contains`,
		`input.action.name in "write_file"`:                            `never holds for a text`,
		`"write" in input.action.name`:                                 `never holds for a text`,
		`input.tool.http.method == "delete"`:                           `did you mean "DELETE"?`,
		`match.caller(["interns"])`:                                    `no caller's id`,
		`match.tool(["write_.*"])`:                                     `did you mean "write_*"?`,
	}
	bodies := slices.Sorted(maps.Keys(cases))
	own, placesOf := inOneFile(bodies)
	own["http.rego"] = "package postern.http\n" + denyIf + `input.method == "post"`
	own["list.rego"] = "package postern.list\nhide if input.kind == \"tools\""
	_, err := Load(own.lean(t, ""))
	wantError(t, err, `http.rego:2: input.method: "post" is no method; did you mean "POST"?`, `list.rego:2: input.kind: "tools" is never its value; did you mean "tool"?`)
	for i, body := range bodies {
		wantAt(t, strings.Split(err.Error(), "\n"), placesOf(i), body, cases[body])
	}
}

func TestRulesAreHeldAgainstWhatWasSeen(t *testing.T) {
	t.Parallel()
	const issue = `input.action.name == "create_issue"; `
	cases := map[string]string{
		`input.upstream.name == "dosc"`:                                                              `did you mean "docs"?!`,
		`input.upstream.name == "billing"`:                                                           `no upstream fits "billing"~`,
		`input.upstream.profile == "githib"`:                                                         `did you mean "github"?!`,
		`input.action.name == "wrte_file"`:                                                           `did you mean "write_file"?!`,
		`input.tool.name in {"read_file", "writeFile"}`:                                              `did you mean "write_file"?!`,
		`input.action.name == "docs_write_file"`:                                                     `did you mean "write_file"?!`,
		`input.action.name == "write_*"`:                                                             `match.tool`,
		`startswith(input.action.name, "wrte_")`:                                                     `did you mean "write_*"?!`,
		`regex.match("^drop_", input.action.name)`:                                                   `no tool fits "^drop_"~`,
		`input.action.name in _risky¶_risky := {"refnud"}`:                                           `did you mean "refund"?!`,
		`input.action.name in data.settings.mine`:                                                    `did you mean "edit_file"?!`,
		`input.action.name == "drop_database"`:                                                       `no tool fits "drop_database"~`,
		`input.upstream.name == "docs"; input.action.name == "refund"`:                               `did you mean the upstream "board"?!`,
		`input.action.risk in _some¶_some := {"write", "destrutive"}`:                                `did you mean "destructive"?!`,
		issue + `arguments.onwer == "acme"`:                                                          `create_issue has no argument "onwer"; did you mean "owner"?!`,
		issue + `object.get(arguments, "Owner", "") == "acme"`:                                       `did you mean "owner"?!`,
		issue + `"froce" in object.keys(arguments)`:                                                  `did you mean "force"?!`,
		issue + `arguments.path == "x"`:                                                              `create_issue has no argument "path"~`,
		`_refunds; arguments.euro > 5¶_refunds if match.tool(["refund"])`:                            `refund has no argument "euro"; did you mean "euros"?!`,
		`some edit in arguments.edits; edit.newtext == "x"`:                                          `did you mean "edits.*.newText"?!`,
		issue + `arguments.count > "100"`:                                                            `of the type number, and is compared with the string "100"!`,
		issue + `arguments.force == "true"`:                                                          `of the type boolean`,
		issue + `arguments.version > "100"`:                                                          `letter by letter`,
		issue + `arguments.state == "Closed"`:                                                        `did you mean "closed"?!`,
		issue + `arguments.owner != "acme"`:                                                          `not input.action.arguments.owner == VALUE~`,
		issue + `lower(arguments.owner) != "acme"`:                                                   `is missing`,
		issue + `_foreign¶_foreign if arguments.owner != "acme"`:                                     `is missing`,
		issue + `input.caller.id != arguments.owner`:                                                 `is missing`,
		`input.time.weekday in data.settings.days`:                                                   `did you mean "Saturday"?!`,
		`input.tool.http.path == "/api/v1/files/{name}"`:                                             `did you mean "/files/{id}"?!`,
		`input.caller.attributes.customer != "acme"`:                                                 `is missing`,
		`input.caller.attributes.custmer == "acme"`:                                                  `did you mean "customer"?!`,
		`input.tool.annotations.destructivehint`:                                                     `did you mean "destructiveHint"?!`,
		`"untrustd" in input.caller.marks`:                                                           `did you mean "untrusted"?!`,
		`"read-mial" in input.caller.marks¶mark contains {"name": "read-mail", "for": "1h"} if true`: `did you mean "read-mail"?!`,
		`"tainted" in input.caller.marks`:                                                            `no rule sets the mark "tainted"~`,
		`input.facts.colunm¶lookup["column"] := {"tool": "get_user"}`:                                `did you mean "column"?!`,
		`"Interns" in input.caller.groups`:                                                           `did you mean "interns"?!`,
		`input.caller.id == "token:nighty"`:                                                          `did you mean "token:nightly"?!`,
		`input.caller.email == "dave@exmaple.com"`:                                                   `did you mean "dave@example.com"?!`,
		`input.reply.source == "supoprt"`:                                                            `did you mean "support"?!`,
	}
	for _, sound := range []string{
		`input.upstream.name == "docs"; input.action.name in {"read_file", "write_file"}; arguments.path != "/tmp"`,
		`input.action.risk in {"write", "destructive"}; input.method == "tools/call"; not input.time.weekday in {"Saturday", "Sunday"}`,
		`lower(input.time.weekday) == "saturday"; input.time.minute_of_day >= 9 * 60; input.tool.status != ""`,
		`input.method == "skills/list"`,
		`input.method == "resources/read"; startswith(arguments.uri, "file:")`,
		`input.action.name == "resources/read"; arguments.uri == "x"`,
		`input.caller.id in {"password", "token:ci"}; startswith(input.caller.id, "oidc:"); "interns" in input.caller.groups`,
		`input.caller.id in _staff¶_staff := {"token:ci", "group:interns"}`,
		`_most[input.action.risk] > 1¶_most := {"read": 9, "default": 1}`,
		`some who in data.settings.who; who == input.caller.id`,
		`input.tool.http.method == "GET"; input.tool.http.path == "/files/{id}"; startswith(input.tool.http.path, "/files")`,
		`input.upstream.name == "docs"; input.action.name in _costly¶_costly := {"refund"}`,
		`_groups[input.upstream.name]¶_groups := {"billing": true}`,
		`"repo:admin" in input.caller.scopes; endswith(input.caller.email, "@example.com")`,
		`match.tool(["docs_write_file", "board_*"]); match.caller(["group:interns", "email:Dave@example.com"])`,
		`"untrusted" in input.caller.marks; "private:docs/a" in input.caller.marks; "read-mail" in input.caller.marks`,
		issue + `not arguments.state == "open"; arguments.count > 100; arguments.force == true; arguments.fields.anything == 1`,
		issue + `arguments.repo != "site"`,
		issue + `arguments.owner; arguments.owner != "acme"`,
		issue + `is_string(arguments.owner); arguments.owner != "acme"`,
		issue + `arguments.owner != ""`,
		issue + `object.get(arguments, "owner", "") != "acme"`,
		issue + `not _ours¶_ours if arguments.owner != "rival"`,
		issue + `arguments.version != "1"¶` + denyIf + `not arguments.version`,
		`_either¶_either if { input.action.name == "refund"; arguments.euros > 5 } else if arguments.content == "x"`,
		`not input.action.name == "refund"; arguments.content == "x"`,
		`arguments.edits[0].next.next.newText == "x"`,
		`input.action.name == "future_tool"; arguments.anything == 1`,
		`input.caller.attributes.department == "x"; input.tool.annotations.vendorHint`,
	} {
		cases[sound] = ""
	}
	bodies := slices.Sorted(maps.Keys(cases))
	own, placesOf := inOneFile(bodies)
	lines := findingLines(t, load(t, own, `{"mine": ["read_file", "edti_file"], "days": ["saturday"], "who": ["*"], "known_names": ["future_tool"]}`), office())
	for i, body := range bodies {
		wantAt(t, lines, placesOf(i), body, cases[body])
	}
}

// inOneList makes each case an entry of a setting, and returns the place of each.
func inOneList(cases map[string]string) (settings string, entries []string, places [][]string) {
	lists := map[string][]json.RawMessage{}
	entries = slices.Sorted(maps.Keys(cases))
	for _, entry := range entries {
		key, value, _ := strings.Cut(entry, " ")
		place := fmt.Sprintf("settings.%s.%d", key, len(lists[key]))
		lists[key], places = append(lists[key], json.RawMessage(value)), append(places, []string{place + ".", place + ":"})
	}
	text, _ := json.Marshal(lists)
	return string(text), entries, places
}

func TestASelectorThatCanFitNothingDoesNotLoad(t *testing.T) {
	t.Parallel()
	cases := map[string]string{
		`tools {"deny": ["write_.*"]}`:                         `did you mean "write_*"?`,
		`tools {"deny": [".*"]}`:                               `did you mean "*"?`,
		`tools {"deny": ["^write"]}`:                           `no regular expression`,
		`tools {"deny": ["(write|edit)_file"]}`:                `no regular expression`,
		`tools {"deny": ["write_fil?"]}`:                       `no regular expression`,
		`tools {"allow": ["!write_file"]}`:                     `no regular expression`,
		`tools {"deny": ["write_file,edit_file"]}`:             `an item of the list`,
		`holds {"tools": ["write_file "]}`:                     `did you mean "write_file"?`,
		`read_only "group: interns"`:                           `did you mean "group:interns"?`,
		`read_only "token: ci"`:                                `did you mean "token:ci"?`,
		`read_only "token:ci, token:nightly"`:                  `an item of the list`,
		`read_only "group:a,group:b"`:                          `an item of the list`,
		`read_only "oidc:dave@example.com"`:                    `did you mean "email:dave@example.com"?`,
		`read_only "oidc:00u8"`:                                `oidc:ISSUER#SUB`,
		`read_only "email:@example.com"`:                       `did you mean "email:*@example.com"?`,
		`holds {"risk": "write", "approvers": ["oidc:a@b.c"]}`: `did you mean "email:a@b.c"?`,
	}
	settings, entries, places := inOneList(cases)
	_, err := Load(files{}.lean(t, settings))
	wantError(t, err)
	for i, entry := range entries {
		wantAt(t, strings.Split(err.Error(), "\n"), places[i], entry, cases[entry])
	}
}

func TestSettingsAreHeldAgainstWhatWasSeen(t *testing.T) {
	t.Parallel()
	cases := map[string]string{
		`tools {"deny": ["wrte_file"]}`:                                                `no tool fits "wrte_file"; did you mean "write_file"?!`,
		`tools {"deny": ["docs_wrte_file"]}`:                                           `did you mean "docs_write_file"?!`,
		`tools {"deny": ["Write_File"]}`:                                               `did you mean "write_file"?!`,
		`tools {"deny": ["delete_entity"]}`:                                            `did you mean "delete_entities"?!`,
		`tools {"deny": ["write.*"]}`:                                                  `did you mean "write*"?!`,
		`tools {"deny": ["*_flie"]}`:                                                   `did you mean "*_file"?!`,
		`tools {"deny": ["write_file edit_file"]}`:                                     `did you mean "edit_file"?!`,
		`tools {"deny": ["docs.write_file"]}`:                                          `did you mean "write_file"?!`,
		`tools {"deny": ["mcp__postern__docs_write_file"]}`:                            `did you mean "write_file"?!`,
		`tools {"upstreams": ["docs"], "deny": ["refund"]}`:                            `did you mean the upstream "board"?!`,
		`tools {"upstreams": ["dco*"], "deny": ["refund"]}`:                            `did you mean "doc*"?!`,
		`tools {"upstreams": ["docs"], "deny": ["refund", "read_file"]}`:               `did you mean the upstream "board"?~`,
		`tools {"deny": ["set_user"]}`:                                                 `no tool fits "set_user"~`,
		`tools {"deny": ["write_file", "write_files"]}`:                                `no tool fits "write_files"~`,
		`tools {"deny": ["drop_*"]}`:                                                   `no tool fits "drop_*"~`,
		`holds {"tools": ["read_file"], "risk": "write"}`:                              `that of read_file is read~`,
		`holds {"tools": ["*_file"], "risk": "write"}`:                                 "",
		`risk {"tools": ["refnd"], "risk": "write"}`:                                   `did you mean "refund"?!`,
		`sizes {"tools": ["write_file"], "arguments": {"contents": 9}}`:                `did you mean "content"?!`,
		`sizes {"arguments": {"edits.newText": 9}}`:                                    `did you mean "edits.*.newText"?!`,
		`sizes {"arguments": {"body": 9}}`:                                             `has the argument "body"~`,
		`caps {"name": "c", "tools": ["refund"], "max": 1, "weight": {"sum": "euro"}}`: `did you mean "euros"?!`,
		`read_only "group:Interns"`:                                                    `did you mean "group:interns"?!`,
		`read_only "group:intern"`:                                                     `did you mean "group:interns"?!`,
		`read_only "group:interns,team-a"`:                                             `did you mean "group:interns"?!`,
		`read_only "group:finance"`:                                                    `did you mean "group:/staff/finance"?!`,
		`read_only "group:team-b"`:                                                     `no caller seen so far is in "group:team-b"~`,
		`read_only "token:CI"`:                                                         `did you mean "token:ci"?!`,
		`read_only "client:ci"`:                                                        `did you mean "token:ci"?!`,
		`read_only "token:interns"`:                                                    `did you mean "group:interns"?!`,
		`read_only "token:intern-2"`:                                                   `fits "token:intern-2"~`,
		`read_only "oidc:https://id.example.com#00u8"`:                                 `did you mean "oidc:https://id.example.com/#00u8"?!`,
		`read_only "oidc:https://id.example.com/#00u9"`:                                `~`,
		`read_only "oidc:https://id.example.com/#dave@example.com"`:                    `did you mean "email:dave@example.com"?!`,
		`read_only "email:dana@example.com"`:                                           `~`,
		`access {"upstreams": ["docs"], "callers": ["email:dave@example.con"]}`:        `did you mean "email:dave@example.com"?!`,
		`holds {"risk": "write", "approvers": ["admin", "group:itnerns"]}`:             `did you mean "group:interns"?!`,

		`tools {"deny": ["write_file", "docs_edit_file", "board_*", "*", "*_file"], "callers": ["token:intern-*", "oidc:*", "password"]}`: "",
		`sizes {"tools": ["*_file"], "arguments": {"Content": 9, "edits.*.newText": 9}}`:                                                  "",
		`sizes {"tools": ["create_issue"], "arguments": {"fields.title": 9, "*": 9}}`:                                                     "",
		`read_only "group:CN=Ops,OU=Groups"`: "",
		`read_only "email:*@Example.com"`:    "",
	}
	settings, entries, places := inOneList(cases)
	engine, err := Load(files{}.lean(t, settings))
	must(t, err)
	lines := findingLines(t, engine.Current(), office())
	for i, entry := range entries {
		wantAt(t, lines, places[i], entry, cases[entry])
	}
	unseen := lint.Seen{Upstreams: []lint.Upstream{{Name: "docs", Profile: "mcp"}, {Name: "board", Profile: "mcp"}}}
	if lines := findingLines(t, engine.Current(), unseen); len(lines) != 1 || !strings.Contains(lines[0], "dco*") {
		t.Errorf("before anything was seen: %q", lines)
	}
}

func TestAProfileKnowsNamesThatNoToolHas(t *testing.T) {
	t.Parallel()
	options := files{}.options(t, `{"tools": [{"deny": ["chat.delete", "chat.*", "chat.dlete", "move_flie", "move_file", "wrte_file"]}],
		"sizes": [{"tools": ["chat.send"], "arguments": {"content": 9, "contnet": 9}}]}`)
	options.Profiles = []string{"kanna", "filesystem"}
	engine, err := Load(options)
	must(t, err)
	lines := findingLines(t, engine.Current(), lint.Seen{Upstreams: []lint.Upstream{
		{Name: "board", Profile: "kanna", Tools: []lint.Tool{seenTool("send_message", `{"properties": {"content": {}}}`)}},
		{Name: "docs", Profile: "filesystem"},
	}})
	for place, want := range map[string]string{
		"deny.0": "", "deny.1": "", "deny.2": `"chat.dlete"`, "deny.4": "", "deny.5": `did you mean "write_file"?!`,
		"arguments.content": "", "arguments.contnet": `did you mean "content"?!`,
	} {
		wantAt(t, lines, []string{place}, place, want)
	}
	if lines := findingLines(t, engine.Current(), lint.Seen{Upstreams: []lint.Upstream{{Name: "board", Profile: "kanna"}}}); lines != nil {
		t.Errorf("before its tools were seen: %q", lines)
	}
}

func TestTheShippedRulesAndTheExamplesAreClean(t *testing.T) {
	t.Parallel()
	engine, err := Load(Options{Paths: []string{"../examples/policies", "../internal/policytool/starter"}})
	must(t, err)
	set := engine.Current()
	seen := office()
	seen.Groups = []string{"interns", "finance", "platform", "admins"}
	seen.Upstreams[0].Tools = append(seen.Upstreams[0].Tools, seenTool("list_orders", `{}`), seenTool("read_inbox", `{}`), seenTool("fetch_url", `{}`),
		seenTool("send_email", `{}`), seenTool("post_message", `{}`), seenTool("drop_database", `{}`))
	if lines := findingLines(t, set, seen); lines != nil {
		t.Errorf("the examples: %q", lines)
	}

	// Loading reads only a team's own rules, so the shipped ones are loaded as copies.
	copies := t.TempDir()
	must(t, walkShipped(func(name string) bool { return isRego(name) && !isTest(name) }, func(name string, text []byte) error {
		return os.WriteFile(filepath.Join(copies, strings.ReplaceAll(name, "/", "-")), text, 0o600)
	}))
	options := Options{Paths: []string{copies, t.TempDir()}}
	for _, name := range slices.DeleteFunc(Shipped(), isTest) {
		files{name: "package postern.lib.blank"}.writeTo(t, options.Paths[1])
		options.Replace = append(options.Replace, name)
	}
	engine, err = Load(options)
	must(t, err)
	if lines := findingLines(t, engine.Current(), lint.Seen{Issuers: []string{"https://accounts.google.com"}}); lines != nil {
		t.Errorf("the shipped rules:\n%s", strings.Join(lines, "\n"))
	}
}

// BenchmarkLint has 500 entries and 20 rules, each of which reads a list of 20,000 people, against 1,000 tools and 20,000 people.
func BenchmarkLint(b *testing.B) {
	seen := lint.Seen{HasCallers: true, Upstreams: []lint.Upstream{{Name: "docs", Profile: "mcp"}}}
	var entries []map[string][]string
	for i := range 1000 {
		seen.Upstreams[0].Tools = append(seen.Upstreams[0].Tools, seenTool("tool_"+hashOf(fmt.Sprint(i))[:9], `{}`))
		if i%2 == 0 { // half of these fit nothing
			entries = append(entries, map[string][]string{"deny": {"tool_" + hashOf(fmt.Sprint(2 * i))[:9]}})
		}
	}
	for i := range 20_000 {
		seen.Emails = append(seen.Emails, fmt.Sprintf("person%d@example.com", i))
	}
	settings, _ := json.Marshal(map[string]any{"tools": entries, "staff": seen.Emails})
	options := inRequest(strings.Repeat(denyIf+"input.caller.email in data.settings.staff\n", 20)).lean(b, string(settings))
	var engine *Engine
	b.Run("load", func(b *testing.B) {
		for b.Loop() {
			var err error
			engine, err = Load(options)
			must(b, err)
		}
	})
	b.Run("compare", func(b *testing.B) {
		for b.Loop() {
			engine.Current().Lint(b.Context(), seen, nil)
		}
	})
}
