# METADATA
# description: The npm package @supabase/mcp-server-supabase.
package postern.profile.supabase

import data.postern.lib.match
import data.postern.lib.servers

# METADATA
# entrypoint: true
tool_table := [
	{"risk": "read", "account": true, "labels": set(), "tools": {"confirm_cost", "get_cost", "search_docs"}},
	{
		"risk": "read", "account": true, "labels": {"private"},
		"tools": {"get_organization", "list_organizations", "list_projects"},
	},
	{"risk": "read", "labels": set(), "tools": {"get_project_url", "get_publishable_keys", "list_extensions"}},
	{"risk": "read", "labels": {"private"}, "tools": {
		"generate_typescript_types", "get_advisors", "get_edge_function", "get_project", "get_storage_config",
		"list_branches", "list_edge_functions", "list_migrations", "list_storage_buckets", "list_tables",
	}},
	# Anyone who sends the project a request writes to its logs.
	{"risk": "read", "labels": {"untrusted", "private"}, "tools": {"get_logs", "query_logs"}},
	{"risk": "write", "labels": set(), "tools": {"create_branch", "restore_project"}},
	{"risk": "write", "any_project": true, "labels": set(), "tools": {"create_project"}},
	{"risk": "destructive", "labels": set(), "tools": {"pause_project", "update_storage_config"}},
	{
		"risk": "destructive", "any_project": true, "labels": set(),
		"tools": {"delete_branch", "merge_branch", "rebase_branch", "reset_branch"},
	},
	# What these write may be read by the project's users.
	{"risk": "destructive", "labels": {"untrusted", "private", "outward"}, "tools": {"apply_migration", "execute_sql"}},
	{"risk": "destructive", "labels": {"private", "outward"}, "tools": {"deploy_edge_function"}},
]

# No reading of SQL is sound: a SELECT can call a function that writes. Only the database's own role can tell.
tool_override := {"risk": "read", "labels": {"untrusted", "private"}} if {
	input.tool.name == "execute_sql"
	match.any_pattern(data.settings.supabase.read_only, [input.upstream.name])
}

refusals contains {"rule": "supabase-projects", "message": message} if {
	projects := data.settings.supabase.projects
	projects != null
	not servers.listed_row.account
	not _project in projects
	message := sprintf("Only calls that name one of these projects are allowed: %s.", [concat(", ", projects)])
}

_project := input.action.arguments.id if {
	input.tool.name == "get_project"
} else := input.action.arguments.project_id if {
	not servers.listed_row.any_project
	servers.known
}
