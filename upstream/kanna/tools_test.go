package kanna

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/kannatest"
)

func TestEveryTool(t *testing.T) {
	var worked sync.Map
	var skipped sync.Map
	for name, use := range map[string]func(*testing.T, *user, kannatest.Project){
		"general": useGeneralTools, "projects": useProjectTools, "chats": useChatTools, "runs": useRunTools, "files": useFileTools,
		"git": useGitTools, "boards": useBoardTools, "cron": useCronTools, "settings": useSettingsTools,
		"questions": answerQuestion, "queue": useQueue,
	} {
		t.Run(name, func(t *testing.T) {
			t.Cleanup(func() { skipped.Store(t.Skipped() || t.Failed(), true) })
			u, p := inProject(t)
			u.worked = &worked
			use(t, u, p)
		})
	}
	isReal := os.Getenv("POSTERN_TEST_KANNA_URL") != ""
	t.Run("a later Kanna", func(t *testing.T) {
		u, _, p := withStandIn(t, kannatest.Options{Later: true, ToolRequests: true})
		if !isReal {
			u.worked = &worked
		}
		u.call("check_package_updates", nil, "packages", "[]")
		u.call("list_installed_packages", nil, "packages", "[]")
		useFileTools(t, u, p)
		answerQuestion(t, u, p)
	})
	t.Cleanup(func() {
		_, partly := skipped.Load(true)
		for _, tool := range tools() {
			if _, ok := worked.Load(tool.name); !ok && (isReal || partly) {
				t.Logf("%s was not seen working", tool.name)
			} else if !ok {
				t.Errorf("%s was not seen working", tool.name)
			}
		}
	})
}

func useGeneralTools(t *testing.T, u *user, p kannatest.Project) {
	u.call("ping", nil, "ok", "true")
	version := u.call("get_update_status", nil).Text("currentVersion")
	u.call("server_info", nil, "version", version, "machineName", u.kanna.Read("local-projects", nil).Text("machine.displayName"))
	has(t, u.call("kanna_commands", args{"domain": "terminal"}).Find("commands", "type", "terminal.input"),
		"risk", "local", "paramsSchema.required", `["terminalId","data"]`)
	u.fails("kanna_commands", args{"domain": "chats"}, "the domains are appSettings,")

	chatID := u.command("chat.create", args{"projectId": p.ID}).Text("chatId")
	u.call("kanna_read", args{"topic": args{"type": "chat", "chatId": chatID}}, "type", "chat", "data.runtime.projectId", p.ID)
	u.fails("kanna_read", args{"topic": args{"type": "chat", "chatId": "nope"}}, "chat not found")
	u.fails("kanna_command", args{"type": "chat.create", "params": args{"projectId": "nope"}}, "Project not found")
	// Kanna would never answer these, or would answer as if they were something else.
	u.fails("kanna_command", args{"type": "chat.nope"}, `unknown command "chat.nope"`)
	u.fails("kanna_read", args{"topic": args{"type": "llm-provider"}}, `unknown topic "llm-provider"`)
	if version == "1.41.6" {
		u.fails("kanna_command", args{"type": "board.sync.unbind", "params": args{"boardId": "b", "bindingId": "b"}}, "needs a later version")
	}
}

