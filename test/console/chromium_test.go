package console

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

type chromium struct{ context.Context }

// startChromium finds Chromium on PATH, and gives it a new profile.
func startChromium() (browser, func(), error) {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.DisableGPU, chromedp.StartTimeout(patience), chromedp.WSURLReadTimeout(patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-sync", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, stop := chromedp.NewContext(allocator)
	return chromium{ctx}, func() { stop(); release() }, chromedp.Do(ctx)
}

func (c chromium) open(beside page, seen *sightings) (page, error) {
	parent, options := c.Context, []chromedp.ContextOption{chromedp.WithListener(func(event any) { observeChromium(event, seen) })}
	if beside == nil {
		options = append(options, chromedp.WithNewBrowserContext())
	} else {
		parent = beside.(chromiumPage).ctx
	}
	ctx, cancel := chromedp.NewContext(parent, options...)
	return chromiumPage{ctx, cancel}, chromedp.Do(ctx)
}

func observeChromium(event any, seen *sightings) {
	switch e := event.(type) {
	case *runtime.EventExceptionThrown:
		seen.fault(fmt.Sprintf("%s %+v", e.ExceptionDetails.Text, e.ExceptionDetails.Exception))
	case *log.EventEntryAdded:
		if strings.Contains(e.Entry.Text, "Content Security Policy") && !strings.Contains(e.Entry.Text, "frame-ancestors") {
			seen.fault(e.Entry.Text)
		}
	case *network.EventRequestWillBeSent:
		seen.request(e.Request.URL)
	}
}

type chromiumPage struct {
	ctx    context.Context
	cancel func()
}

func inChromium[T any](p chromiumPage, action chromedp.Action[T]) (T, error) {
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	return chromedp.Run(ctx, action)
}

func (p chromiumPage) do(action chromedp.Action[chromedp.Void]) error {
	_, err := inChromium(p, action)
	return err
}

func (p chromiumPage) close()                    { p.cancel() }
func (p chromiumPage) navigate(url string) error { return p.do(chromedp.Navigate(url)) }

func (p chromiumPage) evaluate(script string) (string, error) {
	return inChromium(p, chromedp.Evaluate[string](script, chromedp.EvalAwaitPromise))
}

func (p chromiumPage) mouse(at point, down bool, count int) error {
	kind := input.DispatchMouseEventType("mouseReleased")
	if down {
		kind = "mousePressed"
	}
	return p.do(chromedp.MouseEvent(kind, at.X, at.Y, chromedp.ButtonLeft, chromedp.ClickCount(count)))
}

func (p chromiumPage) key(key string) error {
	key, shifted := strings.CutPrefix(key, keyShift)
	key = strings.NewReplacer(keyTab, kb.Tab, keyEnter, kb.Enter, keyEscape, kb.Escape, keyDown, kb.ArrowDown).Replace(key)
	if shifted {
		return p.do(chromedp.KeyEvent(key, chromedp.KeyModifiers(chromedp.ModifierShift)))
	}
	return p.do(chromedp.KeyEvent(key))
}

func (p chromiumPage) resize(width, height int, scale float64) error {
	return p.do(chromedp.EmulateViewport(int64(width), int64(height), chromedp.EmulateScale(scale)))
}

func (p chromiumPage) screenshot() ([]byte, error) {
	return inChromium(p, chromedp.CaptureScreenshot())
}
