package postern.profile.github

import data.postern.lib.path
import data.postern.lib.servers
import data.postern.lib.wildcards

# GitHub's server also offers each file as a resource. Those under ui:// are its own widgets.
action := {"name": "get_file_contents", "arguments": _file_at(input.action.arguments.uri), "risk": "read"} if {
	input.method == "resources/read"
	not startswith(input.action.arguments.uri, "ui://")
}

# METADATA
# description: The arguments change a call's labels, and never its risk.
# entrypoint: true
fixed_action := true

default _file_at(_) := {}

_file_at(uri) := {"owner": parts[1], "repo": parts[2], "path": parts[3]} if {
	some parts in regex.find_all_string_submatch_n(`^repo://([\w-]+)/([\w.-]+)/(.*)$`, uri, 1)
}

audience := _repository if {
	servers.listed_row.reach == "repository"
	not _shows_other_repositories
	not _changes_workflows
}

tool_override := {"labels": servers.listed_row.labels - {"private"}} if {
	data.settings.github.public != []
	_listed(audience, data.settings.github.public)
}

# GitHub fetches an image when someone looks at the text.
fetched_text := `(?is)!\[.*\][(:]|\]:.*!\[|<(img|image|source|video)`

# The servers put arguments into the API's URL as they are, where ../ leads to another repository.
refusals contains {"rule": "github-path", "message": sprintf("The argument %s may not climb with \"..\".", [key])} if {
	some key, value in input.action.arguments
	not regex.match(`^(body|content|description|q|query|(commit_)?(message|title)|custom_instructions)$`, key)
	is_string(value)
	regex.match(`(?i)(^|[/\\]|%2f)(\.|%2e){2}([/\\?#]|%2f|$)`, regex.replace(value, `[\x00-\x20]`, ""))
}

refusals contains {"rule": "github-repositories", "message": message} if {
	allowed := data.settings.github.repositories
	allowed != null
	not _confined_to(allowed)
	message := sprintf(
		"Only calls that stay within these repositories are allowed: %s. A search needs repo: or org:, and no OR or NOT.",
		[concat(", ", allowed)],
	)
}

_confined_to(_) if servers.listed_row.reach == "public"

_confined_to(allowed) if {
	count(_reached) > 0
	every name in _reached | _also_named {
		_listed(name, allowed)
	}
}

# All of an owner's repositories are written OWNER/*, which only a pattern that has them all fits.
_listed(name, patterns) if wildcards.fits(name, [lower(pattern) | some pattern in patterns], `[\w.*-]*`)

_reached contains _repository if {
	servers.listed_row.reach in {"repository", "restricted"}

	# A thread's id is enough for the server, whatever repository is named beside it.
	not input.action.arguments.threadId
}

_reached contains _name(owner, "*") if {
	servers.listed_row.reach == "owner"
	some key in ["owner", "org"]
	owner := input.action.arguments[key]
}

_reached contains name if {
	servers.listed_row.reach == "search"
	queries := [query | some key in ["q", "query"]; query := input.action.arguments[key]]
	count(queries) == 1
	some name in _searched(queries[0])
}

# Quotes, brackets and operators could switch a qualifier off, or add results beside it.
_searched(query) := {_qualified(found[1], found[2]) |
	some found in regex.find_all_string_submatch_n(`(?:^| )(repo|org|user|owner):([^ ]*)`, query, -1)
} if {
	is_string(query)
	rest := regex.replace(regex.replace(query, `(^| )(repo|org|user|owner):[^ ]*`, " "), `"[\w .-]*"`, "")
	not regex.match(`(?i)["'()\\\p{Cc}]|(^|[ :])/|[^ \PZ]|\b(repo|org|user|owner|enterprise)\s*:|(?-i:\b(OR|NOT)\b)`, rest)
	not regex.match(`^[^"]*("[^"]*"[^"]*)*"[^"]*:`, query)
}

_qualified("repo", name) := lower(name)

_qualified(kind, name) := _name(name, "*") if kind != "repo"

_also_named contains _name(input.action.arguments.organization, "*")

_also_named contains _name(owner, object.get(input.action.arguments, concat("", [prefix, "repo"]), "*")) if {
	some prefix in ["", "related_", "item_"]
	owner := input.action.arguments[concat("", [prefix, "owner"])]
}

_also_named contains _name(input.action.arguments.owner, input.action.arguments.related_repo) if {
	not input.action.arguments.related_owner
}

_repository := name if {
	name := _name(input.action.arguments.owner, input.action.arguments.repo)
	regex.match(`^[\w-]{1,100}/[\w.-]{1,100}$`, name)
}

_name(owner, repository) := lower(sprintf("%v/%v", [owner, repository]))

_shows_other_repositories if input.action.arguments.method in {"get_parent", "get_sub_issues"}

# A workflow runs with the repository's content and secrets, and can send them anywhere.
_changes_workflows if {
	input.action.risk != "read"
	some argument in ["path", "files.*.path"]
	some file in path.values(input.action.arguments, argument)
	path.named(file, [".github"])
}
