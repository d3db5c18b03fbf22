package notify

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"
)

type received struct {
	*http.Request
	body string
}

// hook answers with each status in turn, and then with 200. Zero is a broken connection.
type hook struct {
	statuses []int
	got      []received
}

func (h *hook) RoundTrip(r *http.Request) (*http.Response, error) {
	body, _ := io.ReadAll(r.Body)
	status := http.StatusOK
	if len(h.got) < len(h.statuses) {
		status = h.statuses[len(h.got)]
	}
	if h.got = append(h.got, received{r, string(body)}); status == 0 {
		return nil, errors.New("connection refused")
	}
	return &http.Response{StatusCode: status, Body: http.NoBody, Header: http.Header{"Location": {"http://elsewhere.test/"}}}, nil
}

// deliver announces everything before any is sent, and returns the log once nothing more happens.
func deliver(t *testing.T, to http.RoundTripper, webhook Webhook, all ...Announcement) string {
	var log strings.Builder
	synctest.Test(t, func(t *testing.T) {
		n := New(to, slog.New(slog.NewTextHandler(&log, nil)))
		n.Configure(webhook)
		for _, a := range all {
			n.Announce(a)
		}
		go n.Run(t.Context())
		time.Sleep(time.Hour)
	})
	return log.String()
}

var planted = Announcement{
	Event: "hold", ID: "1", Link: "https://postern.test/console/approvals/1", Action: &Action{"Send", "https://postern.test/send/x"},
	Title: "<!channel>\r\nActions: view, x\u202e" + strings.Repeat("é", 200),
	Text:  "<https://evil.test|click> *bold*\n\x1b[2J" + strings.Repeat("\u200b", 5000),
}

func TestSignedJSON(t *testing.T) {
	var h hook
	deliver(t, &h, Webhook{URL: "http://hook.test/in", Format: "json", Secret: "s3"}, planted)
	got := h.got[0]
	mac := hmac.New(sha256.New, []byte("s3"))
	mac.Write([]byte(got.Header.Get("Postern-Timestamp") + "." + got.body))
	if want := "sha256=" + hex.EncodeToString(mac.Sum(nil)); got.Header.Get("Postern-Signature") != want {
		t.Errorf("the signature is %q, want %q", got.Header.Get("Postern-Signature"), want)
	}
	var a Announcement
	if err := json.Unmarshal([]byte(got.body), &a); err != nil || a.Link != planted.Link || *a.Action != *planted.Action {
		t.Fatalf("%v: %s", err, got.body)
	}
	if strings.ContainsAny(a.Title, "\r\n\u202e\ufffd") || strings.ContainsAny(a.Text, "\x1b\u200b") || utf8.RuneCountInString(a.Title) > 150 || len(a.Text) > maxTextBytes {
		t.Errorf("the text is not plain and short: %q, %q", a.Title, a.Text)
	}
}

func TestNtfy(t *testing.T) {
	var h hook
	deliver(t, &h, Webhook{URL: "https://ntfy.test/base/topic/", Format: "ntfy", Secret: "tk_1"}, planted)
	got := h.got[0]
	if got.URL.String() != "https://ntfy.test/base/" || got.Header.Get("Authorization") != "Bearer tk_1" {
		t.Errorf("sent to %s with %v", got.URL, got.Header)
	}
	for _, want := range []string{`"topic":"topic"`, `"click":"` + planted.Link, `"actions":[{"action":"http","label":"Send","url":"https://postern.test/send/x","method":"POST","clear":true}]`} {
		if !strings.Contains(got.body, want) {
			t.Errorf("%s is missing from %s", want, got.body)
		}
	}
}

func TestSlackFormatsOnlyTheLink(t *testing.T) {
	var h hook
	deliver(t, &h, Webhook{URL: "https://slack.test/x", Format: "slack"}, planted)
	var m slackMessage
	if err := json.Unmarshal([]byte(h.got[0].body), &m); err != nil || len(m.Blocks) != 3 || strings.Contains(m.Text, "<") {
		t.Fatalf("%v: %s", err, h.got[0].body)
	}
	for _, block := range m.Blocks {
		if plain := block.Text.Type == "plain_text" && !strings.Contains(block.Text.Text, "<"); !plain && block.Text.Text != "<"+planted.Link+"|Open in Postern>" {
			t.Errorf("Slack would format %q", block.Text.Text)
		}
	}
}

func TestRetries(t *testing.T) {
	for name, c := range map[string]struct {
		statuses []int
		attempts int
		givesUp  bool
	}{
		"until it works":       {[]int{0, 503, 429}, 4, false},
		"five times at most":   {[]int{0, 0, 0, 0, 0, 0}, 5, true},
		"not after a refusal":  {[]int{403}, 1, true},
		"not after a redirect": {[]int{307}, 1, true},
	} {
		h := hook{statuses: c.statuses}
		log := deliver(t, &h, Webhook{URL: "http://hook.test/private"}, planted)
		if len(h.got) != c.attempts || strings.Contains(log, "gives up for now") != c.givesUp || strings.Contains(log, "private") {
			t.Errorf("%s: %d attempts, and the log says:\n%s", name, len(h.got), log)
		}
	}
}

func TestAFullQueueDropsAndSaysSo(t *testing.T) {
	var h hook
	log := deliver(t, &h, Webhook{URL: "http://hook.test/"}, make([]Announcement, maxQueued+5)...)
	if len(h.got) != maxQueued || !strings.Contains(log, "dropped") {
		t.Errorf("%d were sent, and the log says: %s", len(h.got), log)
	}
}

// limited takes one announcement in each period, and tells those who come early when to return.
type limited struct {
	period       time.Duration
	asDate       bool
	next, warned time.Time
	taken, early int
}

func (l *limited) RoundTrip(*http.Request) (*http.Response, error) {
	response := &http.Response{StatusCode: http.StatusOK, Body: http.NoBody, Header: http.Header{}}
	if !time.Now().Before(l.next) {
		l.taken, l.next = l.taken+1, time.Now().Add(l.period)
		return response, nil
	}
	if l.warned.Equal(l.next) {
		l.early++
	}
	l.warned, response.StatusCode = l.next, http.StatusTooManyRequests
	if response.Header.Set("Retry-After", fmt.Sprint(int(time.Until(l.next).Seconds()))); l.asDate {
		response.Header.Set("Retry-After", l.next.UTC().Format(http.TimeFormat))
	}
	return response, nil
}

func TestRetryAfterHoldsBackEveryAnnouncementAndLosesNone(t *testing.T) {
	for _, asDate := range []bool{false, true} {
		h := limited{period: 4 * time.Minute, asDate: asDate}
		deliver(t, &h, Webhook{URL: "http://hook.test/"}, make([]Announcement, 12)...)
		if h.taken != 12 || h.early > 0 {
			t.Errorf("%d were taken, and %d sent before the time given", h.taken, h.early)
		}
	}
}

func TestAnotherWebhookIsNotHeldBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, began := limited{next: time.Now().Add(time.Hour)}, time.Now()
		n := New(&h, slog.New(slog.DiscardHandler))
		n.Configure(Webhook{URL: "http://hook.test/"})
		if n.Send(t.Context(), planted) == nil {
			t.Fatal("429 passed for a delivery")
		}
		h.next = began
		time.AfterFunc(time.Minute, func() { n.Configure(Webhook{URL: "http://other.test/"}) })
		if err, took := n.Send(t.Context(), planted), time.Since(began); err != nil || took < time.Minute || took > 2*time.Minute {
			t.Errorf("after %s: %v", took, err)
		}
	})
}
