# Look-ups can still use these tools. The arguments that do the same are refused in switches.rego.
package postern.list

import data.postern.lib.kangentic.reach
import data.postern.lib.match

_kangentic_switched := {
	"automations": ["kangentic_*automation*"],
	"browser_eval": ["kangentic_browser_eval*"],
	"devtools": ["kangentic_devtools_*"],
	"host_files": ["kangentic_browser_drop_files"],
	"raw_sql": ["kangentic_query_db"],
}

hide if {
	input.upstream.profile == "kangentic"
	some switch, tools in _kangentic_switched
	not data.settings.kangentic.allow[switch]
	match.any_pattern(tools, [input.tool.name])
}

# These show every project, or the whole app's doings, whatever they are asked.
hide if {
	input.upstream.profile == "kangentic"
	input.tool.name in {
		"kangentic_get_ipc_log",
		"kangentic_get_recent_crashes",
		"kangentic_list_projects",
		"kangentic_tail_logs",
	}
	not reach.everywhere
}
