package source

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/wire"
)

var chatPaths = config.Paths{Items: "messages", Key: "id", Thread: "chat.id", Sender: "from.0", Text: "text"}

// world is an app and a sink, under a clock that the test moves.
type world struct {
	began time.Time
	// answer gives the text of the nth read or poll; listen serves the nth subscription.
	answer func(n int, params wire.Object) (string, error)
	listen func(ctx context.Context, n int, send func(wire.Message)) error

	mu       sync.Mutex
	asked    map[string][]int // by method, the seconds at which
	texts    []string
	bookmark Bookmark
	status   string
}

func (w *world) Ask(ctx context.Context, method string, params wire.Object, notified func(wire.Message)) ([]byte, error) {
	w.mu.Lock()
	n := len(w.asked[method])
	w.asked[method] = append(w.asked[method], int(time.Since(w.began).Seconds()))
	w.mu.Unlock()
	if method == wire.Listen {
		return nil, w.listen(ctx, n, notified)
	}
	text, err := w.answer(n, params)
	return fmt.Appendf(nil, `{"contents":[{"text":%s}],"content":[{"type":"text","text":%[1]s}]}`, wire.Quote(text)), err
}

func (w *world) Seen(context.Context, []Item) (map[string]bool, error) { return nil, nil }

func (w *world) Demands() <-chan func() { return nil }

func (w *world) Take(_ context.Context, batch Batch) error {
	for _, item := range batch.Items {
		w.texts = append(w.texts, item.Text)
	}
	w.bookmark = batch.Next
	return nil
}

func (w *world) Report(state string, trouble error) { w.status = fmt.Sprint(state, ": ", trouble) }

// run runs a source for a time, in a bubble.
func (w *world) run(t *testing.T, entry config.Source, duration time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		w.began, w.asked = time.Now(), map[string][]int{}
		ctx, cancel := context.WithTimeout(t.Context(), duration+time.Millisecond)
		defer cancel()
		Run(ctx, &entry, w, w, w.bookmark)
	})
}

func acknowledgement(uris ...string) wire.Message {
	return wire.Message{Method: wire.Acknowledged, Params: fmt.Appendf(nil, `{"notifications":{"resourceSubscriptions":%s}}`, wire.Strings(uris))}
}

func notice(uri string) wire.Message {
	return wire.Message{Method: wire.ResourceUpdated, Params: fmt.Appendf(nil, `{"uri":%q}`, uri)}
}

func subscribed(resync time.Duration, uris ...string) config.Source {
	return config.Source{Subscribe: &config.Subscribe{URIs: uris, Resync: resync}}
}

func acceptAndStay(uris ...string) func(context.Context, int, func(wire.Message)) error {
	return func(ctx context.Context, _ int, send func(wire.Message)) error {
		send(acknowledgement(uris...))
		<-ctx.Done()
		return ctx.Err()
	}
}

func always(text string) func(int, wire.Object) (string, error) {
	return func(int, wire.Object) (string, error) { return text, nil }
}

