package kanna

import (
	"context"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	cardsPerPage   = 500 // the most that Kanna gives
	maxColumnCards = 50_000
)

// findNeighbours fills in the neighbours that a move leaves out: with neither, the card goes to the top.
// Kanna takes a missing one for the column's end without looking, and so would give two cards the same rank.
func (c *call) findNeighbours(ctx context.Context, move object) error {
	above, below := move.text("aboveCardId"), move.text("belowCardId")
	if above != "" && below != "" {
		return nil
	}
	// The empty ids stand for the column's ends.
	ids, query := []string{""}, object{"columnId": move["toColumnId"], "limit": encode(cardsPerPage)}
	for {
		var page struct {
			Cards []object       `json:"cards"`
			Next  jsontext.Value `json:"nextCursor"`
		}
		result, err := c.client.command(ctx, "board.cards.page", query)
		if err == nil {
			err = decode(result, &page)
		}
		if err != nil {
			return err
		}
		for _, card := range page.Cards {
			if id := card.text("id"); id != move.text("cardId") {
				ids = append(ids, id)
			}
		}
		if isNull(page.Next) || above+below == "" {
			break
		}
		if len(ids) > maxColumnCards {
			return fmt.Errorf("the column has over %d cards; give both aboveCardId and belowCardId", maxColumnCards)
		}
		query["afterRank"] = page.Next
	}
	ids = append(ids, "")
	at := slices.Index(ids, above+below)
	switch {
	case at < 0:
		return notFound{"Neighbouring card", above + below, "it must be another card of that column; get_board lists them"}
	case below != "":
		at--
	}
	move["aboveCardId"], move["belowCardId"] = idOrNull(ids[at]), idOrNull(ids[at+1])
	return nil
}

func idOrNull(id string) jsontext.Value {
	if id == "" {
		return jsontext.Value("null")
	}
	return encode(id)
}