func useProjectTools(t *testing.T, u *user, p kannatest.Project) {
	u.call("open_project", args{"localPath": p.Dir}, "projectId", p.ID)
	u.fails("open_project", args{"localPath": filepath.Join(p.Dir, "README.md")}, "Folder not found")
	u.fails("create_project", args{"localPath": filepath.Join(p.Dir, "README.md"), "title": "File"}, "EEXIST")
	title := "Fresh " + p.ID
	fresh := u.call("create_project", args{"localPath": p.Dir + "-fresh", "title": title}).Text("projectId")
	defer u.command("project.remove", args{"projectId": fresh})
	u.command("project.setStar", args{"projectId": fresh, "starred": true})
	projects := u.call("list_projects", nil)
	has(t, projects.Find("projects", "projectId", fresh), "title", title, "starred", "true", "localPath", p.Dir+"-fresh")
	has(t, projects.Find("projects", "projectId", p.ID), "title", "demo", "starred", "false")
	u.call("search", args{"query": strings.ToUpper(p.ID) + " fresh"}, "results.0.id", "project:"+fresh, "results.1", "")
	u.call("fetch", args{"id": "project:" + fresh}, "title", title)
	u.fails("fetch", args{"id": fresh}, "ids look like chat:ID")
	u.fails("list_chats", args{"projectId": "nope"}, "Project not found")
	has(t, readResource(t, u, "kanna://projects").Find("projects", "projectId", fresh), "title", title)
}

func readResource(t *testing.T, u *user, uri string) value {
	t.Helper()
	result, err := u.session.ReadResource(t.Context(), &sdk.ReadResourceParams{URI: uri})
	must(t, err)
	return kannatest.Parse(result.Contents[0].Text)
}

func useChatTools(t *testing.T, u *user, p kannatest.Project) {
	chatID := u.call("create_chat", args{"projectId": p.ID}).Text("chatId")
	chat := args{"chatId": chatID}
	u.fails("fork_chat", chat, "must have a provider")
	title := "Renamed " + chatID
	u.call("rename_chat", args{"chatId": chatID, "title": title})
	u.call("send_message", args{"chatId": chatID, "content": "Say hello"}, "done", "true", "outcome", "success", "assistantText", kannatest.Reply)

	whole := u.await("get_chat", chat, "status", "idle")
	has(t, whole, "title", title, "projectId", p.ID, "entries.0.text", "Say hello", "hasOlder", "false")
	last := u.call("get_chat", args{"chatId": chatID, "limit": 1}, "hasOlder", "true")
	u.call("get_chat", args{"chatId": chatID, "beforeCursor": last.Text("olderCursor")}, "entries.0.text", "Say hello")
	u.fails("get_chat", args{"chatId": chatID, "beforeCursor": "nope"}, "Invalid history cursor")
	has(t, readResource(t, u, "kanna://chats/"+chatID), "title", title)
	u.call("search", args{"query": title}, "results.0.id", "chat:"+chatID)
	u.call("fetch", args{"id": "chat:" + chatID}, "text", "User: Say hello\n\nAgent: "+kannatest.Reply)
	if raw := u.call("kanna_read", args{"topic": args{"type": "chat", "chatId": chatID}}).String(); strings.Contains(raw, "debugRaw") {
		t.Errorf("debugRaw was passed on: %s", raw)
	}

	u.call("archive_chat", chat)
	u.call("list_chats", args{"projectId": p.ID}, "chats", "[]")
	u.call("list_chats", args{"projectId": p.ID, "includeArchived": true}, "chats.0.chatId", chatID, "chats.0.archived", "true")
	u.call("unarchive_chat", chat)
	has(t, u.call("list_chats", nil).Find("chats", "chatId", chatID), "projectId", p.ID, "archived", "false")
	fork := u.call("fork_chat", chat).Text("chatId")
	u.ranOnly(fork, "Say hello")

	u.call("delete_chat", chat)
	for _, tool := range []string{"get_chat", "wait_for_chat", "cancel_chat", "delete_chat", "list_workflows", "get_git_status"} {
		u.fails(tool, chat, "Chat not found")
	}
	if _, err := u.session.ReadResource(t.Context(), &sdk.ReadResourceParams{URI: "kanna://chats/" + chatID}); err == nil {
		t.Error("a deleted chat could be read as a resource")
	}
}

