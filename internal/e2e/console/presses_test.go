package console_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/browser"
	"github.com/postern-mcp/postern/internal/e2e/harness/consoletest"
)

// oneGesture is the most time between presses that a page must take for one.
const oneGesture = 700 * time.Millisecond

// presser is a person with one device.
type presser struct {
	*browser.Tab
	t      *testing.T
	origin string
	device browser.Device
}

// repeats strikes a button several times, and expects that to be done so many times. A trial that a
// busy machine has slowed into separate presses shows nothing, so prepare sets up another.
func (p presser) repeats(path, button string, times int, apart time.Duration, prepare func(), done func() int, want int) {
	p.t.Helper()
	harness.Eventually(p.t, "presses that are quick enough", func() bool {
		prepare()
		p.Go(p.origin + path)
		if want > 0 { // the notice of an earlier decision makes the next button land on the very same spot
			p.FollowLive(button)
		}
		before := done()
		longest := p.Strike(p.device, p.Aim(button), times, apart)
		harness.Eventually(p.t, "the first press to count", func() bool { return done()-before >= want })
		time.Sleep(300 * time.Millisecond) // for a form that should not have been sent to arrive
		if got := done() - before; longest < oneGesture && got != want {
			p.t.Errorf("%d presses on %s, %s apart, did it %d times, want %d", times, button, apart, got, want)
		}
		return longest < oneGesture
	})
}

// It runs alone, since other tests' browsers would slow its presses down.
func TestADoublePressDecidesOnlyWhatWasSeen(t *testing.T) {
	s, app := start(t, consoletest.Auth+"policy: {settings: {max_pending_holds: 1000}}")
	tab, client, a := consoletest.Tab(t, s), s.Connect(harness.Client{}), signIn(t, s)
	count := func(path, text string) func() int {
		return func() int { return strings.Count(s.Do(http.MethodGet, path, "", a.cookie).Body, text) }
	}
	gone := func(path, text string) func() int { return func() int { return -count(path, text)() } }
	made := 0
	// enough keeps things waiting that look alike, so that each takes the place of the one before.
	enough := func(n int, waiting func() int, add func(name string)) func() {
		return func() {
			for waiting() < n {
				made++
				add(fmt.Sprint("n", 1000+made))
			}
		}
	}
	holds := enough(3, count("/console/approvals", `value="approve"`), func(name string) { hold(t, client, "pay", name) })
	tools := enough(3, count("/console/tools", `name="digest"`), func(name string) {
		app.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object"}`)},
			func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) { return nil, nil })
		harness.Tools(t, s.Connect(harness.Client{Path: "/mcp/app"}))
	})
	tokens := enough(2, count("/console/clients", `name="token"`), func(name string) { s.Token(name) })
	switchOn := func() { a.post(s, "/console/switch", "to=on") }

	for _, device := range []browser.Device{browser.Finger, browser.Mouse, browser.Keyboard} {
		p := presser{tab, t, s.URL, device}
		if browser.Run(tab, chromedp.EmulateViewport(1100, 760)); device == browser.Finger {
			browser.Run(tab, chromedp.EmulateViewport(390, 844, chromedp.EmulateMobile, chromedp.EmulateTouch))
		}
		if device != browser.Keyboard { // a new page has no focus
			// On a busy machine only a later press finds the next page there.
			for times, apart := range map[int]time.Duration{2: 150 * time.Millisecond, 4: 400 * time.Millisecond} {
				p.repeats("/console/approvals", "button[value=approve]", times, apart, holds, gone("/console/approvals", `value="approve"`), 1)
			}
			p.repeats("/console/tools", "button[name=digest]", 4, 300*time.Millisecond, tools, gone("/console/tools", `name="digest"`), 1)
		}
		p.repeats("/console", "#switch-off", 2, 150*time.Millisecond, switchOn, count("/console", `id="switch-on"`), 0)
		p.repeats("/console/clients", "#tokens button", 4, 300*time.Millisecond, tokens, gone("/console/clients", `name="token"`), 0)

		// The question stays, and a press after reading it counts.
		wantText(t, textOf(tab, "#tokens button"), "Revoke it?")
		tab.Strike(device, tab.Aim("#tokens button"), 1, 0)
		harness.Eventually(t, "the token to be revoked", func() bool { return count("/console/clients", `name="token"`)() == 1 })
	}
}

func TestAPageSettlesWhenAButtonTakesAnothersPlace(t *testing.T) {
	t.Parallel()
	s, _ := start(t, consoletest.Auth)
	tab, client := consoletest.Tab(t, s), s.Connect(harness.Client{})
	first := hold(t, client, "pay", "first")
	hold(t, client, "pay", "other")
	tab.Go(s.URL + "/console/approvals")
	tab.Aim("button[value=approve]")
	// This presses in the very instant in which the list has changed.
	evaluate[bool](tab, `!new MutationObserver(() => { document.querySelector('button[value=approve]').click(); window.pressed = true; }).observe(pending, {childList: true})`)
	s.MustRun("approvals", "reject", first)
	harness.Eventually(t, "the press", func() bool { return evaluate[bool](tab, `!!window.pressed`) })
	tab.Aim("button[value=approve]")
	wantText(t, s.MustRun("approvals", "list"), "ask other")
}
