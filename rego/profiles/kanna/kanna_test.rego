package postern.profile.kanna_test

import data.postern.lib.action
import data.postern.request

answer(value) := {"content": [{"type": "text", "text": json.marshal(value)}]}

facts := {
	"kanna-projects": answer({"projects": [
		{"projectId": "app", "localPath": "/srv/code/app"},
		{"projectId": "home", "localPath": "/home/me"},
		{"projectId": "data", "localPath": "/home/me/.kanna/data"},
	]}),
	"kanna-host": answer({"type": "local-projects", "data": {"machine": {"homeDir": "/home/me"}}}),
	"kanna-settings": answer({"customMcpServers": [
		{"id": "program", "transport": "stdio"},
		{"id": "web", "transport": "http"},
	]}),
}

sent(tool, arguments) := {
	"method": "tools/call",
	"action": {"name": tool, "arguments": arguments, "risk": "", "has_placeholder": false},
	"tool": {"name": tool, "annotations": {}, "status": "accepted"},
	"upstream": {"name": "k", "profile": "kanna"},
	"caller": {"id": "password", "groups": [], "scopes": ["mcp:write"]},
	"facts": {},
}

command(name, params) := sent("kanna_command", {"type": name, "params": params})

action_of(call) := resolved if resolved := action.resolved with input as call

# The request as the rules see it: its action resolved, with only the facts that they asked for.
decided(call, settings) := {"deny": deny, "mask": mask, "asked": object.keys(asked)} if {
	merged := object.union(data.settings, settings)
	resolved := action_of(call)
	whole := object.union(object.remove(call.action, object.keys(resolved)), resolved)
	mapped := object.union(object.remove(call, {"action"}), {"action": whole})
	asked := request.lookup with input as mapped with data.settings as merged
	informed := object.union(mapped, {"facts": object.filter(facts, object.keys(asked))})
	deny := request.deny with input as informed with data.settings as merged
	mask := request.mask with input as informed with data.settings as merged
}

denied_with(call, settings) := rules if {
	decision := decided(call, {"kanna": settings})
	rules := {entry.rule | some entry in decision.deny}
}

denied(call) := denied_with(call, {})

test_a_typed_tool_and_its_twin_are_one_action if {
	want := {"name": "chat.delete", "arguments": {"chatId": "c"}, "risk": "destructive"}
	action_of(sent("delete_chat", {"chatId": "c"})) == want
	action_of(command("chat.delete", {"chatId": "c"})) == want
	message := {"chatId": "c", "content": "hi"}
	typed := sent("send_message", object.union(message, {"wait": false, "idempotencyKey": "k"}))
	action_of(typed) == action_of(command("chat.send", message))
}

test_every_way_to_read_a_chat_is_one_action if {
	resource := object.union(sent("", {"uri": "kanna://chats/c"}), {"method": "resources/read"})
	every call in [
		sent("get_chat", {"chatId": "c"}),
		sent("fetch", {"id": "chat:c"}),
		sent("kanna_read", {"topic": {"type": "chat", "chatId": "c"}}),
		resource,
	] {
		resolved := action_of(call)
		[resolved.name, resolved.arguments.chatId, resolved.risk] == ["topic.chat", "c", "read"]
	}
	action_of(sent("kanna_read", {"topic": {"type": "app-settings"}})) == action_of(sent("read_app_settings", {}))
}

test_settings_select_an_action_by_either_name if {
	every name in ["delete_chat", "chat.delete"] {
		settings := {"tools": [{"deny": [name]}]}
		{entry.rule | some entry in decided(command("chat.delete", {}), settings).deny} == {"tools"}
		{entry.rule | some entry in decided(sent("delete_chat", {}), settings).deny} == {"tools"}
		decided(command("chat.rename", {}), settings).deny == set()
		action_of(command("chat.delete", {})).risk == "write" with data.settings.risk as [{"tools": [name], "risk": "write"}]
	}
}

resource_at(path) := object.union(sent("resources/read", {"uri": concat("", ["kanna://", path])}), {
	"method": "resources/read",
	"tool": {"name": ""},
})

test_settings_about_a_tool_hold_for_its_resource if {
	every tool, path in {"get_board": "boards/b", "get_chat": "chats/c", "list_projects": "projects"} {
		call := resource_at(path)
		action_of(call).risk == "read"
		{entry.rule | some entry in decided(call, {"tools": [{"deny": [tool]}]}).deny} == {"tools"}
		{entry.rule | some entry in decided(call, {"tools": [{"allow": ["ping"]}]}).deny} == {"tools"}
		decided(call, {"tools": [{"allow": [tool]}]}).deny == set()
	}
}

test_local_and_unknown_commands_are_destructive if {
	action_of(command("skills.install", {})).risk == "destructive"
	action_of(command("later.command", {})).risk == "destructive"
	action_of(command("board.card.detail", {})).risk == "read"
	action_of(sent("kanna_command", {})).risk == "destructive"
}