func useRunTools(t *testing.T, u *user, p kannatest.Project) {
	chatID := u.call("send_message", args{"projectId": p.ID, "content": kannatest.Delegate}, "done", "true").Text("chatId")
	agent := regexp.MustCompile(`agentId: (\w+)`).FindStringSubmatch(u.call("get_chat", args{"chatId": chatID}).Text("entries"))
	if agent == nil {
		t.Fatal("the transcript names no subagent")
	}
	subagent := args{"chatId": chatID, "agentId": agent[1]}
	harness.Eventually(t, "the agent to save its subagent's transcript", func() bool { return !u.try("get_subagent_run", subagent).IsError })
	u.call("get_subagent_run", subagent, "0.text", kannatest.Reply)
	u.fails("get_subagent_run", args{"chatId": chatID, "agentId": "nope"}, "Subagent run not found")

	run := u.kanna.WorkflowRun(chatID)
	u.await("list_workflows", args{"chatId": chatID}, "runs.0.runId", run)
	u.call("get_workflow_run", args{"chatId": chatID, "runId": run}, "runId", run, "status", "completed")
	u.fails("get_workflow_run", args{"chatId": chatID, "runId": "nope"}, "Workflow run not found")

	u.call("send_message", args{"chatId": chatID, "content": kannatest.Background}, "done", "true")
	task := u.call("get_chat", args{"chatId": chatID}).Text("backgroundTasks.0.id")
	u.await("get_background_task_output", args{"chatId": chatID, "taskId": task}, "content", kannatest.TaskOutput)
	u.fails("get_background_task_output", args{"chatId": chatID, "taskId": "nope"}, "Background task not found")
}

func useFileTools(t *testing.T, u *user, p kannatest.Project) {
	upload := func(name, content string) args {
		return args{"projectId": p.ID, "fileName": name, "contentType": "text/plain", "contentBase64": base64.StdEncoding.EncodeToString([]byte(content))}
	}
	read := func(path string) args { return args{"projectId": p.ID, "path": path} }
	first := u.call("upload_attachment", upload("my notes.txt", "één\n"), "attachments.0.relativePath", "./.kanna/uploads/my-notes.txt")
	u.call("upload_attachment", upload("my notes.txt", "two"), "attachments.0.relativePath", "./.kanna/uploads/my-notes-1.txt")
	if u.call("server_info", nil).Text("version") == "1.41.6" {
		u.fails("upload_attachment", upload("empty.txt", ""), "cannot store an empty file")
	} else {
		u.call("upload_attachment", upload("empty.txt", ""), "attachments.0.size", "0")
	}
	u.fails("upload_attachment", upload("../notes.txt", "x"), "without a folder")
	u.fails("upload_attachment", args{"projectId": p.ID, "fileName": "a", "contentBase64": "%%"}, "standard base64")
	chatID := u.call("send_message", args{"projectId": p.ID, "content": "Read this", "attachments": first.Get("attachments")}, "done", "true").Text("chatId")
	has(t, u.kanna.Read("chat", args{"chatId": chatID}), "messages.0.attachments.0.displayName", "my notes.txt")

	u.call("read_project_file", read(first.Text("attachments.0.relativePath")), "text", "één\n", "size", "6", "truncated", "false")
	u.call("read_project_file", args{"projectId": p.ID, "path": ".kanna/uploads/my-notes.txt", "maxBytes": 3}, "text", "é", "size", "6", "truncated", "true")
	p.Write("a b/100% #1?.bin", "\x00\xff")
	u.call("read_project_file", read("a b/100% #1?.bin"), "base64", "AP8=", "text", "")
	u.fails("read_project_file", read("nope"), "File not found")
	u.fails("read_project_file", read("../outside.txt"), "inside the project")
	u.fails("read_project_file", args{"projectId": "../local-file?path=", "path": "a"}, "Project not found")

	p.Write("../outside.txt", "outside")
	must(t, os.Symlink("../outside.txt", filepath.Join(p.Dir, "out.txt")))
	must(t, os.Symlink("..", filepath.Join(p.Dir, "up")))
	must(t, os.Symlink("README.md", filepath.Join(p.Dir, "in.txt")))
	u.fails("read_project_file", read("out.txt"), "symbolic link")
	u.fails("read_project_file", read("up/outside.txt"), "symbolic link")
	u.fails("open_project", args{"localPath": filepath.Join(p.Dir, "up")}, "symbolic link")
	u.call("read_project_file", read("in.txt"), "text", "hello\n")

	u.command("project.listPaths", args{"projectId": p.ID, "query": "READ", "limit": 5}, "paths.0.path", "README.md")
	u.command("upload.delete", args{"projectId": p.ID, "storedName": "my-notes.txt"}, "ok", "true")
	u.fails("read_project_file", read(".kanna/uploads/my-notes.txt"), "File not found")
}

