package kanna

import (
	"strings"
	"testing"
)

func TestAMoveNeedsNoNeighbours(t *testing.T) {
	u, p := inProject(t)
	boardID := u.command("board.create", args{"ownerKind": "project", "ownerId": p.ID, "title": "Work", "templateId": "builtin-bug-triage"}).Text("id")
	board := u.call("get_board", args{"boardId": boardID})
	from, to := board.Text("view.columns.0.id"), board.Text("view.columns.1.id")
	ids := map[string]string{}
	for _, title := range strings.Fields("a b c d") {
		ids[title] = u.call("create_card", args{"boardId": boardID, "columnId": from, "title": title}).Text("id")
	}
	for _, step := range []struct {
		card  string
		place args
		want  string
	}{
		{"a", args{}, "a"},
		{"b", args{}, "ba"},
		{"c", args{"aboveCardId": nil, "belowCardId": nil}, "cba"},
		{"d", args{"aboveCardId": ids["b"]}, "cbda"},
		{"c", args{"belowCardId": ids["a"]}, "bdca"},
		{"b", args{"aboveCardId": ids["a"], "belowCardId": nil}, "dcab"},
		{"b", args{"belowCardId": ids["d"]}, "bdca"},
		{"b", args{}, "bdca"},
		{"a", args{"aboveCardId": ids["b"], "belowCardId": ids["d"]}, "badc"},
	} {
		step.place["cardId"], step.place["toColumnId"] = ids[step.card], to
		u.call("move_card", step.place, "columnId", to)
		order := ""
		for _, card := range u.call("get_board", args{"boardId": boardID}).List("view.cards." + to) {
			order += card.Text("title")
		}
		if order != step.want {
			t.Fatalf("after moving %s the column is %s, want %s", step.card, order, step.want)
		}
	}
	u.fails("move_card", args{"cardId": ids["a"], "toColumnId": from, "aboveCardId": ids["b"]}, "another card of that column")
}
