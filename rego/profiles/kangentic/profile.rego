# METADATA
# description: |
#   Kangentic, a kanban app for coding agents. Its older versions annotate no tool and its newer
#   ones call none destructive, so risk goes by name. A tool that is not named here is destructive.
package postern.profile.kangentic

# METADATA
# description: The risk of a tool.
# entrypoint: true
action := {"risk": _risk} if input.tool.name != ""

# METADATA
# description: What clients are told of that risk.
# entrypoint: true
annotations := {
	"readOnlyHint": input.action.risk == "read",
	"destructiveHint": input.action.risk == "destructive",
	"idempotentHint": input.action.risk == "read",
}

# METADATA
# description: Every guard of this profile knows its tools by name, so a renamed one must be accepted first.
# entrypoint: true
guards_by_name := true

_name := trim_prefix(input.tool.name, "kangentic_") if startswith(input.tool.name, "kangentic_")

default _risk := "destructive"

_risk := "read" if _name in _reads

_risk := "write" if _name in _writes

_reads := {
	"board_summary",
	"browser_bounding_box",
	"browser_console",
	"browser_list_panes",
	"browser_network",
	"browser_query_all",
	"browser_query_dom",
	"browser_screenshot",
	"browser_screenshot_element",
	"browser_wait",
	"check_dev_ports",
	"find_task",
	"get_activity_intervals",
	"get_automation_runs",
	"get_column_detail",
	"get_current_task",
	"get_handoff_context",
	"get_ipc_log",
	"get_process_metrics",
	"get_recent_crashes",
	"get_session_events",
	"get_session_files",
	"get_session_history",
	"get_session_messages_sent",
	"get_task_report",
	"get_task_stats",
	"get_transcript",
	"get_usage_stats",
	"get_workflow",
	"list_automations",
	"list_backlog",
	"list_board_profiles",
	"list_columns",
	"list_projects",
	"list_sessions",
	"list_tasks",
	"list_workflows",
	"list_worktrees",
	"query_db",
	"search",
	"search_backlog",
	"search_tasks",
	"tail_logs",
}

# Not move_task, which can stop an agent and remove its worktree, nor what acts in a page with the user's cookies.
_writes := {
	"add_workflow_task",
	"browser_close_pane",
	"browser_dock",
	"browser_history",
	"browser_navigate",
	"browser_open_pane",
	"browser_pop_out",
	"browser_set_viewport",
	"create_board_profile",
	"create_column",
	"create_task",
	"link_pr",
	"link_workflow_tasks",
	"mark_background_service",
	"pause_workflow",
	"promote_backlog",
	"remove_from_workflow",
	"reorder_tasks",
	"request_project_access",
	"reserve_dev_ports",
	"resume_workflow",
	"save_workflow",
	"send_session_message",
	"set_task_route",
	"start_workflow",
	"unlink_workflow_tasks",
	"update_backlog_item",
	"update_board_profile",
	"update_column",
	"update_task",
}
