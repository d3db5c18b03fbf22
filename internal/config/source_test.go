package config

import (
	"strings"
	"testing"
	"time"
)

const withKanna = oneUpstream + "  k: {type: kanna, url: \"http://127.0.0.1:3210\"}\n"

func TestThePresetFillsInWhatIsLeftOut(t *testing.T) {
	c := mustLoad(t, withKanna+`policy: {settings: {inbox: {guardrails: {links: true}}}}
sources:
  chats: {upstream: app, preset: Zalo, autonomy: off, paths: {sender: threadName}, handler: {project: p1}, guardrails: {per_day: 5}}`)
	s := c.Sources["chats"]
	expect(t, "subscribe", s.Subscribe, &Subscribe{[]string{"zalo://inbox"}, 5 * time.Minute, &CatchUp{"hasMore", "zalo_get_messages", []byte(`{"limit":100}`), "since", "cursor"}})
	expect(t, "paths", s.Paths, Paths{"messages", "id", "threadId", "threadName", "text", "threadName", "threadType", "_cursor", "attachment"})
	expect(t, "the rest", []string{s.Action, s.Handler.Upstream, s.Handler.Tool, s.Autonomy}, []string{"new_chat", "k", "send_message", "off"})
	expect(t, "upstreams", c.Upstreams.Names(), []string{"app", "inbox", "k"})
	expect(t, "settings", string(c.Policy.Settings), `{"inbox":{"guardrails":{"links":true},"sources":{"chats":{"upstream":"app",`+
		`"sending_tools":["zalo_send_*","zalo_react","zalo_mark_read","zalo_send_message"],"guardrails":{"per_day":5}}}}}`)
}

func TestPolicyCommandsNeedNoVariablesOfASource(t *testing.T) {
	c, err := load(withKanna+`sources: {chats: {upstream: app, preset: zalo, handler: {project: "${UNSET_PROJECT}"}}}`, "upstreams", "sources")
	if err != nil || !strings.Contains(string(c.Policy.Settings), "zalo_send_message") {
		t.Errorf("got %+v, %v", c, err)
	}
}

func TestMistakesInSources(t *testing.T) {
	const poll = "upstream: app\n    poll: {tool: list}\n    "
	for keys, want := range map[string]string{
		"upstream: ap\n    poll: {tool: list}":                              `sources.s.upstream: name one of the upstreams; did you mean "app"?`,
		"upstream: app":                                                     "exactly one of subscribe and poll",
		"upstream: app\n    subscribe: {}":                                  "subscribe.uris: list 1 to 100",
		"upstream: app\n    subscribe: {uris: [a], resync: 4s}":             "subscribe.resync: expected between 5s and 1h",
		"upstream: app\n    poll: {tool: list, every: 3601s}":               "poll.every: expected between 5s and 1h",
		"upstream: app\n    poll: {tool: list, cursor_path: next}":          "go together",
		"upstream: app\n    subscribe: {uris: [a], catch_up: {tool: list}}": "subscribe.catch_up: this needs when",
		"upstream: app\n    preset: zalo":                                   "handler.project: this is missing",
		poll + "preset: zallo":                                              `did you mean "zalo"?`,
		poll + "paths: {items: \"$.messages[*]\"}":                          "paths.items: expected keys and list indexes",
		poll + "action: run_in_chat":                                        "handler.chat: this is missing",
		poll + "handler: {chat: c}":                                         "the action notify has no handler",
		poll + "autonomy: approve":                                          "autonomy: approve needs a tool to send with",
		poll + "autonomy: auto":                                             "autonomy: auto needs a tool to send with",
		poll + "keep: 59m":                                                  "keep: keep messages for 1h",
		poll + `reply: {tool: send, arguments: {t: "{{reply.text}}", to: "{{message.from}}"}}`: "set paths.thread",
		poll + "reply: {tool: send}":                                   "reply.arguments: expected the tool's arguments",
		poll + "reply: {tool: send, arguments: {text: hi}}":            "no argument carries the text",
		poll + "reply: {tool: send, arguments: {text: \"{{text}}\"}}":  "there is no placeholder {{text}}",
		poll + "reply: {tool: send, arguments: {t: {{reply.text}} } }": "quotes",
		poll + "keep: 1h\npolicy: {settings: {inbox: {sources: {}}}}":  "Postern fills this in",
	} {
		if _, err := load(withKanna + "sources:\n  s:\n    " + keys); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s\n got: %v\nwant only: %s", keys, err, want)
		}
	}
	mustLoad(t, withKanna+"sources: {a: {upstream: app, poll: {tool: list, every: 5s}}, b: {upstream: app, subscribe: {uris: [a], resync: 1h}}}")
	if _, err := load(strings.Replace(oneUpstream, "app", "inbox", 1) + "sources: {s: {upstream: inbox, poll: {tool: list}}}"); err == nil {
		t.Error("an upstream has taken the inbox's name")
	}
}