func useGitTools(t *testing.T, u *user, p kannatest.Project) {
	chatID := p.NewChat()
	chat := args{"chatId": chatID}
	u.call("get_git_status", chat, "status", "no_repo")
	u.fails("list_branches", chat, "not in a git repository")
	p.InitGit()
	p.Write("new.txt", "brand new\n")
	u.call("get_git_status", chat, "status", "ready", "branchName", "main", "files.0.path", "new.txt")
	mentions(t, u.command("project.readDiffPatch", args{"projectId": p.ID, "chatId": chatID, "path": "new.txt"}).Text("patch"), "+brand new")
	u.fails("kanna_command", args{"type": "project.readDiffPatch", "params": args{"projectId": "other", "chatId": chatID, "path": "new.txt"}}, "another project")

	commit := args{"chatId": chatID, "paths": []string{"new.txt"}, "summary": "Add a file", "mode": "commit_only"}
	u.call("commit_changes", commit, "ok", "true", "pushed", "false")
	u.fails("commit_changes", commit, "File is no longer changed")
	u.fails("sync_branch", args{"chatId": chatID, "action": "pull"}, "does not have an upstream")
	u.call("sync_branch", args{"chatId": chatID, "action": "publish"}, "ok", "true")
	mentions(t, p.Git("log", "origin/main"), "Add a file")

	p.Git("branch", "feature")
	has(t, u.call("list_branches", chat).Find("local", "name", "feature"), "kind", "local")
	p.Write("loose.txt", "x")
	checkout := args{"chatId": chatID, "branch": args{"kind": "local", "name": "feature"}}
	u.fails("checkout_branch", checkout, "Branch switch cancelled")
	checkout["bringChanges"] = true
	u.call("checkout_branch", checkout, "branchName", "feature")
	mentions(t, p.Git("branch", "--show-current"), "feature")
}

func useBoardTools(t *testing.T, u *user, p kannatest.Project) {
	p.InitGit()
	boardID := u.command("board.create", args{"ownerKind": "project", "ownerId": p.ID, "title": "Work", "templateId": "builtin-bug-triage"}).Text("id")
	u.call("list_boards", args{"ownerId": p.ID}, "boards.0.id", boardID)
	u.fails("list_boards", args{"ownerId": p.ID, "ownerKind": "stack"}, "Stack not found")
	u.fails("get_board", args{"boardId": "nope"}, "Board not found")
	board := u.call("get_board", args{"boardId": boardID}, "view.board.title", "Work")
	from, to := board.Text("view.columns.0.id"), board.Text("view.columns.1.id")

	cardID := u.call("create_card", args{"boardId": boardID, "columnId": from, "title": "Fix the README"}, "columnId", from).Text("id")
	u.call("move_card", args{"cardId": cardID, "toColumnId": to, "aboveCardId": nil, "belowCardId": nil}, "columnId", to)
	has(t, readResource(t, u, "kanna://boards/"+boardID), "view.cards."+to+".0.id", cardID)
	u.call("comment_card", args{"cardId": cardID, "body": "A comment"}, "body", "A comment")
	u.fails("comment_card", args{"cardId": "nope", "body": "x"}, "card nope does not exist")

	chatID := u.call("start_work_on_card", args{"cardId": cardID}, "reused", "false").Text("chatId")
	u.call("wait_for_chat", args{"chatId": chatID}, "done", "true", "assistantText", kannatest.Reply)
	u.call("start_work_on_card", args{"cardId": cardID}, "reused", "true", "chatId", chatID)
}

