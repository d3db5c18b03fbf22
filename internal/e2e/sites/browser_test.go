package sites_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/browser"
	"github.com/postern-mcp/postern/internal/e2e/harness/consoletest"
	"github.com/postern-mcp/postern/internal/e2e/harness/kannatest"
)

// phone opens a site's page in Chromium, and signs in.
func phone(t *testing.T, address string) *browser.Tab {
	tab := browser.Open(t, chromedp.IgnoreCertErrors,
		chromedp.Flag("host-resolver-rules", "MAP *.postern.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	browser.Run(tab, chromedp.EmulateViewport(390, 844, chromedp.EmulateMobile, chromedp.EmulateTouch))
	tab.Go(address)
	tab.Type("#password", consoletest.Password)
	if status := tab.Follow("button.primary"); status != http.StatusOK || tab.URL() != address {
		t.Fatalf("signing in gave %d at %s", status, tab.URL())
	}
	return tab
}

// evaluate waits for a script's promise.
func evaluate(tab *browser.Tab, script string, values ...any) string {
	return browser.Run(tab, chromedp.Evaluate[string](fmt.Sprintf(script, values...), chromedp.EvalAwaitPromise))
}

func TestASitesPagesReachNeitherTheConsoleNorAnotherSite(t *testing.T) {
	app := newWebApp(t)
	s := start(t, consoletest.Auth+app.sites()+"policy: {settings: {origins: [\"*\"]}}")
	tab := phone(t, s.other+"/")
	tab.Go(s.console + "/console")
	tab.Inspect("overview-with-sites")
	if tab.Follow("#sites a"); tab.URL() != s.site+"/" {
		t.Fatalf("the overview's link led to %s", tab.URL())
	}
	const tries = `Promise.all([
		fetch(%[1]q, {credentials: "include"}).then(() => "read", () => "-"),
		new Promise(done => Object.assign(new WebSocket(%[2]q), {onopen: () => done("socket"), onerror: () => done("-")})),
		new Promise(done => document.body.append(Object.assign(document.createElement("script"), {src: %[3]q, onload: () => done("script"), onerror: () => done("-")}))),
		fetch(%[1]q, {method: "POST", mode: "no-cors", credentials: "include"}).then(() => "", () => ""),
	]).then(all => all.join(""))`
	app.take()
	if got := evaluate(tab, tries, s.other+"/", s.other+"/ws", s.other+"/app.js"); got != "---" {
		t.Errorf("of another site it got: %s", got)
	}
	if got := evaluate(tab, tries, s.console+"/console", s.console+"/console", s.console+"/console/tools"); got != "---" {
		t.Errorf("of the console it got: %s", got)
	}
	app.sawNothing(t)
	if got := evaluate(tab, tries, "/", "/ws", "/app.js"); got != "readsocketscript" {
		t.Errorf("of its own site it got: %s", got)
	}
	if cookies := evaluate(tab, `document.cookie`); cookies != "" {
		t.Errorf("the page can read %s", cookies)
	}

	app.Close()
	tab.Go(s.site)
	tab.Inspect("site-down")

	s.MustRun("off")
	tab.Go(s.site)
	tab.Inspect("site-off")
	tab.Go(s.console + "/console")
	tab.Inspect("overview-off")
}

// The stand-in has no pages, so this script does what Kanna's do: log in, and follow a chat.
const followChat = `fetch("/auth/login", {method: "POST", headers: {"Content-Type": "application/json"}, body: JSON.stringify({password: %q})})
	.then(() => new Promise((done, fail) => {
		const socket = new WebSocket("/ws"), read = id => socket.send(JSON.stringify({v: 1, type: "subscribe", id, topic: {type: "chat", chatId: %q}}))
		socket.onopen = () => read("first")
		socket.onerror = fail
		socket.onmessage = ({data}) => {
			document.body.append(data)
			if (JSON.parse(data).type == "event") read(crypto.randomUUID())
			done("")
		}
	}))`

func TestKannaOnAPhoneShowsAReplyAsItArrives(t *testing.T) {
	k := kannatest.Any(t)
	chatID := k.NewProject().NewChat()
	s := start(t, consoletest.Auth+k.Config()+"sites: {"+siteName+": {upstream: kanna}}")
	tab := phone(t, s.site+"/chat/"+chatID)
	shows := func(text string) bool { return strings.Contains(evaluate(tab, `document.body.innerText`), text) }
	hold, release := kannatest.Hold(t)
	if k.Real {
		tab.Type("#kanna-password", k.Password+"\r")
		tab.Type("[contenteditable=true]", "Say hello "+hold)
		tab.Click(`[aria-label="Send message"]`)
	} else {
		evaluate(tab, followChat, k.Password, chatID)
		harness.Call(t, s.Connect(harness.Client{}), "send_message", kannatest.Object{"chatId": chatID, "content": "Say hello " + hold, "wait": false})
	}
	harness.Eventually(t, "the prompt", func() bool { return len(k.Prompts(chatID)) == 1 && shows("Say hello") })
	if shows(kannatest.Reply) {
		t.Fatal("the reply came before its time")
	}
	release()
	harness.Eventually(t, "the reply", func() bool { return shows(kannatest.Reply) })
	if dir := os.Getenv("POSTERN_TEST_SCREENSHOTS"); dir != "" {
		if err := os.WriteFile(filepath.Join(dir, "kanna-phone.png"), browser.Run(tab, chromedp.FullScreenshot(100)), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}
