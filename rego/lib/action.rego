# METADATA
# description: Works out what a request does and how risky it is, before any stage sees it.
package postern.lib.action

import data.postern.lib.match
import data.postern.lib.servers

# METADATA
# description: What the profile maps, with the risk settled. What is left out stays as it was sent.
# entrypoint: true
resolved := object.union(_mapped, {"risk": _risk})

# METADATA
# description: What the profile lays over a listed tool's annotations.
# entrypoint: true
annotations := own if {
	own := data.postern.profile[input.upstream.profile].annotations
} else := servers.annotations if {
	input.kind == "tool"
}

# METADATA
# description: The profile vouches that no arguments change this tool's action or risk, though it reads them.
# entrypoint: true
fixed if data.postern.profile[input.upstream.profile].fixed_action

default _mapped := {}

_mapped := data.postern.profile[input.upstream.profile].action

default _risk := "destructive"

_risk := _set_risks[0] if {
	_is_tool
} else := _mapped.risk if {
	_mapped.risk
} else := servers.row.risk if {
	servers.table
	_is_tool
} else := _annotated_risk if {
	_is_tool
} else := "read" if {
	_method_reads
}

_is_tool if {
	input.method == "tools/call"
} else if {
	input.tool.name != ""
}

_set_risks := [entry.risk |
	some entry in match.candidates_named(data.settings.risk, _other_names)
	_selects(entry)
]

default _other_names := []

_other_names := array.concat([name], match.aliases(name)) if {
	data.settings.risk != []
	_may_rename
	name := object.get(_mapped, "name", input.tool.name)
}

_may_rename if _mapped.name

_may_rename if data.postern.profile[input.upstream.profile].aliases

_selects(entry) if {
	match.upstream(entry)
	name := object.get(_mapped, "name", input.tool.name)
	_named(entry.tools, name)
}

_named(patterns, name) if match.any_pattern(patterns, array.concat([input.tool.name, name], match.aliases(name)))

_named(patterns, name) if match.prefixed(patterns, array.concat([input.tool.name], match.aliases(name)))

default _annotated_risk := "destructive"

_annotated_risk := "read" if {
	input.tool.annotations.readOnlyHint == true
} else := "write" if {
	input.tool.annotations.destructiveHint == false
}

_method_reads if startswith(input.method, "notifications/")

# A caller reaches only its own tasks, and the call that made one was judged by its own risk.
_method_reads if input.method in {
	"completion/complete",
	"initialize",
	"logging/setLevel",
	"ping",
	"prompts/get",
	"prompts/list",
	"resources/list",
	"resources/read",
	"resources/subscribe",
	"resources/templates/list",
	"resources/unsubscribe",
	"server/discover",
	"session/end",
	"session/listen",
	"subscriptions/listen",
	"tasks/cancel",
	"tasks/get",
	"tasks/list",
	"tasks/result",
	"tasks/update",
	"tools/list",
}
