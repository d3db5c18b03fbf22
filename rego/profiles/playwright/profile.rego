# METADATA
# description: The npm package @playwright/mcp, with all its optional capabilities.
package postern.profile.playwright

import data.postern.lib.match
import data.postern.lib.path
import data.postern.lib.servers

# METADATA
# entrypoint: true
tool_table := [
	{"risk": "read", "labels": {"untrusted", "private"}, "tools": {
		"browser_generate_locator", "browser_route_list", "browser_verify_element_visible",
		"browser_verify_list_visible", "browser_verify_text_visible", "browser_verify_value", "browser_wait_for",
	}},
	# With a filename, these write a file.
	{"risk": "read", "at_worst": "destructive", "labels": {"untrusted", "private"}, "tools": {
		"browser_console_messages", "browser_find", "browser_network_request", "browser_network_requests",
		"browser_snapshot", "browser_take_screenshot",
	}},
	{"risk": "read", "secrets": true, "labels": {"untrusted", "private"}, "tools": {
		"browser_cookie_get", "browser_cookie_list", "browser_get_config", "browser_localstorage_get",
		"browser_localstorage_list", "browser_sessionstorage_get", "browser_sessionstorage_list",
	}},
	{"risk": "write", "labels": set(), "tools": {
		"browser_close", "browser_emulate_media", "browser_hide_highlight", "browser_network_state_set",
		"browser_resize", "browser_start_recording", "browser_start_tracing", "browser_stop_tracing",
		"browser_stop_video", "browser_unroute", "browser_video_chapter", "browser_video_hide_actions",
		"browser_video_show_actions",
	}},
	{
		"risk": "write", "at_worst": "destructive", "labels": set(),
		"tools": {"browser_pdf_save", "browser_start_video", "browser_storage_state"},
	},
	{
		"risk": "write", "labels": {"untrusted", "private"},
		"tools": {"browser_annotate", "browser_navigate_back", "browser_stop_recording", "browser_tabs"},
	},
	# A highlight's style can name an image to load.
	{"risk": "write", "labels": {"untrusted", "private", "outward"}, "tools": {
		"browser_highlight", "browser_hover", "browser_mouse_move_xy",
		"browser_mouse_wheel", "browser_navigate",
	}},
	{"risk": "destructive", "labels": set(), "tools": {
		"browser_cookie_clear", "browser_cookie_delete", "browser_localstorage_clear",
		"browser_localstorage_delete", "browser_sessionstorage_clear", "browser_sessionstorage_delete",
	}},
	# A page decides what these do, and sees what they carry.
	{"risk": "destructive", "labels": {"untrusted", "private", "outward"}, "tools": {
		"browser_click", "browser_cookie_set", "browser_drag", "browser_evaluate", "browser_fill_form",
		"browser_handle_dialog", "browser_localstorage_set", "browser_mouse_click_xy", "browser_mouse_down",
		"browser_mouse_drag_xy", "browser_mouse_up", "browser_press_key", "browser_resume", "browser_route",
		"browser_select_option", "browser_sessionstorage_set", "browser_type",
	}},
	# These can hand local files to a page.
	{
		"risk": "destructive", "secrets": true, "labels": {"untrusted", "private", "outward"},
		"tools": {"browser_drop", "browser_file_upload", "browser_run_code_unsafe", "browser_set_storage_state"},
	},
]

tool_override["risk"] := "destructive" if {
	servers.listed_row.at_worst
	object.get(input.action.arguments, "filename", "") != ""
}

tool_override["risk"] := "read" if {
	input.tool.name == "browser_tabs"
	input.action.arguments.action == "list"
}

tool_override["labels"] := (servers.listed_row.labels | _opens_a_tab) - _public_pages

refusals contains refusal if {
	input.tool.name in {"browser_navigate", "browser_tabs"}
	url := input.action.arguments.url
	url != "about:blank"
	refusal := servers.url_refusal(url, "playwright", data.settings.playwright.hosts)
}

refusals contains refusal if {
	files := {file | some argument in ["filename", "paths.*"]; some file in path.values(input.action.arguments, argument)}
	some refusal in servers.file_refusals(files, data.settings.filesystem.never)
}

_opens_a_tab contains "outward" if {
	input.tool.name == "browser_tabs"
	input.action.arguments.url
}

# A browser that is signed in nowhere sees what anyone can see.
_public_pages contains "private" if {
	match.any_pattern(data.settings.playwright.signed_out, [input.upstream.name])
	not servers.listed_row.secrets
	servers.known
}