func useCronTools(t *testing.T, u *user, p kannatest.Project) {
	chatID := p.NewChat()
	u.call("send_message", args{"chatId": chatID, "content": "/cron check the build inline 0 3 1 6 *"}, "done", "true")
	listed := func() value { return u.call("list_cron_jobs", nil).Find("rows", "chatId", chatID) }
	job := args{"chatId": chatID, "jobId": has(t, listed(), "job.paused", "false").Text("job.jobId")}
	u.call("pause_cron_job", job)
	has(t, listed(), "job.paused", "true")
	u.call("resume_cron_job", job)
	has(t, listed(), "job.paused", "false")
	u.call("remove_cron_job", job)
	has(t, listed(), "job", "")
	u.fails("pause_cron_job", job, "Cron job not found")
	if transcript := u.kanna.Read("chat", args{"chatId": chatID}).Text("messages"); strings.Contains(transcript, "cron_command_error") {
		t.Error("the unknown job reached Kanna")
	}
}

func useSettingsTools(t *testing.T, u *user, _ kannatest.Project) {
	before := u.call("read_app_settings", nil).Text("theme")
	defer u.call("patch_app_settings", args{"patch": args{"theme": before}})
	u.call("patch_app_settings", args{"patch": args{"theme": "dark"}}, "theme", "dark")
	u.fails("patch_app_settings", args{"patch": args{"theme": "purple"}}, "/patch/theme") // Kanna would reset the theme
	u.call("read_app_settings", nil, "theme", "dark")

	id := u.command("subagent.create", args{"input": args{
		"name": "reviewer", "provider": "claude", "model": "claude-sonnet-4-6", "systemPrompt": "Review.", "contextScope": "full-transcript",
		"modelOptions": args{"reasoningEffort": "high", "contextWindow": "200k"},
	}}).Text("subagent.id")
	defer u.command("subagent.delete", args{"id": id})
	has(t, u.call("list_subagents", nil).Find("subagents", "id", id), "name", "reviewer")
	mentions(t, u.call("list_installed_packages", nil).String(), `"skills"`)
}

func TestToolsThatKannaCannotServeAreNotListed(t *testing.T) {
	t.Parallel()
	for later, count := range map[bool]int{false: 51, true: 52} {
		u := connect(t, kannatest.Start(t, kannatest.Options{Later: later}).Kanna)
		names := harness.Tools(t, u.session)
		if len(names) != count || slices.Contains(names, "check_package_updates") != later {
			t.Errorf("later %t: %d tools: %v", later, len(names), names)
		}
		mentions(t, u.session.InitializeResult().Instructions, "wait_for_chat")
	}
}

func TestAnnotationsAgreeWithTheCommandsRisks(t *testing.T) {
	t.Parallel()
	for _, tool := range tools() {
		if tool.like == "" {
			continue
		}
		risk, hints := commands().find(tool.like).Risk, tool.definition().Annotations
		if hints.ReadOnlyHint != (risk == "read") || risk == "destructive" && !*hints.DestructiveHint {
			t.Errorf("%s is %s, but has the hints %s", tool.name, risk, encode(hints))
		}
	}
}

func TestEverySchemaCompilesAndKeepsTheTypeOut(t *testing.T) {
	t.Parallel()
	for _, c := range []catalog{commands(), topics()} {
		for _, d := range c {
			if c.find(d.Type) != d {
				t.Errorf("%s is out of order", d.Type)
			}
			if _, err := d.frame(args{"type": "chat.delete"}); err == nil || !strings.Contains(err.Error(), "'type' not allowed") {
				t.Errorf("%s took a type among its parameters: %v", d.Type, err)
			}
		}
	}
}
