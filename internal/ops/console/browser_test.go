package console_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/sluice/sluice/testenv"
)

// A browser is one tab of headless Chromium.
type browser struct {
	t   *testing.T
	tab context.Context //nolint:containedctx // chromedp's handle on the tab
}

// newBrowser fails the test if the page throws, or breaks its content policy.
func newBrowser(t *testing.T) *browser {
	t.Helper()
	path, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("skipped the console's browser tests: chromium is not on PATH")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.WindowSize(1280, 900), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	for _, flag := range []string{"disable-gpu", "disable-quic", "no-first-run", "disable-background-networking", "disable-component-update", "disable-sync"} {
		options = append(options, chromedp.Flag(flag, true))
	}
	allocator, stop := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	tab, closeTab := chromedp.NewContext(allocator)
	var listening sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		stop()
		listening.Wait()
	})
	b := &browser{t, tab}
	b.do()

	messages := chromedp.Console(tab)
	listening.Go(func() {
		for message, err := range messages {
			// The browser logs each refusal of the API, which some tests ask for.
			if err == nil && (message.Type == chromedp.ConsoleException || message.Type == chromedp.ConsoleError) &&
				!strings.Contains(message.URL, "/api/") {
				t.Errorf("the page logged: %s", message.Text)
			}
		}
	})
	return b
}

func (b *browser) do(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.tab, actions...); err != nil {
		b.t.Fatal(err)
	}
}

func evaluate[T any](b *browser, format string, args ...any) T {
	b.t.Helper()
	value, err := chromedp.Run(b.tab, chromedp.Evaluate[T](fmt.Sprintf(format, args...), chromedp.EvalAwaitPromise))
	if err != nil {
		b.t.Fatal(err)
	}
	return value
}

// find is a script for the first element under a selector that shows a text.
func find(selector, text string) string {
	return fmt.Sprintf("[...document.querySelectorAll(%q)].find((e) => e.innerText.includes(%q))", selector, text)
}

// see waits until an element shows a text.
func (b *browser) see(selector, text string) {
	b.t.Helper()
	seen := false
	defer func() {
		if !seen {
			b.t.Log("the page shows:\n", evaluate[string](b, "document.body.innerText"))
		}
	}()
	testenv.Eventually(
		b.t,
		fmt.Sprintf("%s shows %q", selector, text),
		func() bool { return evaluate[bool](b, "Boolean(%s)", find(selector, text)) },
	)
	seen = true
}

// press uses a link or a button by the keyboard.
func (b *browser) press(selector, text string) {
	b.t.Helper()
	b.see(selector, text)
	evaluate[bool](b, "%s.focus(), true", find(selector, text))
	b.keys("\r")
}

func (b *browser) keys(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}
