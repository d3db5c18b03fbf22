// Package notify tells a webhook of things that want a person's attention.
package notify

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

const (
	maxQueued      = 1000
	requestTimeout = 10 * time.Second
	lastChance     = 2 * time.Second // for what is queued when the server stops
	longestPause   = time.Hour       // that a Retry-After can ask for
)

// backoff is the pauses between attempts.
var backoff = []time.Duration{time.Second, 5 * time.Second, 30 * time.Second, 2 * time.Minute}

// Announcement is one message. Its Title and Text may hold anyone's text: each
// format shows that as plain text, and cuts what is too long.
type Announcement struct {
	Event  string // "hold", "message" or "trouble"
	ID     string // of what is announced
	Title  string
	Text   string
	Link   string  // a page to open, which must change nothing
	Action *Action // optional
	// Sent, if set, is called once the webhook has taken what was queued, or at once if there is none.
	Sent func()
}

// Action is a button that sends one POST. Whoever serves URL makes it single-use. Slack cannot show it.
type Action struct {
	Label string `json:"label"`
	URL   string `json:"url"`
}

// Webhook is where announcements go. Without a URL they go nowhere.
type Webhook struct {
	URL    string
	Format string // "json", "ntfy" or "slack"
	Secret string // signs the json format; for ntfy, an access token
}

// Notifier sends announcements in the background, one at a time.
type Notifier struct {
	client  *http.Client
	log     *slog.Logger
	webhook atomic.Pointer[Webhook]
	paused  atomic.Pointer[pause]
	queue   chan delivery
	waiting atomic.Int64 // queued, being sent, or pausing before another attempt
	dropped rate.Sometimes
}

// pause is a webhook's Retry-After. It holds for every announcement, as Slack's and ntfy's limits do.
type pause struct {
	url   string
	until time.Time
}

type delivery struct {
	Announcement
	at       time.Time
	failures int
}

// New returns a notifier that has no webhook yet.
func New(transport http.RoundTripper, log *slog.Logger) *Notifier {
	n := &Notifier{log: log, queue: make(chan delivery, maxQueued), dropped: rate.Sometimes{Interval: time.Minute}}
	n.client = &http.Client{
		Transport: transport, Timeout: requestTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	n.Configure(Webhook{})
	return n
}

// Configure replaces the webhook, also for what is queued.
func (n *Notifier) Configure(webhook Webhook) { n.webhook.Store(&webhook) }

// Announce queues an announcement and returns at once.
func (n *Notifier) Announce(a Announcement) {
	if n.webhook.Load().URL == "" {
		a.sent()
		return
	}
	if n.waiting.Add(1) > maxQueued {
		n.waiting.Add(-1)
		n.dropped.Do(func() { n.log.Error("announcements are dropped, because the webhook is behind", "waiting", maxQueued) })
		return
	}
	n.queue <- delivery{Announcement: a, at: time.Now()}
}

// Send makes one attempt and waits for it, for a sender that keeps a queue of its own.
func (n *Notifier) Send(ctx context.Context, a Announcement) error {
	_, err := n.send(ctx, delivery{Announcement: a, at: time.Now()})
	return err
}

// Run sends until ctx ends.
func (n *Notifier) Run(ctx context.Context) {
	sending, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	context.AfterFunc(ctx, func() { time.AfterFunc(lastChance, cancel) })
	for ctx.Err() == nil || len(n.queue) > 0 && sending.Err() == nil {
		select {
		case d := <-n.queue:
			n.attempt(sending, d)
		case <-ctx.Done():
		}
	}
}

func (n *Notifier) attempt(ctx context.Context, d delivery) {
	again, err := n.send(ctx, d)
	if err != nil && again && d.failures < len(backoff) {
		// A webhook that names a time is limiting its rate, and will come to this announcement.
		wait := n.pauseLeft()
		if wait <= 0 || time.Since(d.at) > longestPause {
			wait = max(wait, backoff[d.failures])
			d.failures++
		}
		n.log.Warn("the webhook failed", "about", d.Event, "id", d.ID, "error", err, "next_attempt_in", wait.Round(time.Second).String())
		time.AfterFunc(wait, func() { n.queue <- d }) // it still counts as waiting, so there is room
		return
	}
	if err != nil {
		n.log.Error("the webhook failed, and Postern gives up for now; check notify in the configuration", "about", d.Event, "id", d.ID, "error", err)
	} else {
		d.sent()
	}
	n.waiting.Add(-1)
}

func (a *Announcement) sent() {
	if a.Sent != nil {
		a.Sent()
	}
}

func (n *Notifier) pauseLeft() time.Duration {
	if p := n.paused.Load(); p != nil && p.url == n.webhook.Load().URL {
		return time.Until(p.until)
	}
	return 0
}

// retryAfter reads seconds or a date: https://www.rfc-editor.org/rfc/rfc9110#section-10.2.3
func retryAfter(value string) (wait time.Duration, ok bool) {
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second, true
	}
	date, err := http.ParseTime(value)
	return time.Until(date), err == nil
}

func (n *Notifier) send(ctx context.Context, d delivery) (again bool, err error) {
	for n.pauseLeft() > 0 {
		select {
		case <-time.After(min(n.pauseLeft(), time.Second)): // a reload may name another webhook
		case <-ctx.Done():
			return true, errors.New("it has asked for a pause")
		}
	}
	webhook := n.webhook.Load()
	if webhook.URL == "" {
		return false, nil
	}
	post, err := webhook.post(d.plain(), d.at)
	if err != nil {
		return false, withoutURL(err)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, post.url, bytes.NewReader(post.body))
	if err != nil {
		return false, withoutURL(err)
	}
	request.Header = post.header
	response, err := n.client.Do(request)
	if err != nil {
		return true, withoutURL(err)
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 64<<10) // lets the connection be used again
	if status := response.StatusCode; status/100 != 2 {
		again = status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
		if wait, ok := retryAfter(response.Header.Get("Retry-After")); ok && again {
			n.paused.Store(&pause{webhook.URL, time.Now().Add(min(max(wait, time.Second), longestPause))})
		}
		return again, fmt.Errorf("it answered with status %d", status)
	}
	return false, nil
}

// withoutURL keeps the address out of the log: for Slack and ntfy it is the secret.
func withoutURL(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	}
	return err
}
