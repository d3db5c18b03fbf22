package notify

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/safetext"
)

// Slack takes 150 characters in a header and 3,000 in a section; ntfy takes 4,096 bytes.
const (
	maxTitleBytes = 140
	maxTextBytes  = 1000
)

type post struct {
	url    string
	header http.Header
	body   []byte
}

// plain spells out what a reader could not see, but for the text's line breaks and emoji.
func (a Announcement) plain() Announcement {
	a.Title, a.Text = cut(safetext.Text(a.Title), maxTitleBytes), cut(safetext.Chat(cut(a.Text, maxTextBytes)), maxTextBytes)
	return a
}

func cut(text string, size int) string {
	if len(text) <= size {
		return text
	}
	return strings.ToValidUTF8(text[:size-len("…")], "") + "…"
}

func (w *Webhook) post(a Announcement, at time.Time) (p post, err error) {
	p = post{url: w.URL, header: http.Header{"Content-Type": {"application/json"}, "User-Agent": {"Postern"}}}
	switch w.Format {
	case "slack":
		p.body, err = json.Marshal(slackMessageOf(a))
	case "ntfy":
		err = w.ntfy(&p, a)
	default:
		err = w.signed(&p, a, at)
	}
	return p, err
}

func (w *Webhook) signed(p *post, a Announcement, at time.Time) (err error) {
	p.body, err = json.Marshal(struct {
		Event  string    `json:"event"`
		ID     string    `json:"id"`
		Time   time.Time `json:"time"`
		Title  string    `json:"title"`
		Text   string    `json:"text"`
		Link   string    `json:"link,omitempty"`
		Action *Action   `json:"action,omitempty"`
	}{a.Event, a.ID, at.UTC(), a.Title, a.Text, a.Link, a.Action})
	if w.Secret != "" {
		now := strconv.FormatInt(time.Now().Unix(), 10)
		mac := hmac.New(sha256.New, []byte(w.Secret))
		mac.Write([]byte(now + "."))
		mac.Write(p.body)
		p.header.Set("Postern-Timestamp", now)
		p.header.Set("Postern-Signature", "sha256="+hex.EncodeToString(mac.Sum(nil)))
	}
	return err
}

// ntfy publishes as JSON, which goes to the server's root: in a header, a name could add actions of its own.
func (w *Webhook) ntfy(p *post, a Announcement) error {
	type action struct {
		Action string `json:"action"`
		Label  string `json:"label"`
		URL    string `json:"url"`
		Method string `json:"method"`
		Clear  bool   `json:"clear"`
	}
	message := struct {
		Topic   string   `json:"topic"`
		Title   string   `json:"title"`
		Message string   `json:"message"`
		Click   string   `json:"click,omitempty"`
		Actions []action `json:"actions,omitempty"`
	}{Title: a.Title, Message: a.Text, Click: a.Link}
	if a.Action != nil {
		message.Actions = []action{{"http", a.Action.Label, a.Action.URL, http.MethodPost, true}}
	}
	root, err := url.Parse(w.URL)
	if err != nil {
		return err
	}
	root.Path, message.Topic = path.Split(strings.TrimRight(root.Path, "/"))
	if p.url = root.String(); w.Secret != "" {
		p.header.Set("Authorization", "Bearer "+w.Secret)
	}
	p.body, err = json.Marshal(message)
	return err
}

type slackText struct {
	Type  string `json:"type"`
	Text  string `json:"text"`
	Emoji *bool  `json:"emoji,omitempty"`
}

type slackBlock struct {
	Type string    `json:"type"`
	Text slackText `json:"text"`
}

type slackMessage struct {
	Text        string       `json:"text"` // for the push notification
	Markdown    bool         `json:"mrkdwn"`
	UnfurlLinks bool         `json:"unfurl_links"`
	UnfurlMedia bool         `json:"unfurl_media"`
	Blocks      []slackBlock `json:"blocks"`
}

var slackEscapes = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

func slackMessageOf(a Announcement) slackMessage {
	m := slackMessage{Text: cut(slackEscapes.Replace(a.Title), maxTitleBytes)}
	for _, part := range [][2]string{{"header", m.Text}, {"section", cut(slackEscapes.Replace(a.Text), maxTextBytes)}} {
		if part[1] != "" {
			m.Blocks = append(m.Blocks, slackBlock{part[0], slackText{"plain_text", part[1], new(false)}})
		}
	}
	if a.Link != "" {
		m.Blocks = append(m.Blocks, slackBlock{"section", slackText{Type: "mrkdwn", Text: "<" + slackEscapes.Replace(a.Link) + "|Open in Postern>"}})
	}
	return m
}
