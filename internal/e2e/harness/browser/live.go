package browser

import (
	"fmt"

	"github.com/chromedp/chromedp"
)

func press(selector string) string {
	return fmt.Sprintf(`{ const target = document.querySelector(%q); target.focus(); target.click(); }`, selector)
}

// Press is Click for an element that the page may replace at any moment: it finds and presses it in one step.
func (tab *Tab) Press(selector string) {
	tab.t.Helper()
	Run(tab, chromedp.Evaluate[chromedp.Void](press(selector)))
}

// FollowLive is Follow for such an element.
func (tab *Tab) FollowLive(selector string) int {
	tab.t.Helper()
	return tab.load("following "+selector, chromedp.Evaluate[chromedp.Void](press(selector)))
}
