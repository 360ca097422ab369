package console_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// browser and its one tab are shared, as they are slow to start. Each test has a server, and so an origin, of its own.
var browser context.Context

func TestMain(m *testing.M) {
	path, err := exec.LookPath("chromium")
	if err != nil {
		log.Fatalf("the console's tests need Chromium, which scripts/test installs: %v", err)
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("disable-back-forward-cache", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	defer stop()
	browser, _ = chromedp.NewContext(allocator)
	if err := chromedp.Do(browser); err != nil {
		log.Panic(err)
	}
	m.Run()
	_ = chromedp.Cancel(browser) // stop kills what is left
}

// A tab fails its test if the browser logs anything that the test has not expected.
type tab struct {
	t   *testing.T
	ctx context.Context

	mu       sync.Mutex
	expected []string
	logged   []string
}

func newTab(t *testing.T) *tab {
	t.Helper()
	ctx, cancel := context.WithTimeout(browser, 3*time.Minute)
	b := &tab{t: t, ctx: ctx}
	messages := chromedp.Console(ctx)
	var reading sync.WaitGroup
	reading.Go(func() {
		for m, err := range messages {
			if err != nil {
				return
			}
			b.mu.Lock()
			if m.Type != "debug" {
				b.logged = append(b.logged, m.Text+" "+m.URL)
			}
			b.mu.Unlock()
		}
	})
	t.Cleanup(func() {
		if t.Failed() {
			text, _ := chromedp.Run(ctx, chromedp.Evaluate[string](`document.body.innerText.slice(0, 4000)`))
			t.Log("the page:\n", text)
		}
		b.leave()
		cancel()
		reading.Wait()
		for _, text := range b.logged {
			if !slices.ContainsFunc(b.expected, func(part string) bool { return strings.Contains(text, part) }) {
				t.Errorf("the browser logged: %s", text)
			}
		}
	})
	b.do(chromedp.EmulateViewport(1280, 800))
	return b
}

// leave forgets the session, as a later server may get the same port.
func (b *tab) leave() {
	if err := chromedp.Do(browser, chromedp.Evaluate[chromedp.Void](`try { sessionStorage.clear() } catch {}`), chromedp.Navigate("about:blank")); err != nil {
		b.t.Error(err)
	}
}

func (b *tab) expectInLog(parts ...string) { b.expected = append(b.expected, parts...) }

func (b *tab) awaitInLog(part string) {
	b.t.Helper()
	b.expectInLog(part)
	fixture.Await(b.t, part+" in the browser's log", func() bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		return strings.Contains(strings.Join(b.logged, "\n"), part)
	})
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	fixture.Must(b.t, chromedp.Do(b.ctx, steps...))
}

// js fills in a script with values as JSON.
func js(script string, values ...any) string {
	encoded := make([]any, len(values))
	for i, value := range values {
		encoded[i] = fixture.JSON(value)
	}
	return fmt.Sprintf(script, encoded...)
}

// eval returns what an expression comes to, as a string.
func (b *tab) eval(expression string) string {
	b.t.Helper()
	text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("(async () => String(await ("+expression+")))()", chromedp.EvalAwaitPromise))
	fixture.Must(b.t, err)
	return text
}

func (b *tab) holds(condition string) bool {
	b.t.Helper()
	return b.eval("!!await ("+condition+")") == "true"
}

func (b *tab) check(condition string) {
	b.t.Helper()
	if !b.holds(condition) {
		b.t.Errorf("not so: %s", condition)
	}
}

func (b *tab) await(condition string) {
	b.t.Helper()
	fixture.Await(b.t, condition, func() bool { time.Sleep(15 * time.Millisecond); return b.holds(condition) })
}

func has(selector string) string { return js(`document.querySelector(%s)`, selector) }

func counts(selector string, n int) string {
	return js(`document.querySelectorAll(%s).length === %s`, selector, n)
}

func focused(selector string) string { return js(`document.activeElement.matches(%s)`, selector) }

// sees waits until each text is rendered in some element that the selector matches.
func (b *tab) sees(selector string, texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.await(js(`[...document.querySelectorAll(%s)].some(e => e.innerText.includes(%s))`, selector, text))
	}
}

const ready = `:not([aria-disabled="true"], [aria-busy])`

func (b *tab) click(selector string) {
	b.t.Helper()
	b.await(has(selector + ready))
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

func (b *tab) press(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

// tabTo presses Tab until the focus is there, and wants to see the focus at each stop.
func (b *tab) tabTo(selector string) {
	b.t.Helper()
	b.await(has(selector + ready))
	for range 40 {
		if b.holds(focused(selector)) {
			return
		}
		b.press(kb.Tab)
		b.check(`document.activeElement === document.body || getComputedStyle(document.activeElement).outlineStyle !== "none"`)
	}
	b.t.Fatalf("Tab does not reach %s", selector)
}

// choose picks an option by typing the start of its label.
func (b *tab) choose(selector, label string) {
	b.t.Helper()
	b.await(js(`[...document.querySelector(%s)?.options ?? []].some(o => o.text.startsWith(%s))`, selector, label))
	b.do(chromedp.Focus(chromedp.CSS(selector)))
	b.press(label)
}

// visit goes to a view, and waits until it has loaded.
func (b *tab) visit(hash string) {
	b.t.Helper()
	b.eval(js(`location.hash === %[1]s || new Promise(done => { addEventListener("hashchange", done, {once: true}); location.hash = %[1]s })`, hash))
	b.await("!" + has(".loading"))
}
