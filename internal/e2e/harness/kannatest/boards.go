package kannatest

import (
	"crypto/rand"
	"slices"
)

type board struct {
	id, owner, title string
	columns          []Object
	cards            []*card // in order of rank
	bindings         []Object
}

type card struct {
	ID       string `json:"id"`
	BoardID  string `json:"boardId"`
	ColumnID string `json:"columnId"`
	Title    string `json:"title"`
	By       Object `json:"updatedBy"`

	issue    any // its number as text, or nil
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
		for _, title := range []string{"Reported", "Triaged", "Fixing", "Fixed"} {
			b.columns = append(b.columns, Object{"id": rand.Text(), "boardId": b.id, "title": title, "semantic": Object{"Fixed": "done"}[title]})
		}
		s.boards = append(s.boards, b)
		return Object{"id": b.id, "ownerKind": "project", "ownerId": b.owner, "title": b.title}, true
	case "board.card.create":
		b := s.findBoard(params.Text("boardId"))
		if b == nil {
			panic(thrown("board " + params.Text("boardId") + " does not exist"))
		}
		c := &card{ID: rand.Text(), BoardID: b.id, ColumnID: params.Text("columnId"), Title: params.Text("title"), By: Object{"kind": "user"}}
		b.cards = slices.Insert(b.cards, 0, c)
		return c, true
	case "board.card.move":
		c := s.card(params)
		s.moveCard(c, params.Text("toColumnId"), params.Text("aboveCardId"), params.Text("belowCardId"))
		return c, true
	case "board.cards.page":
		return s.cardPage(params), true
	case "board.sync.bind":
		binding := Object{"direction": params.Text("direction"), "allowAgentPush": params.Text("allowAgentPush") == "true"}
		s.findBoard(params.Text("boardId")).bindings = []Object{binding}
		return binding, true
	case "board.sync.status":
		if b := s.findBoard(params.Text("boardId")); b != nil {
			return Object{"bindings": append([]Object{}, b.bindings...)}, true
		}
	case "board.card.comment":
		c := s.card(params)
		comment := Object{"id": rand.Text(), "cardId": c.ID, "author": Object{"kind": "user"}, "body": params.Text("body")}
		c.comments = append(c.comments, comment)
		return comment, true
	case "board.card.detail":
		c := s.card(params)
		return Object{"card": c, "comments": c.comments, "externalRef": c.issue}, true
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

// moveCard fails the test where a real Kanna could give two cards one rank.
func (s *StandIn) moveCard(c *card, column, above, below string) {
	b := s.findBoard(c.BoardID)
	b.cards = slices.DeleteFunc(b.cards, func(other *card) bool { return other == c })
	at, next := slices.IndexFunc(b.cards, func(other *card) bool { return other.ID == above })+1, ""
	if i := slices.IndexFunc(b.cards[at:], func(other *card) bool { return other.ColumnID == column }); i >= 0 {
		next = b.cards[at+i].ID
	}
	if next != below {
		s.t.Errorf("a card was moved between %q and %q, which are not neighbours", above, below)
	}
	c.ColumnID, c.By, b.cards = column, Object{"kind": "user"}, slices.Insert(b.cards, at, c)
}

// cardPage gives short pages, with a card's id for its rank.
func (s *StandIn) cardPage(params Value) Object {
	const most = 2
	cards := []*card{}
	for _, b := range s.boards {
		for _, c := range b.cards {
			if c.ColumnID == params.Text("columnId") {
				cards = append(cards, c)
			}
		}
	}
	cards = cards[slices.IndexFunc(cards, func(c *card) bool { return c.ID == params.Text("afterRank") })+1:]
	if len(cards) > most {
		return Object{"cards": cards[:most], "nextCursor": cards[most-1].ID}
	}
	return Object{"cards": cards, "nextCursor": nil}
}

// MakeIssue turns a card into one that came from a tracker, and was last changed by "sync", "user" or "agent".
func (s *StandIn) MakeIssue(cardID, by string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.card(Value{Object{"cardId": cardID}})
	c.issue, c.By = "7", Object{"kind": by}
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
