package postern.request_test

import data.postern.request

plain_write := {
	"method": "tools/call",
	"action": {"name": "create", "arguments": {}, "risk": "write", "has_placeholder": false},
	"tool": {"name": "create", "status": "accepted"},
	"upstream": {"name": "docs", "profile": "mcp"},
	"caller": {"id": "token:ci", "groups": ["interns"], "scopes": ["mcp:write"]},
}

all_effects := {"deny": request.deny, "hold": request.hold, "limit": request.limit, "mask": request.mask}

# The effects on a plain write with some fields changed, under some changed settings.
effects_of(changes, settings) := effects if {
	changed := object.union(plain_write, changes)
	merged := object.union(data.settings, settings)
	effects := all_effects with input as changed
		with data.settings as merged
}

denied_by(changes, settings) := {entry.rule | some entry in effects_of(changes, settings).deny}

charges_of(changes, settings) := {[entry.rule, entry.key, object.get(entry, "cost", 1)] |
	some entry in effects_of(changes, settings).limit
}

with_arguments(arguments) := {"action": {"arguments": arguments}}

test_a_resource_meets_the_settings_of_the_action_that_it_is_mapped_to if {
	settings := {
		"tools": [{"deny": ["*"]}],
		"holds": [{"tools": ["*"]}],
		"caps": [{"name": "reads", "tools": ["*"], "max": 1}],
	}
	every name, entries in {"get_page": 1, "resources/read": 0} {
		effects := effects_of({"method": "resources/read", "action": {"name": name}, "tool": {"name": ""}}, settings)
		{count(effects.hold), count(effects.limit)} == {entries}
		count(effects.deny) == 1
	}
}

test_a_plain_write_passes_uncounted if {
	request.allow with input as plain_write
	denied_by({}, {}) == set()
	charges_of({}, {}) == set()
}

test_default_allow_can_be_switched_off if {
	not request.allow with input as plain_write with data.settings.default_allow as false
}

test_scopes if {
	denied_by({"action": {"risk": "read"}, "caller": {"scopes": []}}, {}) == {"scope"}
	denied_by({"action": {"risk": "read"}, "caller": {"scopes": ["mcp:read"]}}, {}) == set()
	denied_by({"action": {"risk": "read"}}, {}) == set()
	every risk in ["write", "destructive"] {
		denied_by({"action": {"risk": risk}, "caller": {"scopes": ["mcp:read"]}}, {}) == {"scope"}
	}
}

test_read_only_callers if {
	denied_by({}, {"read_only": ["group:interns"]}) == {"read-only"}
	denied_by({"action": {"risk": "read"}}, {"read_only": ["group:interns"]}) == set()
	denied_by({}, {"read_only": ["token:other"]}) == set()
}

test_a_denied_action_is_refused_through_any_tool if {
	settings := {"tools": [{"deny": ["chat.delete", "ping"]}]}
	denied_by({"action": {"name": "chat.delete"}}, settings) == {"tools"}
	denied_by({}, settings) == set()
	denied_by({"method": "ping", "action": {"name": "ping"}, "tool": {"name": ""}}, settings) == set()
}

test_unaccepted_tools if {
	denied_by({"tool": {"status": "new"}}, {"withhold_unaccepted": true}) == {"unaccepted-tool"}
	denied_by({"tool": {"status": "new"}}, {"withhold_unaccepted": false}) == set()
	denied_by({"method": "ping", "tool": {"status": ""}}, {"withhold_unaccepted": true}) == set()
}

test_calls_per_minute_counts_tool_calls if {
	charges_of({"method": "ping"}, {"calls_per_minute": 60}) == set()
	some entry in effects_of({}, {"calls_per_minute": 60}).limit
	[entry.rule, entry.key, entry.max, entry.per] == ["calls-per-minute", "token:ci", 60, "1m"]
}

capped(more) := {"caps": [object.union({"name": "tasks", "tools": ["create"], "max": 50}, more)]}

test_caps if {
	effects_of({}, capped({})).limit == {{"rule": "tasks", "key": "token:ci", "max": 50, "cost": 1}}
	effects_of({}, capped({"per": "1h", "shared": true, "weight": {"fixed": 5}})).limit == {{
		"rule": "tasks", "key": "everyone",
		"max": 50, "per": "1h", "cost": 5,
	}}
	charges_of({}, capped({"tools": ["other"]})) == set()
}

