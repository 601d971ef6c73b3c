package console

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"
)

// startBrowser finds Chromium on PATH, and gives it a new profile.
func startBrowser() (context.Context, func(), error) {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.DisableGPU, chromedp.StartTimeout(patience), chromedp.WSURLReadTimeout(patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-sync", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	browser, stop := chromedp.NewContext(allocator)
	return browser, func() { stop(); release() }, chromedp.Do(browser)
}

// tab is a page with storage of its own. A script error or a breach of the content policy fails its test.
type tab struct {
	*testing.T
	page context.Context

	mu        sync.Mutex
	faults    []string
	requested []string
}

func newTab(t *testing.T) *tab { return openTab(t, browser, chromedp.WithNewBrowserContext()) }

// sibling opens another tab that shares this one's storage.
func (b *tab) sibling() *tab { return openTab(b.T, b.page) }

func openTab(t *testing.T, parent context.Context, options ...chromedp.ContextOption) *tab {
	b := &tab{T: t}
	page, closePage := chromedp.NewContext(parent, append(options, chromedp.WithListener(b.observe))...)
	b.page = page
	t.Cleanup(func() {
		closePage()
		b.mu.Lock()
		defer b.mu.Unlock()
		require.Empty(t, b.faults)
	})
	require.NoError(t, chromedp.Do(page, chromedp.EmulateViewport(1440, 1000)))
	return b
}

func (b *tab) observe(event any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch e := event.(type) {
	case *runtime.EventExceptionThrown:
		b.faults = append(b.faults, fmt.Sprintf("%s %+v", e.ExceptionDetails.Text, e.ExceptionDetails.Exception))
	case *log.EventEntryAdded:
		if strings.Contains(e.Entry.Text, "Content Security Policy") && !strings.Contains(e.Entry.Text, "frame-ancestors") {
			b.faults = append(b.faults, e.Entry.Text)
		}
	case *network.EventRequestWillBeSent:
		b.requested = append(b.requested, e.Request.URL)
	}
}

func (b *tab) requests() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.requested)
}

func run[T any](b *tab, action chromedp.Action[T]) T {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.page, patience)
	defer cancel()
	value, err := chromedp.Run(ctx, action)
	require.NoError(b, err)
	return value
}

func eval[T any](b *tab, script string) T {
	b.Helper()
	return run(b, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise))
}

func (b *tab) visit(url string) { run(b, chromedp.Navigate(url)) }

func (b *tab) goTo(fragment string) { eval[string](b, fmt.Sprintf("location.hash = %q", fragment)) }

// await polls until a script is true. An error counts as false, since the page may be loading.
func (b *tab) await(script string) {
	b.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		if done, _ := chromedp.Run(b.page, chromedp.Evaluate[bool]("Boolean("+script+")")); done {
			return
		}
		if time.Now().After(deadline) {
			b.Fatalf("never true: %s\nThe page says:\n%s", script, eval[string](b, "document.body.innerText"))
		}
	}
}

func find(selector, text string) string {
	return fmt.Sprintf("[...document.querySelectorAll(%q)].find(e => e.checkVisibility() && e.textContent.includes(%q))", selector, text)
}

// see waits for a visible element that holds the text.
func (b *tab) see(selector, text string) {
	b.Helper()
	b.await(find(selector, text))
}

// click waits until such an element is the topmost at its own centre, so that a person could click it, and clicks it.
func (b *tab) click(selector, text string) {
	b.Helper()
	b.await(`(e => {
		e.scrollIntoView({block: "center"});
		const box = e.getBoundingClientRect();
		return !e.matches(":disabled") && e.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2)) && (e.click(), true);
	})(` + find(selector, text) + ")")
}

func (b *tab) set(name, value string) {
	b.Helper()
	b.await(fmt.Sprintf(`(e => (e.value = %q, e.dispatchEvent(new Event("change")), e.value === %[1]q))(%s)`, value, find("[name="+name+"]", "")))
}

func (b *tab) save(name string) {
	eval[bool](b, "scrollTo(0, 0), true")
	require.NoError(b, os.WriteFile(filepath.Join(*screenshots, name+".png"), run(b, chromedp.CaptureScreenshot()), 0o644))
}