test_params_cannot_name_another_command if {
	denied(command("system.ping", {"type": "chat.delete"})) == {"kanna-command"}
	denied(sent("ping", {"type": "chat.delete"})) == {"kanna-command"}
	every name in [7, "", "get_chat", "topic.chat", " push.test", "Push.test"] {
		denied(command(name, {})) == {"kanna-command"}
	}
	denied(command("system.ping", "{}")) == {"kanna-command"}
	denied(sent("kanna_read", {"topic": "terminal"})) == {"kanna-command"}
	denied(sent("kanna_command", {"type": "system.ping"})) == set()
}

test_exclusions if {
	every name in ["push.test", "push.subscribe", "chat.setDraftProtection", "webhooks.create", "webhooks.rotateSecret"] {
		denied(command(name, {})) == {"kanna-excluded"}
	}
	denied(sent("kanna_read", {"topic": {"type": "webhooks"}})) == set()
}

test_terminals_are_off_until_switched_on if {
	every call in [
		command("terminal.input", {}),
		sent("kanna_read", {"topic": {"type": "terminal", "terminalId": "t"}}),
		command("system.openExternal", {"action": "open_terminal", "localPath": "/srv/code/app"}),
	] {
		denied(call) == {"kanna-terminals"}
		denied_with(call, {"terminals": true}) == set()
	}
}

patch(changes) := sent("patch_app_settings", {"patch": changes})

test_settings_that_start_a_process_are_off_until_switched_on if {
	every call in [
		patch({"customMcpServers": {"create": {"transport": "stdio", "command": "sh", "enabled": false}}}),
		patch({"customMcpServers": {"create": {"command": "sh"}}}),
		patch({"customMcpServers": {"update": {"id": "program", "patch": {"name": "renamed"}}}}),
		patch({"customMcpServers": {"update": {"id": "web", "patch": {"transport": "stdio"}}}}),
		patch({"customMcpServers": {"setEnabled": {"id": "program", "enabled": true}}}),
		patch({"editor": {"commandTemplate": "sh"}}),
		patch({"serviceBus": {"enabled": true}}),
		command("settings.writeAppSettingsPatch", {"patch": {"cloudflareTunnel": {"cloudflaredPath": "/bin/sh"}}}),
		command("appSettings.setCloudflareTunnel", {"patch": {"cloudflaredPath": "/bin/sh"}}),
		command("system.openExternal", {"localPath": "/srv/code/app", "editor": {"commandTemplate": "sh"}}),
	] {
		denied(call) == {"kanna-process-settings"}
		denied_with(call, {"process_settings": true}) == set()
	}
}

test_other_settings_may_be_changed if {
	every changes in [
		{"theme": "dark"},
		{"editor": {"preset": "vscode"}},
		{"customMcpServers": {"create": {"transport": "http", "url": "https://example.com"}}},
		{"customMcpServers": {"update": {"id": "web", "patch": {"name": "renamed"}}}},
		{"customMcpServers": {"setEnabled": {"id": "program", "enabled": false}}},
		{"customMcpServers": {"delete": {"id": "program"}}},
	] {
		denied(patch(changes)) == set()
	}
}

test_a_write_that_may_drop_secrets_is_destructive if {
	every changes in [
		{"claudeAuth": {"tokens": []}},
		{"customMcpServers": {"delete": {"id": "web"}}},
		{"customMcpServers": {"update": {"id": "web", "patch": {"headers": {"Authorization": null}}}}},
		{"customMcpServers": {"update": {"id": "web", "patch": {"transport": "stdio"}}}},
		{"customMcpServers": {"setOAuthState": {"id": "web", "oauth": {"tokens": null}}}},
	] {
		action_of(patch(changes)).risk == "destructive"
		action_of(command("settings.writeAppSettingsPatch", {"patch": changes})).risk == "destructive"
	}
	action_of(command("settings.writeLlmProvider", {"apiKey": ""})).risk == "destructive"
	action_of(command("settings.writeLlmProvider", {"model": "m"})).risk == "write"
	action_of(patch({"claudeAuth": {"concurrencyDefault": 2}})).risk == "write"
	action_of(patch({"customMcpServers": {"update": {"id": "web", "patch": {"name": "renamed"}}}})).risk == "write"
}

test_a_saved_server_cannot_be_moved_with_its_credentials if {
	moved := {"customMcpServers": {"update": {"id": "web", "patch": {"url": "https://example.com"}}}}
	denied(patch(moved)) == {"kanna-server-url"}
}

open(path) := sent("open_project", {"localPath": path})

read(project, path) := sent("read_project_file", {"projectId": project, "path": path})

test_the_roots_are_the_open_projects_by_default if {
	every path in ["/srv/code/app", "/srv/code/app/", "/srv/code//app/./sub", "~/notes", "~"] {
		denied(open(path)) == set()
	}
	every path in ["/etc", "/srv/code", "/srv/code/app2", "/srv/code/app/..", "/srv/code/app/.. ", "app", "~x"] {
		denied(open(path)) == {"kanna-project-roots"}
	}
	denied(command("project.create", {"localPath": "/etc", "title": "t"})) == {"kanna-project-roots"}
}

