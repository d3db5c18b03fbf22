package kanna

import (
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

func TestAFirstCommitIsToldWhatItLacks(t *testing.T) {
	harness.Need(t, "git")
	u, p := inProject(t)
	chatID := p.NewChat()
	commit := args{"chatId": chatID, "paths": []string{"README.md"}, "summary": "First", "mode": "commit_only"}
	u.fails("commit_changes", commit, "chat.initGit")
	u.command("chat.initGit", args{"chatId": chatID})
	p.Git("config", "user.useConfigOnly", "true") // as on a host whose name gives git no address
	u.fails("commit_changes", commit, "git config --global user.name")
	p.Git("config", "user.name", "Test")
	p.Git("config", "user.email", "test@example.com")
	u.call("commit_changes", commit, "ok", "true")
}
