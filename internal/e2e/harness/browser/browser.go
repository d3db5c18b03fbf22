// Package browser drives Chromium for tests.
package browser

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

// Tab is a page in a Chromium of its own, which can reach nothing but loopback.
// Its methods take CSS selectors, and fail the test when they cannot be done.
type Tab struct {
	t   testing.TB
	ctx context.Context
}

// Open starts Chromium, which the test's end stops.
func Open(t testing.TB, more ...chromedp.ExecAllocatorOption) *Tab {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(harness.Need(t, "chromium")), chromedp.DisableGPU, chromedp.WSURLReadTimeout(harness.Patience),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"),
	)
	options = append(options, more...)
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox) // Chromium does not start as root otherwise
	}
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	if err := chromedp.Do(ctx); err != nil {
		t.Fatalf("starting Chromium: %v", err)
	}
	return &Tab{t, ctx}
}

func within[T any](tab *Tab, what string, step func(context.Context) (T, error)) T {
	tab.t.Helper()
	ctx, cancel := context.WithTimeout(tab.ctx, harness.Patience)
	defer cancel()
	result, err := step(ctx)
	if err != nil {
		tab.t.Fatalf("%s: %v", what, err)
	}
	return result
}

// Run does any chromedp action.
func Run[T any](tab *Tab, action chromedp.Action[T]) T {
	tab.t.Helper()
	return within(tab, "in Chromium", func(ctx context.Context) (T, error) { return chromedp.Run(ctx, action) })
}

func (tab *Tab) load(what string, action chromedp.Action[chromedp.Void]) int {
	tab.t.Helper()
	return within(tab, what, func(ctx context.Context) (int, error) {
		response, err := chromedp.RunResponse(ctx, action)
		if err != nil {
			return 0, err
		}
		return int(response.Status), nil
	})
}

// Go loads a URL, and returns the status of the page that it leads to.
func (tab *Tab) Go(url string) int {
	tab.t.Helper()
	return tab.load("loading "+url, chromedp.Navigate(url))
}

// Follow clicks a link or a form's button, and returns the status of the page that it leads to.
func (tab *Tab) Follow(selector string) int {
	tab.t.Helper()
	tab.awaitPressable(selector)
	return tab.load("following "+selector, chromedp.Click(chromedp.CSS(selector)))
}

// Click clicks something that loads no page.
func (tab *Tab) Click(selector string) {
	tab.t.Helper()
	tab.awaitPressable(selector)
	Run(tab, chromedp.Click(chromedp.CSS(selector)))
}

// Type types into a field.
func (tab *Tab) Type(selector, text string) {
	tab.t.Helper()
	Run(tab, chromedp.SendKeys(chromedp.CSS(selector), text))
}

// Text is an element's visible text.
func (tab *Tab) Text(selector string) string {
	tab.t.Helper()
	return Run(tab, chromedp.Text(chromedp.CSS(selector)))
}

// URL is the page's address.
func (tab *Tab) URL() string {
	tab.t.Helper()
	return Run(tab, chromedp.Location())
}

// Inspect shows the page on a phone and a desktop, light and dark. It fails the
// test if the page scrolls sideways or ignores the colour scheme, as it does
// when its style is blocked. If POSTERN_TEST_SCREENSHOTS names a folder, the
// four pictures go there.
func (tab *Tab) Inspect(name string) {
	tab.t.Helper()
	Run(tab, chromedp.Evaluate[chromedp.Void](`document.body.getAnimations().forEach(animation => animation.finish())`))
	screens := []struct {
		name          string
		width, height int64
	}{{"phone", 360, 740}, {"desktop", 1100, 760}}
	for _, screen := range screens {
		Run(tab, chromedp.EmulateViewport(screen.width, screen.height))
		grounds := map[string]bool{}
		for _, scheme := range []string{"dark", "light"} {
			within(tab, "setting the colour scheme", func(ctx context.Context) (any, error) {
				return chromedp.Call(ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
					Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
				})
			})
			grounds[Run(tab, chromedp.Evaluate[string](`getComputedStyle(document.body).backgroundColor`))] = true
			if dir := os.Getenv("POSTERN_TEST_SCREENSHOTS"); dir != "" {
				file := filepath.Join(dir, name+"-"+screen.name+"-"+scheme+".png")
				if err := os.WriteFile(file, Run(tab, chromedp.FullScreenshot(100)), 0o600); err != nil {
					tab.t.Fatal(err)
				}
			}
		}
		if len(grounds) < 2 {
			tab.t.Errorf("%s looks the same light and dark", name)
		}
		if Run(tab, chromedp.Evaluate[bool](`document.documentElement.scrollWidth > innerWidth`)) {
			tab.t.Errorf("%s scrolls sideways on a %s", name, screen.name)
		}
	}
}
