package console_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/browser"
	"github.com/postern-mcp/postern/internal/e2e/harness/consoletest"
)

// presser is a person with one device. Their pages' clocks are stopped, so that
// two presses are one gesture however long a busy machine takes over them.
type presser struct {
	*browser.Tab
	t      *testing.T
	device browser.Device
}

// press is one that its maker means.
func (p presser) press(button string) browser.Point {
	p.t.Helper()
	p.Settle()
	at := p.Aim(button)
	p.Strike(p.device, at)
	return at
}

// await also waits through the loading of a page.
func (p presser) await(condition string) {
	p.t.Helper()
	harness.Eventually(p.t, condition, func() bool { return p.Holds(`document.readyState === 'complete' && ` + condition) })
}

const clock = `document.body.getAnimations()[0].currentTime`

// slip is a press in the last instant before the page would take one. It must do nothing but start that time again.
func (p presser) slip(button string, at browser.Point) {
	p.t.Helper()
	if !p.Holds(fmt.Sprintf(`(box => box.top < %[2]f && %[2]f < box.bottom)(document.querySelector(%[1]q).getBoundingClientRect())`, button, at.Y)) {
		p.t.Fatalf("no %s has come under the %s", button, p.device)
	}
	p.await(clock + ` < 800`)
	evaluate[int](p.Tab, `window.sent = false; addEventListener('submit', event => { sent ||= !event.defaultPrevented; }); `+clock+` = 790`)
	p.Strike(p.device, at)
	p.await(`(window.sent !== false || ` + clock + ` === 0)`)
	if !p.Holds(`window.sent === false`) {
		p.t.Fatalf("a second press of the %s on %s counted", p.device, button)
	}
}

func TestADoublePressDecidesOnlyWhatWasSeen(t *testing.T) {
	t.Parallel()
	s, _ := start(t, consoletest.Auth)
	tab, client := consoletest.Tab(t, s), s.Connect(harness.Client{})
	tab.StopTime()
	for _, device := range []browser.Device{browser.Finger, browser.Mouse, browser.Keyboard} {
		p := presser{tab, t, device}
		if browser.Run(tab, chromedp.EmulateViewport(1100, 900)); device == browser.Finger {
			browser.Run(tab, chromedp.EmulateViewport(390, 1200, chromedp.EmulateMobile, chromedp.EmulateTouch))
		}
		if device != browser.Keyboard { // a new page has no focus
			// These look alike. After the first, whose notice moves the list, each takes the very place of the one before.
			const reject = "button[value=reject]"
			var at browser.Point
			ids := []string{hold(t, client, "pay", string(device)+"1"), hold(t, client, "pay", string(device)+"2"), hold(t, client, "pay", string(device)+"3")}
			tab.Go(s.URL + "/console/approvals")
			for i, id := range ids {
				if i == 2 {
					p.slip(reject, at)
					wantText(t, s.MustRun("approvals", "list"), id)
				}
				at = p.press(reject)
				p.await(fmt.Sprintf(`location.search.endsWith(%q)`, id))
			}
		}

		const revoke = "#tokens button"
		token := s.Token(string(device))
		tab.Go(s.URL + "/console/clients")
		at := p.press(revoke)
		p.await(`document.activeElement.textContent === 'Revoke it?'`)
		p.slip(revoke, at)
		if wantText(t, textOf(tab, revoke), "Revoke it?"); statusWith(s, token) != http.StatusOK {
			t.Errorf("a double press of the %s revoked the token", device)
		}
		p.press(revoke)
		p.await(`!document.querySelector('#tokens button')`)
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