test_caps_weighed_by_count if {
	settings := capped({"weight": {"count": "items"}})
	charges_of(with_arguments({"items": [1, 1, 1]}), settings) == {["tasks", "token:ci", 3]}
	denied_by(with_arguments({"items": []}), settings) == set()
	every arguments in [{}, {"items": "[1, 1, 1]"}] {
		denied_by(with_arguments(arguments), settings) == {"tasks"}
	}
}

test_caps_weighed_by_sum if {
	settings := capped({"weight": {"sum": "lines.*.euros"}})
	lines := [{"euros": 0.1}, {"euros": 0.1}, {"euros": 0.1}]
	charges_of(with_arguments({"lines": lines}), settings) == {["tasks", "token:ci", 0.3]}
	every bad in [[], [{"euros": 9}, {"euros": -9}], [{"euros": "9"}]] {
		denied_by(with_arguments({"lines": bad}), settings) == {"tasks"}
	}
}

test_a_cap_can_ask_in_place_of_refusing if {
	some entry in effects_of({}, capped({"over": "hold"})).limit
	entry.over == "hold"
}

held_by(risk, entries) := {entry.rule | some entry in effects_of({"action": {"risk": risk}}, {"holds": entries}).hold}

test_holds_by_risk if {
	held_by("destructive", []) == set()
	held_by("destructive", [{"risk": "destructive"}]) == {"approval"}
	held_by("write", [{"risk": "destructive"}]) == set()
	held_by("destructive", [{"risk": "write"}]) == {"approval"}
	held_by("write", [{"risk": "write"}]) == {"approval"}
	held_by("read", [{"risk": "write"}]) == set()
}

test_holds_by_name if {
	entry := {"name": "ask", "message": "Sure?", "tools": ["cre*"], "release_after": "30s"}
	effects_of({}, {"holds": [entry]}).hold == {{"rule": "ask", "message": "Sure?", "release_after": "30s"}}
	effects_of({"method": "ping"}, {"holds": [entry]}).hold == set()
	held_by("write", [{"tools": ["other"]}, {"tools": ["*"], "except_callers": ["group:interns"]}]) == set()
}

test_sizes_count_characters if {
	settings := {"sizes": [{"tools": ["create"], "arguments": {"title": 3, "items.*.text": 2}}]}
	every arguments in [{}, {"title": "é😀é", "body": "unlimited"}, {"items": [{"text": "ab"}]}] {
		denied_by(with_arguments(arguments), settings) == set()
	}
	every arguments in [{"title": "abcd"}, {"title": ["abcd"]}, {"items": [{"text": "a"}, {"text": "abc"}]}] {
		denied_by(with_arguments(arguments), settings) == {"size"}
	}
}

test_the_placeholder_may_be_searched_for_but_not_written if {
	denied_by({"action": {"has_placeholder": true}}, {}) == {"placeholder"}
	denied_by({"action": {"has_placeholder": true, "risk": "read"}}, {}) == set()
	denied_by({"action": {"has_placeholder": true}}, {"refuse_placeholder": false}) == set()
}

_leak := {"action": {"secrets": [{"kind": "github", "argument": "body.text"}]}}

test_outgoing_secrets if {
	denied_by(_leak, {}) == set()
	denied_by(_leak, {"outgoing_secrets": "deny"}) == {"outgoing-secret"}
	denied_by({"action": {"secrets": []}}, {"outgoing_secrets": "deny"}) == set()
}

test_arguments_that_take_secrets if {
	every name, rules in {"body": set(), "body.text": set(), "*": set(), "bod": {"outgoing-secret"}} {
		exempt := [{"tools": ["create"], "arguments": [name]}]
		denied_by(_leak, {"outgoing_secrets": "deny", "secret_arguments": exempt}) == rules
	}
}

test_masks_from_settings if {
	masks := {"defaults": false, "patterns": ["a+"], "keys": ["^b$"], "paths": ["c.*.d"]}
	effects_of({}, {"masks": masks}).mask == {{"pattern": "a+"}, {"key": "^b$"}, {"path": ["c", "*", "d"]}}
}

test_default_masks_can_be_lifted_for_one_tool if {
	effects_of({}, {"masks": {"unmasked": [{"tools": ["create"]}]}}).mask == set()
	effects_of({}, {"masks": {"unmasked": [{"tools": ["other"]}]}}).mask == data.postern.lib.secrets.masks
}