func equal[T comparable](t *testing.T, what string, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func (w *world) wantStatus(t *testing.T, want string) {
	t.Helper()
	if !strings.HasPrefix(w.status, want) {
		t.Errorf("the status is %q, want %q", w.status, want)
	}
}

func TestBackoffStartsOverOnlyAfterASteadyMinute(t *testing.T) {
	w := &world{answer: always("x"), listen: func(_ context.Context, n int, send func(wire.Message)) error {
		if holds := map[int]time.Duration{7: 59 * time.Second, 8: time.Minute}[n]; holds > 0 {
			send(acknowledgement("a:"))
			time.Sleep(holds)
		}
		return errors.New("gone")
	}}
	w.run(t, subscribed(0, "a:"), 305*time.Second)
	equal(t, "connections", w.asked[wire.Listen], 0, 1, 3, 7, 15, 31, 63, 123, 242, 303, 305)
	equal(t, "reads", w.asked[wire.ReadResource], 123, 242)
	w.wantStatus(t, "retrying: gone")
}

func TestNoticesDuringAReadMergeIntoOneMore(t *testing.T) {
	w := &world{
		answer: func(int, wire.Object) (string, error) { time.Sleep(10 * time.Second); return "x", nil },
		listen: func(ctx context.Context, _ int, send func(wire.Message)) error {
			send(acknowledgement("a:"))
			for range 5 {
				time.Sleep(time.Second)
				send(notice("a:"))
			}
			<-ctx.Done()
			return nil
		},
	}
	w.run(t, subscribed(100*time.Second, "a:"), 250*time.Second)
	equal(t, "reads", w.asked[wire.ReadResource], 0, 10, 100, 200)
	w.wantStatus(t, "listening: <nil>")
}

func TestAFailedReadIsTriedAgainWithoutANotice(t *testing.T) {
	w := &world{listen: acceptAndStay("a:"), answer: func(n int, _ wire.Object) (string, error) {
		if n < 2 {
			return "", errors.New("busy")
		}
		return "x", nil
	}}
	w.run(t, subscribed(0, "a:"), time.Hour)
	equal(t, "reads", w.asked[wire.ReadResource], 0, 1, 3)
	equal(t, "messages", w.texts, "x")
}

func TestRefusedSubscriptions(t *testing.T) {
	w := &world{answer: always("x"), listen: acceptAndStay()}
	w.run(t, subscribed(0, "a:", "b:"), time.Second)
	w.wantStatus(t, "error: the server does not support subscriptions")

	w.listen = acceptAndStay("a:")
	w.run(t, subscribed(0, "a:", "b:"), time.Second)
	w.wantStatus(t, "error: the server refused a subscription to b:")
	equal(t, "messages", w.texts, "x", "x")
}

func TestAWholeResourceComesAgainWhenItChanges(t *testing.T) {
	w := &world{listen: acceptAndStay("a:"), answer: func(n int, _ wire.Object) (string, error) {
		return []string{"up", "up", "down", "", "down", "up"}[n], nil
	}}
	w.run(t, subscribed(5*time.Second, "a:"), 25*time.Second)
	equal(t, "messages", w.texts, "up", "down", "up")
	w.run(t, subscribed(5*time.Second, "a:"), 5*time.Second)
	equal(t, "after a restart", w.texts, "up", "down", "up")
}

func TestPollsBackOffAndKeepTheirCursor(t *testing.T) {
	var sent []string
	w := &world{answer: func(n int, params wire.Object) (string, error) {
		sent = append(sent, string(params.Get("arguments")))
		switch n {
		case 0:
			return `{"messages":["a"],"next":"c1"}`, nil
		case 2, 3, 4, 5:
			return "", errors.New("gone")
		case 6:
			return `{"msgs":["b"],"next":2}`, nil
		}
		return `{"messages":[],"next":null}`, nil
	}}
	entry := config.Source{Paths: config.Paths{Items: "messages"}, Poll: &config.Poll{
		Tool: "list", Every: 10 * time.Second, Arguments: []byte(`{"n":1}`), CursorArgument: "since", CursorPath: "next",
	}}
	w.run(t, entry, 190*time.Second)
	equal(t, "polls", w.asked[wire.CallTool], 0, 0, 10, 30, 70, 120, 170, 180, 190)
	equal(t, "arguments", slices.Compact(sent), `{"n":1}`, `{"n":1,"since":"c1"}`)
	w.wantStatus(t, "polling: <nil>")

	sent, entry.Poll.Tool = nil, "other"
	w.run(t, entry, 0)
	equal(t, "arguments of another tool", sent[:1], `{"n":1}`)
}

// numbered is an app with the messages from first to last, of which a call without a cursor gives the oldest or the newest three.
func numbered(first, last *int64, newest bool) func(int, wire.Object) (string, error) {
	return func(_ int, params wire.Object) (string, error) {
		since := numberOf(params.Object("arguments").Get("since"))
		if since == 0 && newest {
			since = *last - 3
		}
		var items []string
		for since = max(since, *first-1); since < *last && len(items) < 3; since++ {
			items = append(items, fmt.Sprint(since+1))
		}
		return fmt.Sprintf(`{"messages":[%s],"next":%d}`, strings.Join(items, ","), since), nil
	}
}

var pollNumbers = config.Source{Paths: config.Paths{Items: "messages"}, Poll: &config.Poll{Every: time.Minute, CursorArgument: "since", CursorPath: "next"}}

// The sink remembers only so many keys, so reading a long history again would deliver it again.
func TestALongHistoryIsNotReadAgain(t *testing.T) {
	first, last := int64(1<<53), int64(1<<53+9) // no float holds these
	w := &world{answer: numbered(&first, &last, false)}
	w.run(t, pollNumbers, 0)
	first += 5 // the oldest have expired
	w.run(t, pollNumbers, 0)
	first, last = first-5, last-1 // the newest has been deleted
	w.run(t, pollNumbers, 0)
	w.bookmark.Oldest, w.bookmark.Newest = Landmark{}, Landmark{} // as an earlier release left it
	w.run(t, pollNumbers, time.Minute)
	if len(w.texts) != 10 || w.texts[1] != "9007199254740993" {
		t.Errorf("the sink got %q", w.texts)
	}
}

func TestAnAppThatStartsWithItsNewestLosesNone(t *testing.T) {
	first, last := int64(1), int64(3)
	w := &world{answer: numbered(&first, &last, true)}
	w.run(t, pollNumbers, 0)
	last = 9
	w.run(t, pollNumbers, 0)
	equal(t, "messages", slices.Compact(slices.Sorted(slices.Values(w.texts))), "1", "2", "3", "4", "5", "6", "7", "8", "9")
}

func TestAnAppThatRepeatsItselfIsNotAskedForEver(t *testing.T) {
	w := &world{answer: func(n int, _ wire.Object) (string, error) {
		return fmt.Sprintf(`{"messages":[1],"next":"c%d"}`, n), nil
	}}
	w.run(t, pollNumbers, time.Minute)
	equal(t, "polls", w.asked[wire.CallTool], 0, 0, 60)
}

func TestExtract(t *testing.T) {
	const good = `{"id":1,"chat":{"id":42},"from":["An"],"text":"hi"}`
	among := func(bad string) string { return `{"messages":[` + bad + `,` + good + `]}` }
	for _, c := range []struct {
		document string
		items    int
		trouble  string
	}{
		{"\ufeff" + `{"messages": [` + good + "]}\r\n", 1, ""},
		{`{"messages":null}`, 0, ""},
		{among(`{"id":2,"chat":{"id":1},"from":[null]}`), 2, ""},
		{`<html>`, 0, "not JSON"},
		{``, 0, "not JSON"},
		{`{"msgs":[]}`, 0, `no list at "messages" (its keys are msgs); check paths.items`},
		{`{"messages":{}}`, 0, "no list"},
		{`{"messages":[` + strings.Repeat("1,", maxItems) + `1]}`, 0, "the most is 5000"},
		{`{"messages":[{"id":1,"chat":{"id":1},"body":""}]}`, 1, "check paths.text"},
		{among(`7`), 1, "left out 1 of 2 items: item 1 is not an object"},
		{among(`{"id":2}`), 1, "check paths.thread"},
		{among(`{"id":2,"id":3}`), 1, "repeats a key"},
		{among(`{"chat":{"id":1},"a":` + strings.Repeat("[", 64) + strings.Repeat("]", 64) + `}`), 1, "nests too deep"},
		{among(`{"chat":{"id":1},"a":1e999999999}`), 1, "too long a number"},
		{among(`{"text":"\ud83d"}`), 1, "not valid Unicode"},
		{among(`{"chat":{"id":"a\u0000"}}`), 1, "control character"},
		{among(`{"id":"[postern:redacted]","chat":{"id":1}}`), 1, "hidden by a mask"},
		{among(`{"text":"` + strings.Repeat("a", maxItemBytes) + `"}`), 1, "larger than 256 KiB"},
	} {
		found := extract(chatPaths, []byte(c.document))
		if len(found.items) != c.items || (c.trouble == "") != (found.trouble == nil) || !strings.Contains(fmt.Sprint(found.trouble), c.trouble) {
			t.Errorf("%.80s gives %d items and %v; want %d and %q", c.document, len(found.items), found.trouble, c.items, c.trouble)
		}
	}
	item := extract(chatPaths, []byte(among("7"))).items[0]
	equal(t, "the fields", []string{item.Key, item.Thread, item.Sender, item.Text, string(item.Raw)}, KeyOf("1"), "42", "An", "hi", good)
}

func TestItemsWithoutAKeyAreToldApartByTheirContent(t *testing.T) {
	items := extract(config.Paths{Items: "."}, []byte(`[{"a":1,"b":9007199254740993}, {"b":9007199254740993, "a":1}, {"a":1,"b":9007199254740992}]`)).items
	if items[0].Key != items[1].Key || items[0].Key == items[2].Key {
		t.Errorf("the items are %v", items)
	}
}

func FuzzExtract(f *testing.F) {
	f.Add(`{"messages":[{"id":1,"chat":{"id":42},"from":["An"],"text":"hi"},[],null,{"a":1,"a":2}]}`)
	f.Fuzz(func(t *testing.T, document string) {
		for _, paths := range []config.Paths{chatPaths, {}, {Items: "."}} {
			for _, item := range extract(paths, []byte(document)).items {
				if _, valid := asJSON(item.Raw); !valid || item.Thread == "" || item.Key == "" {
					t.Errorf("%q gives %v", document, item)
				}
			}
		}
	})
}
