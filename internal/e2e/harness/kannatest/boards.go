package kannatest

import (
	"crypto/rand"
	"slices"
)

type board struct {
	id, owner, title string
	columns          []Object
	cards            []*card
}

type card struct {
	ID       string `json:"id"`
	BoardID  string `json:"boardId"`
	ColumnID string `json:"columnId"`
	Title    string `json:"title"`

	comments []Object
	chat     *chat
}

func (s *StandIn) findBoard(id string) *board {
	if i := slices.IndexFunc(s.boards, func(b *board) bool { return b.id == id }); i >= 0 {
		return s.boards[i]
	}
	return nil
}

func (s *StandIn) card(params Value) *card {
	for _, b := range s.boards {
		for _, c := range b.cards {
			if c.ID == params.Text("cardId") {
				return c
			}
		}
	}
	panic(thrown("card " + params.Text("cardId") + " does not exist"))
}

func (s *StandIn) boardCommand(name string, params Value) (any, bool) {
	switch name {
	case "board.create":
		b := &board{id: rand.Text(), owner: params.Text("ownerId"), title: params.Text("title")}
		for _, title := range []string{"Reported", "Triaged", "Fixing"} {
			b.columns = append(b.columns, Object{"id": rand.Text(), "boardId": b.id, "title": title})
		}
		s.boards = append(s.boards, b)
		return Object{"id": b.id, "ownerKind": "project", "ownerId": b.owner, "title": b.title}, true
	case "board.card.create":
		b := s.findBoard(params.Text("boardId"))
		if b == nil {
			panic(thrown("board " + params.Text("boardId") + " does not exist"))
		}
		c := &card{ID: rand.Text(), BoardID: b.id, ColumnID: params.Text("columnId"), Title: params.Text("title")}
		b.cards = append(b.cards, c)
		return c, true
	case "board.card.move":
		c := s.card(params)
		c.ColumnID = params.Text("toColumnId")
		return c, true
	case "board.card.comment":
		c := s.card(params)
		comment := Object{"id": rand.Text(), "cardId": c.ID, "author": Object{"kind": "user"}, "body": params.Text("body")}
		c.comments = append(c.comments, comment)
		return comment, true
	case "board.card.detail":
		c := s.card(params)
		return Object{"card": c, "comments": c.comments}, true
	case "board.card.startWork":
		c := s.card(params)
		reused := c.chat != nil
		if !reused {
			c.chat = s.newChat(s.project(Value{Object{"projectId": s.findBoard(c.BoardID).owner}}))
			s.begin(c.chat, Object{"content": "Work on this card: " + c.Title}, Value{})
		}
		return Object{"cardId": c.ID, "chatId": c.chat.id, "branch": "card/" + c.ID, "reused": reused}, true
	}
	return nil, false
}

func (s *StandIn) boardList(topic Value) Object {
	rows := []Object{}
	for _, b := range s.boards {
		if b.owner == topic.Text("ownerId") {
			rows = append(rows, Object{"id": b.id, "title": b.title, "columnCount": len(b.columns), "cardCount": len(b.cards)})
		}
	}
	return Object{"ownerKind": topic.Text("ownerKind"), "ownerId": topic.Text("ownerId"), "boards": rows}
}

func (s *StandIn) boardSnapshot(topic Value) Object {
	data := Object{"boardId": topic.Text("boardId"), "view": nil}
	if b := s.findBoard(topic.Text("boardId")); b != nil {
		cards := map[string][]*card{}
		for _, c := range b.cards {
			cards[c.ColumnID] = append(cards[c.ColumnID], c)
		}
		data["view"] = Object{"board": Object{"id": b.id, "title": b.title}, "columns": b.columns, "cards": cards}
	}
	return data
}
