# METADATA
# description: |
#   What the profiles of popular servers share. Such a profile is mostly a tool_table, whose rows give some tools
#   their risk and labels. It may add a tool_override for a call's arguments, and refusals.
package postern.lib.servers

import data.postern.lib.hosts
import data.postern.lib.path

table := data.postern.profile[input.upstream.profile].tool_table

# The risk and labels of the tool that is called or listed. Of one that the table lacks, the worst is assumed.
row := object.union(listed_row, _override) if {
	table
	_name
}

known if {
	some entry in table
	input.tool.name in entry.tools
}

# The hints that a listed tool gets. One whose arguments can raise its risk is listed with that risk.
annotations := {"readOnlyHint": worst == "read", "destructiveHint": worst == "destructive"} if {
	table
	worst := object.get(listed_row, "at_worst", listed_row.risk)
}

# The refusals for files that a call names.
file_refusals(files, never) := {{"rule": "filesystem-path", "message": _unclear_path} |
	some file in files
	not path.clean(file)
} | {{"rule": "filesystem-never", "message": "This kind of file holds secrets. See policy.settings.filesystem.never."} |
	some file in files
	path.clean(file)
	path.named(file, never)
}

# The refusal for a URL that a call would visit, if there is one. A lone * stands for the hosts of the open internet.
url_refusal(url, profile, allowed) := {"rule": sprintf("%s-hosts", [profile]), "message": message} if {
	not hosts.within(url, {pattern | some pattern in allowed; pattern != "*"})
	not _open_to(url, allowed)
	message := _url_message(url, profile)
}

_open_to(url, allowed) if {
	"*" in allowed
	not hosts.private(url)
}

_url_message(url, profile) := sprintf("The host %s:%s is not among policy.settings.%s.hosts.", parts) if {
	parsed := hosts.url(url)
	parts := [parsed.host, parsed.port, profile]
} else := "Give a whole http or https URL, with an ASCII host name and without a user name, backslashes or spaces."

_unclear_path := `Give the path in full, with forward slashes and without "..", "~", escapes or padding.`

_name := input.tool.name if {
	input.tool.name != ""
} else := input.action.name if {
	some entry in table
	input.action.name in entry.tools
}

default listed_row := {"risk": "destructive", "labels": {"untrusted", "private", "outward"}}

listed_row := object.remove(entry, ["tools"]) if {
	some entry in table
	_name in entry.tools
}

default _override := {}

_override := data.postern.profile[input.upstream.profile].tool_override
