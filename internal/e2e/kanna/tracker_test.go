package kanna_test

import (
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/kannatest"
)

func TestAClientsChangeIsNotPushedToATrackerAsAPersons(t *testing.T) {
	t.Parallel()
	k := kannatest.Start(t, kannatest.Options{})
	boardID := k.Command("board.create", args{"ownerKind": "project", "ownerId": k.NewProject().ID, "title": "Work"}).Text("id")
	columns := k.Read("board", args{"boardId": boardID}).List("view.columns")
	open, done := columns[0].Text("id"), columns[3].Text("id")
	card := func(column, by string) string {
		id := k.Command("board.card.create", args{"boardId": boardID, "columnId": column, "title": "A card"}).Text("id")
		if by != "" {
			k.MakeIssue(id, by)
		}
		return id
	}
	binding := func(direction string, agents bool) args {
		return args{"boardId": boardID, "owner": "acme", "repo": "shop", "direction": direction, "allowAgentPush": agents}
	}
	closing := func(id string) args { return args{"cardId": id, "toColumnId": done} }
	k.Command("board.sync.bind", binding("both", false))
	issue := card(open, "sync")
	s := harness.Start(t, harness.Options{Config: k.Config()})
	session := s.Connect(harness.Client{})

	refused(t, session, "move_card", closing(issue), "kanna-tracker")
	refused(t, session, "kanna_command", command("board.card.move", closing(issue)), "kanna-tracker")
	refused(t, session, "kanna_command", command("board.card.update", args{"cardId": issue, "title": "New"}), "kanna-tracker")
	refused(t, session, "start_work_on_card", args{"cardId": card(done, "sync")}, "kanna-tracker")
	refused(t, session, "start_work_on_card", args{"cardId": card(open, "agent")}, "kanna-tracker")
	refused(t, session, "kanna_command", command("board.sync.bind", binding("both", true)), "kanna-tracker")
	for name, want := range map[string]int{"board.card.move": 0, "board.card.update": 0, "board.card.startWork": 0, "board.sync.bind": 1} {
		if got := len(k.Received(name)); got != want {
			t.Errorf("Kanna got %s %d times, want %d", name, got, want)
		}
	}

	// None of these reaches the tracker, or its owner has allowed that.
	call(t, session, "move_card", closing(card(open, "")))
	call(t, session, "comment_card", args{"cardId": issue, "body": "Seen"})
	call(t, session, "start_work_on_card", args{"cardId": issue})
	for _, allowing := range []args{binding("pull", false), binding("both", true)} {
		k.Command("board.sync.bind", allowing)
		call(t, session, "move_card", closing(card(open, "sync")))
	}
	k.Command("board.sync.bind", binding("both", false))
	s.WriteConfig(k.Config() + "policy: {settings: {kanna: {tracker_changes: true}}}")
	s.Reload()
	call(t, session, "move_card", closing(issue))
}
