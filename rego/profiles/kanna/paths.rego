# Kanna opens any folder and serves any file in it, its own secrets included.
package postern.request

import data.postern.lib.kanna.places

lookup["kanna-projects"] := {"tool": "list_projects"} if {
	input.upstream.profile == "kanna"
	places.needs_projects
}

lookup["kanna-host"] := {"tool": "kanna_read", "arguments": {"topic": {"type": "local-projects"}}} if {
	input.upstream.profile == "kanna"
	places.needs_home
}

deny contains {"rule": "kanna-project-roots", "message": "Project not found; list_projects gives the ids."} if {
	input.upstream.profile == "kanna"
	places.in_project != set()
	not places.folder
}

deny contains {
	"rule": "kanna-project-roots",
	"message": concat("", ["A path is outside the project roots, or has .. in it. ", _kanna_folder, _kanna_roots]),
} if {
	input.upstream.profile == "kanna"
	places.outside != set()
}

deny contains {"rule": "kanna-project-roots", "message": "agentId and runId are ids, and cannot be paths."} if {
	input.upstream.profile == "kanna"
	some id in places.file_ids
	regex.match(`[/\\]|^\.\.$`, id)
}

deny contains {
	"rule": "kanna-project-roots",
	"message": "Importing sessions opens projects anywhere. See policy.settings.kanna.project_roots.",
} if {
	input.upstream.profile == "kanna"
	startswith(input.action.name, "sessions.import")
	not places.anywhere
}

deny contains {
	"rule": "kanna-private-folder",
	"message": sprintf("%s may hold secrets, and is closed. See policy.settings.kanna.private_folders.", [name]),
} if {
	input.upstream.profile == "kanna"
	some name in places.private
}

default _kanna_folder := ""

_kanna_folder := sprintf("This project's files are in %s. ", [places.folder])

default _kanna_roots := "The roots are the open projects, unless policy.settings.kanna.project_roots names others."

_kanna_roots := sprintf("The roots are %s (policy.settings.kanna.project_roots).", [concat(", ", roots)]) if {
	roots := data.settings.kanna.project_roots
	roots != []
}
