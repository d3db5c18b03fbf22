# METADATA
# description: |
#   Kanna, through Postern's adapter or a later version's own /mcp. A typed tool and its
#   kanna_command twin are one action, named after the command. Reading a topic is topic.NAME.
package postern.profile.kanna

import data.postern.lib.kanna.commands

# METADATA
# description: What the request really does.
# entrypoint: true
action := {"name": _door.name, "arguments": _door.arguments, "risk": _risk} if _door

# METADATA
# description: The typed tool by whose name the settings may also select an action.
# entrypoint: true
aliases[name] := [tool] if some tool, name in _twins

# METADATA
# description: These exist to hand over a link or a code.
# entrypoint: true
unmasked if input.action.name in {"beacons.mintPairingCode", "settings.startMcpOAuth", "share.mint"}

# METADATA
# description: A typed tool is always the same command, and only a write of settings has a risk that varies.
# entrypoint: true
fixed_action if {
	name := _twins[input.tool.name]
	not name in {"settings.writeAppSettingsPatch", "settings.writeLlmProvider"}
}

default _risk := "destructive"

_risk := "read" if startswith(_door.name, "topic.")

_risk := "read" if _door.name == "list_projects"

_risk := commands.risk[_door.name] if not _may_drop_secrets

# Whether a write replaces a stored secret cannot be told from its arguments, so one that
# names any is as destructive as appSettings.setClaudeAuth.
_may_drop_secrets if {
	_door.name == "settings.writeAppSettingsPatch"
	some path in _secret_holders
	object.get(_door.arguments, array.concat(["patch"], split(path, ".")), "absent") != "absent"
}

_may_drop_secrets if {
	_door.name == "settings.writeLlmProvider"
	"apiKey" in object.keys(_door.arguments)
}

_secret_holders := {
	"claudeAuth.tokens",
	"customMcpServers.delete",
	"customMcpServers.setOAuthState",
	"customMcpServers.update.patch.args",
	"customMcpServers.update.patch.env",
	"customMcpServers.update.patch.headers",
	"customMcpServers.update.patch.oauth",
	"customMcpServers.update.patch.transport",
}

_sent := input.action.arguments

# These say how to wait and how to know a repeat; Kanna's command never sees them.
_door := {"name": name, "arguments": object.remove(_sent, {"idempotencyKey", "timeoutSeconds", "wait"})} if {
	name := _twins[input.tool.name]
}

_door := {"name": _sent.type, "arguments": params} if {
	input.tool.name == "kanna_command"
	regex.match(`^[a-z][A-Za-z]*(\.[A-Za-z0-9]+)+$`, _text(_sent.type))
	not startswith(_sent.type, "topic.")
	params := object.get(_sent, "params", {})
	is_object(params)
}

_door := {"name": object.get(_topic_commands, topic, concat(".", ["topic", topic])), "arguments": params} if {
	input.tool.name == "kanna_read"
	topic := _sent.topic.type
	is_string(topic)
	params := object.remove(_sent.topic, {"type"})
}

_door := {"name": "topic.chat", "arguments": {"chatId": trim_prefix(_sent.id, "chat:")}} if {
	input.tool.name == "fetch"
	startswith(_text(_sent.id), "chat:")
}

_door := {"name": resource.name, "arguments": {"uri": _sent.uri, resource.id: trim_prefix(_sent.uri, prefix)}} if {
	input.method == "resources/read"
	some prefix, resource in _resources
	startswith(_text(_sent.uri), prefix)
}

_door := {"name": "list_projects", "arguments": _sent} if {
	input.method == "resources/read"
	_sent.uri == "kanna://projects"
}

_text(value) := value if is_string(value)

_resources := {
	"kanna://boards/": {"name": "topic.board", "id": "boardId"},
	"kanna://chats/": {"name": "topic.chat", "id": "chatId"},
}

# Topics that give the same as a command.
_topic_commands := {"app-settings": "settings.readAppSettings", "background-task-output": "backgroundTasks.getOutput"}

_twins := {
	"answer_tool_request": "chat.toolRequestAnswer",
	"archive_chat": "chat.archive",
	"cancel_chat": "chat.cancel",
	"check_package_updates": "packages.checkUpdates",
	"checkout_branch": "chat.checkoutBranch",
	"comment_card": "board.card.comment",
	"commit_changes": "chat.commitDiffs",
	"create_card": "board.card.create",
	"create_chat": "chat.create",
	"create_project": "project.create",
	"delete_chat": "chat.delete",
	"enqueue_message": "message.enqueue",
	"fork_chat": "chat.fork",
	"get_background_task_output": "backgroundTasks.getOutput",
	"get_board": "topic.board",
	"get_chat": "topic.chat",
	"get_git_status": "topic.project-git",
	"get_subagent_run": "subagents.getRun",
	"get_update_status": "topic.update",
	"get_workflow_run": "workflows.getRun",
	"list_boards": "topic.boards",
	"list_branches": "chat.listBranches",
	"list_cron_jobs": "topic.cron-jobs",
	"list_installed_packages": "skills.listInstalled",
	"list_workflows": "topic.workflows",
	"move_card": "board.card.move",
	"open_project": "project.open",
	"patch_app_settings": "settings.writeAppSettingsPatch",
	"pause_cron_job": "cron.pause",
	"ping": "system.ping",
	"read_app_settings": "settings.readAppSettings",
	"remove_cron_job": "cron.remove",
	"rename_chat": "chat.rename",
	"respond_tool": "chat.respondTool",
	"resume_cron_job": "cron.resume",
	"send_message": "chat.send",
	"start_work_on_card": "board.card.startWork",
	"sync_branch": "chat.syncBranch",
	"unarchive_chat": "chat.unarchive",
}
