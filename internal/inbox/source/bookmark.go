package source

import (
	"encoding/json"
	"fmt"
	"slices"
)

// landmarkItems is how many items a landmark has from each end of its answer.
const landmarkItems = 10

// Bookmark is how far a source has come.
type Bookmark struct {
	Origin string          `json:"origin"` // what is being read; another origin starts afresh
	Cursor json.RawMessage `json:"cursor,omitempty"`
	// Last has, for each resource or tool that is one whole message, the keys of what it last gave.
	Last map[string][]string `json:"last,omitempty"`

	// While the app still gives one of these answers, it has not restarted, and Cursor means what it meant.
	Oldest Landmark `json:"oldest,omitzero"`
	Newest Landmark `json:"newest,omitzero"`
	Paths  string   `json:"paths,omitempty"` // a digest of those with which the landmarks were read
	// Reached is the highest sequence number, or else numeric cursor, since the app last restarted.
	Reached int64 `json:"reached,omitempty"`
}

// Landmark is what the app once answered to a cursor.
type Landmark struct {
	Cursor json.RawMessage   `json:"cursor,omitempty"`
	Items  map[string]string `json:"items,omitempty"` // by key, a digest of the content
}

func landmarkOf(cursor []byte, items []Item) Landmark {
	l := Landmark{Cursor: cursor, Items: map[string]string{}}
	for i, item := range items {
		if i < landmarkItems || i >= len(items)-landmarkItems {
			l.Items[item.Key] = item.digest()
		}
	}
	return l
}

// digest leaves out the other fields, which an app may fill in later.
func (i Item) digest() string { return KeyOf(i.Thread + "\x00" + i.Text)[:8] }

// among reports whether any of the landmark's items is there unchanged.
func (l Landmark) among(items []Item) bool {
	return slices.ContainsFunc(items, func(item Item) bool { return l.Items[item.Key] == item.digest() })
}

// sharesKeys reports whether any of the items has the key of one of the landmark's.
func (l Landmark) sharesKeys(items []Item) bool {
	return slices.ContainsFunc(items, func(item Item) bool { return l.Items[item.Key] != "" })
}

// advance moves past an answer that the app gave to the cursor asked.
func (b *Bookmark) advance(asked, next []byte, items []Item) {
	b.Cursor = next
	if next == nil || len(items) == 0 || b.Newest.among(items[len(items)-1:]) {
		return
	}
	if b.Newest = landmarkOf(asked, items); len(b.Oldest.Items) == 0 {
		b.Oldest = b.Newest
	}
}

const restarted = "The app has started counting again, as it does after a restart. All that it still has was read. " +
	"Messages that it had not handed over by then, or that came while it was down, may be missing."

// findGap moves Reached past the items, and says what their numbers show to be missing.
// For items without a sequence number, cursor is where their answer ends, or zero.
func (b *Bookmark) findGap(items []Item, cursor int64, isNew func(Item) bool) (gap string) {
	var missing int64
	for _, item := range items {
		switch {
		case item.Sequence > b.Reached:
			if b.Reached > 0 {
				missing += item.Sequence - b.Reached - 1
			}
			b.Reached = item.Sequence
		case item.Sequence > 0 && isNew(item):
			gap, b.Reached = restarted, item.Sequence
		case item.Sequence == 0 && cursor > b.Reached:
			b.Reached = cursor
		case item.Sequence == 0 && 0 < cursor && cursor < b.Reached && isNew(item):
			gap, b.Reached = restarted, cursor
		}
	}
	if gap == "" && missing > 0 {
		return fmt.Sprintf("By the app's own numbering, %d of its messages never came in: it dropped them before they were read, or they could not be used.", missing)
	}
	return gap
}
