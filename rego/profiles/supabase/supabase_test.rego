package postern.profile.supabase_test

import data.postern.lib.servers_test as check

refused(tool, arguments) := rules if {
	rules := check.refused("supabase", tool, arguments) with data.settings.supabase.projects as ["dev"]
}

test_sql_is_a_read_only_under_a_read_only_role if {
	check.risk("supabase", "execute_sql", {"query": "select 1"}) == "destructive"
	check.risk("supabase", "execute_sql", {}) == "read" with data.settings.supabase.read_only as ["app"]
	not "outward" in check.labels_of("supabase", "execute_sql", {}) with data.settings.supabase.read_only as ["app"]
}

test_projects if {
	refused("execute_sql", {"project_id": "dev"}) == set()
	refused("get_project", {"id": "dev"}) == set()
	refused("list_projects", {}) == set()
	refused("execute_sql", {"project_id": "prod"}) == {"supabase-projects"}
	refused("get_project", {"id": "prod", "project_id": "dev"}) == {"supabase-projects"}
	refused("delete_branch", {"branch_id": "b", "project_id": "dev"}) == {"supabase-projects"}
}
