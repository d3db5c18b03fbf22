package postern.request

import data.postern.lib.kangentic.call
import data.postern.lib.kangentic.reach

# A project that the settings do not spell this way may be the upstream's own, or one of theirs by its other name.
lookup["kangentic_projects"] := {"tool": "kangentic_list_projects"} if {
	call.tool
	count(reach.unlisted) > 0
}

deny contains {
	"rule": "kangentic-project",
	"message": sprintf("This names a project that is out of reach. Leave it out to use the usual one%s.", [others]),
} if {
	call.tool
	count(reach.outside) > 0
	others := concat("", [sprintf(", or name %q", [project]) | some project in reach.others])
}

deny contains {
	"rule": "kangentic-project",
	"message": sprintf("%s would reach every project. Ask about one at a time.", [cause]),
} if {
	call.tool
	not reach.everywhere
	some cause in _kangentic_all_projects
}

# The app's instructions end with a list of all its projects.
mask contains {"pattern": `\nRegistered projects[^\n]*\n(?P<secret>- [^\n]*(?:\n- [^\n]*)*)`} if {
	input.upstream.profile == "kangentic"
	input.method in {"initialize", "server/discover"}
	not reach.everywhere
}

_kangentic_all_projects contains key if {
	some key, value in call.arguments
	endswith(lower(key), "projects")
	not value in {false, null}
}

_kangentic_all_projects contains "The scope \"all\"" if call.arguments.scope == "all"

_kangentic_all_projects contains "Leaving out project" if {
	call.tool == "list_worktrees"
	not call.given("project")
}
