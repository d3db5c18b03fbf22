package browser

import (
	"context"
	"fmt"
	"time"

	"github.com/chromedp/cdproto/animation"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

// whenPressable is a script that finds an element as "target", waits while the page blocks presses on it, and then runs code.
func whenPressable(selector, code string) string {
	return fmt.Sprintf(`(async () => { for (;; await new Promise(wake => setTimeout(wake, 20))) {
		const target = document.querySelector(%q);
		if (target && getComputedStyle(target).pointerEvents !== 'none') { %s; return }
	} })()`, selector, code)
}

func (tab *Tab) awaitPressable(selector string) {
	tab.t.Helper()
	Run(tab, chromedp.Evaluate[chromedp.Void](whenPressable(selector, ""), chromedp.EvalAwaitPromise))
}

const press = `target.focus(); target.click()`

// Press is Click for an element that the page may replace at any moment: it finds and presses it in one step.
func (tab *Tab) Press(selector string) {
	tab.t.Helper()
	Run(tab, chromedp.Evaluate[chromedp.Void](whenPressable(selector, press), chromedp.EvalAwaitPromise))
}

// FollowLive is Follow for such an element.
func (tab *Tab) FollowLive(selector string) int {
	tab.t.Helper()
	return tab.load("following "+selector, chromedp.Evaluate[chromedp.Void]("void "+whenPressable(selector, press)))
}

// Holds reports whether a JavaScript condition is true. It is false while one page makes way for another.
func (tab *Tab) Holds(condition string) bool {
	ctx, cancel := context.WithTimeout(tab.ctx, harness.Patience)
	defer cancel()
	holds, err := chromedp.Run(ctx, chromedp.Evaluate[bool](condition))
	return err == nil && holds
}

// Point is a position in the window.
type Point struct{ X, Y float64 }

// Aim waits until an element takes presses, brings it into view and focus, and returns its middle.
func (tab *Tab) Aim(selector string) Point {
	tab.t.Helper()
	const middle = `target.focus(); const box = target.getBoundingClientRect(); return {X: box.x + box.width / 2, Y: box.y + box.height / 2}`
	return Run(tab, chromedp.Evaluate[Point](whenPressable(selector, middle), chromedp.EvalAwaitPromise))
}

// Device is what a person presses with.
type Device string

// The keyboard presses Enter, wherever the focus is.
const (
	Finger   Device = "finger"
	Mouse    Device = "mouse"
	Keyboard Device = "keyboard"
)

// StopTime stops the animations of this page and of all later ones. A page that blocks presses then does so until [Tab.Settle].
func (tab *Tab) StopTime() {
	tab.t.Helper()
	within(tab, "stopping animations", func(ctx context.Context) (any, error) {
		if _, err := chromedp.Call(ctx, animation.Enable, cdp.Empty{}); err != nil {
			return nil, err
		}
		return chromedp.Call(ctx, animation.SetPlaybackRate, animation.SetPlaybackRateParams{PlaybackRate: 0})
	})
}

// Settle ends the moment in which a page takes no press.
func (tab *Tab) Settle() {
	tab.t.Helper()
	Run(tab, chromedp.Evaluate[chromedp.Void](`document.body.getAnimations().forEach(animation => animation.finish())`))
}

// DropCookies ends the tab's sessions, as time would.
func (tab *Tab) DropCookies() {
	tab.t.Helper()
	within(tab, "dropping cookies", func(ctx context.Context) (any, error) {
		return chromedp.Call(ctx, network.ClearBrowserCookies, cdp.Empty{})
	})
}

// Hover moves the mouse to a point.
func (tab *Tab) Hover(at Point) {
	send(tab, input.DispatchMouseEvent, input.DispatchMouseEventParams{Type: input.DispatchMouseEventTypeMouseMoved, X: at.X, Y: at.Y})
}

// Strike presses a point with the input events of a real device, and waits for no page.
func (tab *Tab) Strike(with Device, at Point) {
	switch with {
	case Finger:
		send(tab, input.DispatchTouchEvent,
			input.DispatchTouchEventParams{Type: input.DispatchTouchEventTypeTouchStart, TouchPoints: []*input.TouchPoint{{X: at.X, Y: at.Y}}},
			input.DispatchTouchEventParams{Type: input.DispatchTouchEventTypeTouchEnd, TouchPoints: []*input.TouchPoint{}})
	case Mouse:
		down := input.DispatchMouseEventParams{Type: input.DispatchMouseEventTypeMousePressed, X: at.X, Y: at.Y, Button: input.MouseButtonLeft, ClickCount: 1}
		up := down
		up.Type = input.DispatchMouseEventTypeMouseReleased
		send(tab, input.DispatchMouseEvent, down, up)
	case Keyboard:
		send(tab, input.DispatchKeyEvent,
			input.DispatchKeyEventParams{Type: input.DispatchKeyEventTypeKeyDown, Key: "Enter", Text: "\r", WindowsVirtualKeyCode: 13},
			input.DispatchKeyEventParams{Type: input.DispatchKeyEventTypeKeyUp, Key: "Enter", WindowsVirtualKeyCode: 13})
	}
}

// send ignores errors, because Chromium reports one for an event whose page goes away. The test sees an event that had no effect.
func send[P any](tab *Tab, command cdp.Command[P, cdp.Empty], events ...P) {
	for _, event := range events {
		ctx, cancel := context.WithTimeout(tab.ctx, 5*time.Second)
		_, _ = chromedp.Call(ctx, command, event)
		cancel()
	}
}
