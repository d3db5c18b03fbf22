# METADATA
# description: The npm package @notionhq/notion-mcp-server.
package postern.profile.notion

import data.postern.lib.path
import data.postern.lib.servers

# METADATA
# entrypoint: true
tool_table := [
	{"risk": "read", "labels": set(), "tools": {"API-get-self"}},
	{"risk": "read", "labels": {"private"}, "tools": {"API-get-user", "API-get-users"}},
	{"risk": "read", "labels": {"untrusted", "private"}, "tools": {
		"API-get-block-children", "API-list-data-source-templates", "API-post-search", "API-query-data-source",
		"API-retrieve-a-block", "API-retrieve-a-comment", "API-retrieve-a-data-source", "API-retrieve-a-database",
		"API-retrieve-a-page", "API-retrieve-a-page-property", "API-retrieve-page-markdown",
	}},
	# Any page may be shared with guests, or published.
	{
		"risk": "write", "labels": {"outward"},
		"tools": {"API-create-a-comment", "API-create-a-data-source", "API-patch-block-children", "API-post-page"},
	},
	{"risk": "destructive", "labels": {"untrusted", "private"}, "tools": {"API-delete-a-block"}},
	{"risk": "destructive", "labels": {"untrusted", "private", "outward"}, "tools": {
		"API-move-page", "API-patch-page", "API-update-a-block", "API-update-a-data-source",
		"API-update-page-markdown",
	}},
]

# Notion fetches images, embeds and previews. The server decodes JSON inside text, so an escape may hide a URL.
fetched_text := `(?i)https?:|\\u00[2-7]|!\[|(src|url)\s*=`

refusals contains {"rule": "notion-write-to", "message": message} if {
	allowed := data.settings.notion.write_to
	allowed != null
	input.action.risk != "read"
	not _only({_id(page) | some page in allowed})
	message := sprintf("Only these may be changed or added to: %s. Give a parent as an object.", [concat(", ", allowed)])
}

_only(ids) if {
	servers.known
	count(_targets) > 0
	_targets - ids == set()
}

_targets contains _id(target) if {
	some argument in ["page_id", "block_id", "data_source_id"]
	some target in path.values(input.action.arguments, argument)
}

# A parent that is the workspace, or JSON in text, is a target that no list has.
_targets contains _id(target) if {
	parent := input.action.arguments.parent
	some target in _parent_ids(parent)
}

_parent_ids(parent) := ids if {
	is_object(parent)
	ids := [id | some key, id in parent; key != "type"]
	ids != []
} else := [parent]

_id(value) := replace(lower(sprintf("%v", [value])), "-", "")
