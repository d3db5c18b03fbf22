package kanna

import "slices"

// tools has the names and inputs of the tools in later versions' own MCP
// server, so that prompts and policies fit both.
func tools() []tool {
	return slices.Concat(generalTools(), projectTools(), chatTools(), gitTools(), boardTools(), hostTools())
}

func generalTools() []tool {
	return []tool{
		twin("ping", "system.ping", reads, "Check that Kanna is running and accepts Postern's password."),
		{name: "kanna_commands", effect: reads, run: (*call).listCommands, input: []field{{"domain?", anyText}},
			about: "List the commands for kanna_command, each with a JSON Schema and a risk (read, write, destructive, or local: it acts on the host itself), " +
				"and the topics for kanna_read. The whole list is long, so give a domain if you know it. Policy may refuse a listed command."},
		{name: "kanna_command", effect: destroys | reachesOut, run: (*call).anyCommand,
			input: []field{{"type", anID}, {"params?", anObject}, {"idempotencyKey?", aKey}},
			about: "Run one of the commands that kanna_commands lists, for what no other tool does. Some delete data or start programs: look at the risk first. " +
				"idempotencyKey is for chat.send and message.enqueue."},
		{name: "kanna_read", effect: reads, run: (*call).anyTopic,
			input: []field{{"topic", `{"type":"object","properties":{"type":{"type":"string"}},"required":["type"]}`}},
			about: `Read one of the topics that kanna_commands lists, unshortened. For example {"topic":{"type":"chat","chatId":"…","recentLimit":5}}.`},
	}
}

func projectTools() []tool {
	return []tool{
		{name: "list_projects", effect: reads, run: (*call).listProjects,
			about: "List the open projects (id, title, folder, number of chats) and the stacks that group them."},
		twin("open_project", "project.open", repeatable,
			"Open an existing folder on Kanna's host as a project, and return its id. create_project makes a new one."),
		twin("create_project", "project.create", repeatable, "Create a folder on Kanna's host, open it as a project with this title, and return its id."),
		{name: "list_chats", effect: reads, run: (*call).listChats, input: []field{{"projectId?", anID}, {"includeArchived?", aFlag}},
			about: "List the chats of one project or of all, with title and status."},
		{name: "search", effect: reads, run: (*call).search, input: []field{{"query", anyText}},
			about: "Find projects by title or folder, and chats by title. Every word must occur; case does not matter. Transcripts are not searched. Pass an id to fetch."},
		{name: "fetch", effect: reads, run: (*call).fetch, input: []field{{"id", anID}},
			about: "Return a search result as text: the latest conversation for chat:ID, the list of chats for project:ID."},
		{name: "upload_attachment", run: (*call).upload,
			input: []field{{"projectId", anID}, {"fileName", anID}, {"contentBase64", anyText}, {"contentType?", anyText}},
			about: "Save a file in a project's .kanna/uploads folder, and return attachments to pass to send_message. Kanna may change the name; it never overwrites."},
		{name: "read_project_file", effect: reads, run: (*call).readFile,
			input: []field{{"projectId", anID}, {"path", anID}, {"maxBytes?", `{"type":"integer","minimum":1,"maximum":1048576}`}},
			about: "Read a file in a project's folder, by its relative or absolute path, as text, or as base64 if it is not UTF-8. A card's worktree cannot be read this way."},
	}
}

func chatTools() []tool {
	chat := field{"chatId", anID}
	enqueue := twin("enqueue_message", "message.enqueue", destroys|reachesOut,
		"Queue a prompt to run after the current turn, without waiting. The agent may run any command on the host. On an idle chat the prompt does not start: use send_message there.")
	enqueue.input = []field{{"idempotencyKey?", aKey}}
	enqueue.run = (*call).enqueueMessage
	return []tool{
		twin("create_chat", "chat.create", 0, "Start a chat with no message. Kanna removes it if it is still empty after 30 minutes; send_message with a projectId starts one too."),
		{name: "get_chat", effect: reads, run: (*call).getChat, input: []field{chat, {"limit?", aPageSize}, {"beforeCursor?", anID}},
			about: "Return a chat's status, queue, background tasks and latest entries (50 unless limit says otherwise). Long tool output is shortened; kanna_read gives it whole."},
		{name: "send_message", effect: destroys | reachesOut, like: "chat.send", run: (*call).sendMessage,
			input: []field{{"idempotencyKey?", aKey}, {"wait?", aFlag}, {"timeoutSeconds?", aWait}},
			about: "Give a coding agent a prompt, in a chat (chatId) or in a new one (projectId), and wait for its reply. The agent may run any command on the host. " +
				"Call this once per request. If done is false in the answer the work goes on: follow it with wait_for_chat. A busy chat queues the prompt. " +
				"The provider, model and plan mode are the chat's own, or the user's defaults: give them only to change them."},
		{name: "wait_for_chat", effect: reads, run: (*call).waitForChat, input: []field{chat, {"cursor?", `{"type":"number","minimum":0}`}, {"timeoutSeconds?", aWait}},
			about: "Wait until a chat has finished its work or needs an answer, and return what is newer than the cursor, in the same shape as send_message. It sends nothing."},
		enqueue,
		twin("cancel_chat", "chat.cancel", repeatable, "Stop the running turn. What the agent has changed stays changed, and queued messages stay queued without starting."),
		twin("rename_chat", "chat.rename", repeatable, "Give a chat another title."),
		twin("archive_chat", "chat.archive", repeatable, "Put a chat away, keeping its transcript."),
		twin("unarchive_chat", "chat.unarchive", repeatable, "Bring back an archived chat."),
		twin("fork_chat", "chat.fork", 0, "Copy a chat into a new one and return the new id. The chat must be idle and have had a turn."),
		twin("delete_chat", "chat.delete", destroys|repeatable, "Delete a chat and its transcript for good."),
		{name: "list_pending_tool_requests", effect: reads, run: (*call).listPending, input: []field{chat},
			about: "List the questions, plans and permission requests for which a chat's agent is waiting. Each names the tool to answer with."},
		twin("answer_tool_request", "chat.toolRequestAnswer", destroys|reachesOut,
			`Settle a pending item of kind tool_request, after which the agent goes on. decision is {"kind":"allow"}, {"kind":"deny","reason":"…"} `+
				`or, for a question, {"kind":"answer","payload":{"answers":{"QUESTION":"LABEL"}}}.`),
		twin("respond_tool", "chat.respondTool", destroys|reachesOut,
			`Answer a pending item of kind interactive_tool, after which the agent goes on. For a question, result is {"questions":[as they were asked],"answers":{"QUESTION":["LABEL"]}}. `+
				`For a plan it is {"confirmed":true} or {"confirmed":false,"message":"what to change"}.`),
		{name: "list_workflows", effect: reads, run: (*call).listWorkflows, input: []field{chat}, about: "List the workflow runs of a chat."},
		twin("get_workflow_run", "workflows.getRun", reads, "Return one workflow run in full."),
		twin("get_subagent_run", "subagents.getRun", reads, "Return the transcript of a subagent that a chat's agent started."),
		twin("get_background_task_output", "backgroundTasks.getOutput", reads,
			"Return what a running background task has printed. Kanna forgets the output when the task ends."),
	}
}