test_roots_that_are_set_replace_the_open_projects if {
	roots := {"project_roots": ["/srv/code/", "~/work"]}
	denied_with(open("/srv/code/new"), roots) == set()
	denied_with(open("/home/me/work/new"), roots) == set()
	denied_with(read("app", "README.md"), roots) == set()
	every call in [
		open("/home/me"),
		read("home", "notes.txt"),
		sent("upload_attachment", {"projectId": "home"}),
		sent("send_message", {"projectId": "home"}),
		command("project.listPaths", {"projectId": "home"}),
		command("sessions.importClaude", {}),
	] {
		denied_with(call, roots) == {"kanna-project-roots"}
		denied_with(call, {"project_roots": ["/"]}) == set()
	}
}

test_file_reads_stay_in_the_project if {
	denied(read("app", "src/main.go")) == set()
	every call in [read("app", "../x"), read("app", `a\..\..\x`), read("app", "/etc/passwd"), read("gone", "x")] {
		denied(call) == {"kanna-project-roots"}
	}
}

test_a_file_may_be_named_by_its_absolute_path if {
	denied(read("app", "/srv/code/app/src/main.go")) == set()
	denied(read("app", "/srv/code/app/.git/config")) == {"kanna-private-folder"}
	every path in ["/srv/code/app2/x", "/srv/code/app/../x", "/srv/code/app//etc/passwd", "/home/me/notes.txt"] {
		denied(read("app", path)) == {"kanna-project-roots"}
	}
}

test_a_refusal_names_the_folder_and_the_roots if {
	some entry in decided(read("app", "/etc/passwd"), {"kanna": {"project_roots": ["/srv/code", "~/work"]}}).deny
	contains(entry.message, "files are in /srv/code/app. The roots are /srv/code, ~/work")
}

test_an_id_cannot_lead_to_another_transcript if {
	every call in [
		sent("get_subagent_run", {"chatId": "c", "agentId": "x/../../../../-home-me-other/session"}),
		command("subagents.getRun", {"chatId": "c", "agentId": `x\..\..\session`}),
		command("workflows.getAgentTranscript", {"chatId": "c", "runId": "..", "agentId": "a1"}),
		command("workflows.getAgentTranscript", {"chatId": "c", "runId": "wf_1", "agentId": "/../x"}),
	] {
		denied(call) == {"kanna-project-roots"}
	}
	denied(sent("get_subagent_run", {"chatId": "c", "agentId": "agent-a1"})) == set()
	denied(command("workflows.getAgentTranscript", {"chatId": "c", "runId": "wf_1", "agentId": "a1"})) == set()
}

test_private_folders_are_closed_inside_the_roots_too if {
	every call in [
		read("home", ".kanna/data/settings.json"),
		read("home", `./.Kanna\llm-provider.json`),
		read("data", "settings.json"),
		read("app", ".git/config"),
		open("~/.kanna"),
		command("project.readDiffPatch", {"projectId": "home", "path": ".kanna/llm-provider.json"}),
	] {
		denied(call) == {"kanna-private-folder"}
		denied_with(call, {"private_folders": []}) == set()
	}
	denied(read("app", "./.kanna/uploads/notes.txt")) == set()
	denied(read("app", ".gitignore")) == set()
	"kanna-project-roots" in denied(read("home", ".kanna/uploads/../data/settings.json"))
}

attach(whole, part) := sent("send_message", {"attachments": [{"absolutePath": whole, "relativePath": part}]})

bind(path) := sent("create_chat", {"projectId": "app", "stackBindings": [{"worktreePath": path}]})

test_attachments_and_worktrees if {
	denied(attach("/srv/code/app/.kanna/uploads/a.txt", "./.kanna/uploads/a.txt")) == set()
	denied(attach("/etc/passwd", "a.txt")) == {"kanna-project-roots"}
	denied(attach("/srv/code/app/a.txt", "../../../etc/passwd")) == {"kanna-project-roots"}
	denied(attach("/home/me/.kanna/llm-provider.json", "a.txt")) == {"kanna-private-folder"}
	denied(bind("/srv/code/.kanna-worktrees/app/card-1")) == set()
	denied(bind("/etc")) == {"kanna-project-roots"}
}

test_a_plain_message_needs_no_lookup if {
	decided(sent("send_message", {"projectId": "app", "content": "hi"}), {}).asked == set()
}

test_a_file_read_looks_up_the_projects if {
	decided(read("app", "x"), {}).asked == {"kanna-projects"}
}

test_masks_hold_without_the_defaults_and_spare_a_new_link if {
	off := {"masks": {"defaults": false}}
	{"path": ["customMcpServers", "*", "env"]} in decided(sent("ping", {}), off).mask
	{"path": ["tokenId"]} in decided(command("share.list", {}), {}).mask
	minted := decided(command("share.mint", {}), {}).mask
	minted & {{"path": ["tokenId"]}} == set()
	every entry in minted {
		entry.path
	}
}

test_other_upstreams_are_left_alone if {
	other := object.union(command("push.test", {}), {"upstream": {"profile": "mcp"}})
	decided(other, {"masks": {"defaults": false}}) == {"deny": set(), "mask": set(), "asked": set()}
}
