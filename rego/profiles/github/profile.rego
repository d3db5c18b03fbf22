# METADATA
# description: GitHub's own github-mcp-server, and the npm package @modelcontextprotocol/server-github.
package postern.profile.github

# METADATA
# entrypoint: true
tool_table := [
	# The reach of a row says what its tools touch. "repository": what all readers of owner/repo can see.
	# "restricted": a part of it that not all can see, or that shows other repositories. "owner": anything of one owner.
	# "search": what the query says. "public": nothing private. Without a reach: anything that the token can.
	{"risk": "read", "reach": "repository", "labels": {"untrusted", "private"}, "tools": {
		"actions_get", "actions_list", "get_commit", "get_discussion", "get_discussion_comments", "get_file_blame",
		"get_file_contents", "get_issue", "get_job_logs", "get_label", "get_latest_release", "get_pull_request",
		"get_pull_request_comments", "get_pull_request_files", "get_pull_request_reviews",
		"get_pull_request_status", "get_repository_tree", "get_tag", "issue_read", "list_branches", "list_commits",
		"list_issues", "list_label", "list_pull_requests", "list_tags", "pull_request_read",
	}},
	{"risk": "read", "reach": "restricted", "labels": {"untrusted", "private"}, "tools": {
		"find_duplicate", "get_code_quality_finding", "get_code_scanning_alert", "get_dependabot_alert",
		"get_release_by_tag", "get_secret_scanning_alert", "issue_dependency_read", "list_code_scanning_alerts",
		"list_dependabot_alerts", "list_discussion_categories", "list_discussions", "list_issue_fields",
		"list_issue_types", "list_notifications", "list_releases", "list_repository_collaborators",
		"list_repository_security_advisories", "list_secret_scanning_alerts", "ui_get",
	}},
	{
		"risk": "read", "reach": "owner", "labels": {"untrusted", "private"},
		"tools": {"get_team_members", "list_org_repository_security_advisories", "projects_get", "projects_list"},
	},
	{
		"risk": "read", "reach": "search", "labels": {"untrusted", "private"},
		"tools": {"search_code", "search_commits", "search_issues", "search_pull_requests", "search_repositories"},
	},
	{
		"risk": "read", "reach": "public", "labels": {"untrusted"},
		"tools": {"get_global_security_advisory", "list_global_security_advisories", "search_orgs", "search_users"},
	},
	{"risk": "read", "reach": "public", "labels": set(), "tools": {"get_me"}},
	{
		"risk": "read", "labels": {"untrusted", "private"},
		"tools": {"get_gist", "get_notification_details", "get_teams", "list_gists", "list_starred_repositories"},
	},
	# These carry no text.
	{"risk": "write", "reach": "restricted", "labels": set(), "tools": {
		"add_issue_comment_reaction", "add_issue_reaction", "add_pull_request_review_comment_reaction",
		"manage_repository_notification_subscription", "mark_all_notifications_read", "request_copilot_review",
		"star_repository", "unstar_repository", "update_pull_request_branch",
	}},
	{"risk": "write", "labels": set(), "tools": {
		"dismiss_notification", "manage_notification_subscription", "resolve_review_thread",
		"unresolve_review_thread",
	}},
	{"risk": "write", "reach": "repository", "labels": {"outward"}, "tools": {
		"add_comment_to_pending_review", "add_issue_comment", "add_pull_request_review_comment",
		"add_reply_to_pull_request_comment", "create_branch", "create_issue", "create_or_update_file",
		"create_pull_request_review", "pull_request_review_write", "push_files",
		"submit_pending_pull_request_review",
	}},
	# These may answer with what others wrote.
	{"risk": "write", "reach": "repository", "labels": {"untrusted", "private", "outward"}, "tools": {
		"create_pull_request", "issue_write", "request_pull_request_reviewers", "update_issue",
		"update_issue_assignees", "update_issue_body", "update_issue_labels", "update_issue_milestone",
		"update_issue_state", "update_issue_title", "update_issue_type", "update_pull_request",
		"update_pull_request_body", "update_pull_request_draft_state", "update_pull_request_state",
		"update_pull_request_title",
	}},
	{"risk": "write", "reach": "restricted", "labels": {"untrusted", "private", "outward"}, "tools": {
		"add_sub_issue", "assign_copilot_to_issue", "assign_copilot_to_issue_with_intent", "fork_repository",
		"issue_dependency_write", "remove_sub_issue", "reprioritize_sub_issue", "set_issue_fields",
		"sub_issue_write",
	}},
	{"risk": "write", "labels": {"outward"}, "tools": {"create_gist", "create_repository"}},
	{
		"risk": "destructive", "reach": "restricted", "labels": set(),
		"tools": {"delete_pending_pull_request_review", "delete_repository"},
	},
	{
		"risk": "destructive", "reach": "repository", "labels": {"outward"},
		"tools": {"delete_file", "label_write", "merge_pull_request"},
	},
	{"risk": "destructive", "reach": "restricted", "labels": {"private", "outward"}, "tools": {"actions_run_trigger"}},
	{
		"risk": "destructive", "reach": "owner", "labels": {"untrusted", "private", "outward"},
		"tools": {"projects_write"},
	},
	{"risk": "destructive", "labels": {"outward"}, "tools": {"discussion_comment_write", "update_gist"}},
]