func gitTools() []tool {
	return []tool{
		{name: "get_git_status", effect: reads, run: (*call).gitStatus, input: []field{{"chatId", anID}},
			about: "Return the branch, the changed files and the latest commits of the folder in which a chat works."},
		twin("commit_changes", "chat.commitDiffs", reachesOut, "Commit the named files in a chat's folder. The mode commit_and_push also sends the commit to the remote."),
		twin("list_branches", "chat.listBranches", reads|reachesOut, "List the local and remote branches of a chat's repository, and its pull requests if it is on GitHub."),
		twin("checkout_branch", "chat.checkoutBranch", repeatable|reachesOut, "Switch a chat's folder to another branch. Other chats in that folder are switched too."),
		twin("sync_branch", "chat.syncBranch", reachesOut, "Fetch from, pull from or push to the remote. publish pushes a branch for the first time."),
	}
}

func boardTools() []tool {
	return []tool{
		{name: "list_boards", effect: reads, run: (*call).listBoards, input: []field{{"ownerId", anID}, {"ownerKind?", `{"type":"string","enum":["project","stack"]}`}},
			about: "List the kanban boards of a project, or of a stack if ownerKind says so."},
		{name: "get_board", effect: reads, run: (*call).getBoard, input: []field{{"boardId", anID}, {"pageSize?", aPageSize}},
			about: "Return a board's columns and the first cards of each."},
		twin("create_card", "board.card.create", 0, "Add a card to a column of a board."),
		twin("move_card", "board.card.move", repeatable, "Move a card to the top of a column or, if you name a neighbour, under aboveCardId or over belowCardId."),
		twin("comment_card", "board.card.comment", 0, "Comment on a card. Kanna shows the comment as the user's."),
		twin("start_work_on_card", "board.card.startWork", destroys|repeatable|reachesOut,
			"Set an agent to work on a card, in a new branch and worktree, and return its chatId for wait_for_chat. The agent may run any command on the host. A repeat returns the same chat."),
	}
}

func hostTools() []tool {
	return []tool{
		{name: "list_cron_jobs", effect: reads, run: wholeTopic("cron-jobs"), about: "List the prompts that run on a schedule, in all chats. A message that starts with /cron adds one."},
		twin("pause_cron_job", "cron.pause", repeatable, "Keep a scheduled job from running until it is resumed."),
		twin("resume_cron_job", "cron.resume", destroys|repeatable|reachesOut, "Let a paused job set its agent to work on schedule again."),
		twin("remove_cron_job", "cron.remove", destroys|repeatable, "Delete a scheduled job."),
		twin("read_app_settings", "settings.readAppSettings", reads, "Return Kanna's settings. Secrets are shown as a placeholder."),
		{name: "patch_app_settings", effect: destroys | reachesOut, run: commandRunner(commandPatchSettings), input: []field{{"patch", anObject}},
			about: `Change settings and return all of them. Give only what changes, such as {"theme":"dark"}, and never a placeholder that stands for a secret. ` +
				`Stored tokens (by id), headers and env that you leave out are kept. To remove one, give null as its value: {"id":"ID","token":null} or {"NAME":null}. ` +
				`kanna_commands has the schema, under settings.writeAppSettingsPatch.`},
		{name: "list_subagents", effect: reads, run: (*call).listSubagents, about: "List the subagents that are defined in Kanna's settings."},
		{name: "list_installed_packages", effect: reads, run: (*call).listPackages, about: "List the skills installed on Kanna's host and, where this Kanna has them, the plugins."},
		twin("check_package_updates", "packages.checkUpdates", reads|reachesOut, "Ask whether installed skills and plugins have newer versions. Nothing is installed."),
		{name: "get_update_status", effect: reads, run: wholeTopic("update"), about: "Return Kanna's version and the outcome of its last check for a newer one."},
		{name: "server_info", effect: reads, run: (*call).serverInfo, about: "Return Kanna's version and the name and platform of its host."},
	}
}
