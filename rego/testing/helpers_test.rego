# METADATA
# description: Helpers for a team's tests. As a test file, this is never loaded by the server.
package postern.testing

import data.postern.request

# The whole input of a tool call that writes, made by token:test on a Monday at noon.
call(tool, arguments) := {
	"method": "tools/call",
	"action": {"name": tool, "arguments": arguments, "risk": "write", "has_placeholder": false},
	"tool": {"name": tool, "annotations": {}, "http": {"method": "", "path": ""}, "status": "accepted"},
	"upstream": {"name": "app", "profile": "mcp", "launch": ""},
	"caller": {
		"id": "token:test", "via": "token", "subject": "", "email": "",
		"groups": [], "scopes": ["mcp:read", "mcp:write"], "attributes": {},
		"client": {"id": "", "name": ""}, "marks": [],
	},
	"address": "192.0.2.1",
	"facts": {},
	"reply": {
		"source": "", "by": "", "confidence": 0, "text": "",
		"thread": {"key": "", "level": "", "allow_auto": false, "declined": false, "outdated": false},
	},
	"time": {"unix": 388800, "minute_of_day": 720, "weekday": "Monday"},
}

# The same with other fields, such as {"caller": {"groups": ["data"]}}.
call_with(tool, arguments, changes) := object.union(call(tool, arguments), changes)

denied_by(given) := {entry.rule | some entry in request.deny with input as given}

held_by(given) := {entry.rule | some entry in request.hold with input as given}

# What each limit would be charged, by rule.
charges(given) := {entry.rule: object.get(entry, "cost", 1) | some entry in request.limit with input as given}
