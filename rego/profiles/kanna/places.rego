# METADATA
# description: The paths on Kanna's host that a request names, and whether they may be used.
package postern.lib.kanna.places

import data.postern.lib.kanna.app

_arguments := input.action.arguments

# Paths as they were written. What is not text is kept, and is inside no root.
named contains object.get(_arguments, "localPath", "") if {
	input.action.name in {"project.create", "project.open", "system.openExternal"}
}

named contains object.get(attachment, "absolutePath", "") if {
	input.action.name in {"chat.send", "message.enqueue"}
	some attachment in _arguments.attachments
}

worktrees contains object.get(binding, "worktreePath", "") if {
	input.action.name == "chat.create"
	some binding in _arguments.stackBindings
}

# Paths relative to the folder of the project that the request names.
in_project contains _arguments.path if input.action.name == "project.readDiffPatch"

in_project contains _file if input.action.name == "read_project_file"

in_project contains ".kanna/uploads" if input.action.name in {"upload.delete", "upload_attachment"}

in_project contains "." if input.action.name == "project.listPaths"

# Where roots are set, nothing new starts in a project that was opened outside them.
in_project contains "." if {
	data.settings.kanna.project_roots != []
	input.action.name in {"chat.create", "chat.send", "terminal.create"}
	is_string(_arguments.projectId)
}

# A file may also be named by its absolute path.
_file := trim_prefix(_arguments.path, concat("", [trim_suffix(folder, "/"), "/"])) if {
	is_string(_arguments.path)
} else := _arguments.path

# An attachment also tells the agent its path within the project.
relative contains attachment.relativePath if {
	input.action.name in {"chat.send", "message.enqueue"}
	some attachment in _arguments.attachments
}

# Kanna joins these ids, unchecked, into the path of a transcript.
file_ids contains id if {
	input.action.name in {"subagents.getRun", "workflows.getAgentTranscript", "workflows.getRun"}
	some key in ["agentId", "runId"]
	id := _arguments[key]
}

_whole := named | worktrees

needs_projects if in_project != set()

needs_projects if {
	data.settings.kanna.project_roots == []
	_whole != set()
}

needs_home if {
	count(_whole | in_project) > 0
	some path in array.concat(sort(_whole), data.settings.kanna.project_roots)
	regex.match(`^~(/|$)`, sprintf("%v", [path]))
}

_projects := app.fact("kanna-projects").projects

_home := object.get(host, "data", host).machine.homeDir if host := app.fact("kanna-host")

folder := [project.localPath | some project in _projects; project.projectId == _arguments.projectId][0]

_joined contains concat("/", [folder, path]) if some path in in_project

_roots := {_steps(root) | some root in data.settings.kanna.project_roots} if {
	data.settings.kanna.project_roots != []
} else := {_steps(project.localPath) | some project in _projects}

# Kanna makes a card's worktree beside the project, under .kanna-worktrees.
_worktree_roots := _roots | {array.concat(array.slice(root, 0, last), [".kanna-worktrees", root[last]]) |
	some root in _roots
	last := count(root) - 1
}

anywhere if [] in {_steps(root) | some root in data.settings.kanna.project_roots}

outside contains path if {
	some path in union({named, _joined})
	not _under(path, _roots)
}

outside contains path if {
	some path in worktrees
	not _under(path, _worktree_roots)
}

outside contains path if {
	some path in union({in_project, relative})
	regex.match(`^[/\\~]|(^|[/\\])\.\.([/\\]|$)`, path)
}

# The uploads of a project are the one part of a .kanna folder that is not private.
private contains name if {
	some path in union({_whole, _joined, relative})
	steps := _split(lower(path))
	some name in data.settings.kanna.private_folders
	some i, step in steps
	step == lower(name)
	array.slice(steps, i, i + 2) != [".kanna", "uploads"]
}

_under(path, roots) if {
	steps := _steps(path)
	some root in roots
	array.slice(steps, 0, count(root)) == root
}

# Undefined for a path that Kanna would resolve to somewhere else than it seems to name:
# one that is relative, climbs, or ends in the white space that Kanna trims.
_steps(path) := steps if {
	is_string(path)
	not regex.match(`[\s\v\p{Z}\x{FEFF}]$`, path)
	steps := _split(_absolute(path))
	not ".." in steps
}

_absolute(path) := path if startswith(path, "/")

_absolute(path) := concat("", [_home, trim_prefix(path, "~")]) if regex.match(`^~(/|$)`, path)

_split(path) := [step | some step in regex.split(`[/\\]`, path); not step in {"", "."}]
