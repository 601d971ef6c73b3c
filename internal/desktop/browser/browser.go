// Package browser drives a Chromium over the Chrome DevTools Protocol.
//
// The browser has a profile of its own and is reached through a pipe, so there is no debugging port for another user
// to find. Only web pages can be opened or read: a file: page would be a way round the limits on files.
package browser

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os/exec"
	"slices"
	"sync"
	"time"

	"github.com/chromedp/cdproto"
	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/target"
	"github.com/chromedp/chromedp"

	"github.com/piharness/pi-harness/internal/desktop/jsonrpc"
	"github.com/piharness/pi-harness/internal/desktop/system"
)

// Browser starts when first used, and again if its user closes it.
type Browser struct {
	// Command returns the program and its flags.
	Command func() ([]string, error)
	Profile string

	mu sync.Mutex
	// running ends when the browser does, and kill ends the browser.
	running context.Context
	kill    context.CancelFunc
}

// Tab is an open page.
type Tab struct {
	ID    string `json:"tab"`
	URL   string `json:"url"`
	Title string `json:"title"`
}

func (b *Browser) connect(ctx context.Context) (context.Context, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.running != nil && b.running.Err() == nil {
		return b.running, nil
	}
	b.stop()
	command, err := b.Command()
	if err != nil {
		return nil, err
	}
	flags := slices.Concat(command[1:], []string{"--disable-background-networking", "--disable-component-update", "--disable-sync"})
	allocator, kill := chromedp.NewExecAllocator(context.Background(),
		chromedp.ExecPath(command[0]), chromedp.UserDataDir(b.Profile), chromedp.NoFirstRun, chromedp.NoDefaultBrowserCheck,
		chromedp.ModifyCmdFunc(func(cmd *exec.Cmd) { cmd.Args = slices.Insert(cmd.Args, 1, flags...) }))
	defer context.AfterFunc(ctx, kill)()
	running, _ := chromedp.NewContext(allocator, chromedp.WithNewWindow(false)) // kill cancels it
	// A download would put any file in Downloads, past the checks of file/write.
	_, err = chromedp.CallBrowser(running, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{Behavior: browser.SetDownloadBehaviorBehaviorDeny})
	if err != nil {
		kill()
		return nil, fmt.Errorf("start the browser: %w", err)
	}
	b.running, b.kill = running, kill
	return running, nil
}

// Close ends the browser, if it runs.
func (b *Browser) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stop()
}

// stop gives the browser time to save its profile.
func (b *Browser) stop() {
	if b.running == nil {
		return
	}
	saving, cancel := context.WithTimeout(b.running, 10*time.Second)
	defer cancel()
	_ = chromedp.Cancel(saving) // It may have ended already.
	b.kill()
	b.running = nil
}

// use runs work on the browser, or on one of its tabs, until ctx ends. The tab stays open.
func (b *Browser) use(ctx context.Context, tab string, work func(context.Context) error) error {
	running, err := b.connect(ctx)
	if err != nil {
		return err
	}
	attached, detach := chromedp.NewContext(running, chromedp.WithTargetID(target.ID(tab)), chromedp.WithDetachOnCancel(), chromedp.WithRuntimeDisabled())
	defer detach()
	defer context.AfterFunc(ctx, detach)()
	err = work(attached)
	if refusal, ok := errors.AsType[*cdproto.Error](err); ok {
		return jsonrpc.Errorf(jsonrpc.Failed, "the browser says: %s", refusal.Message)
	}
	return err
}

// inTab is use for a tab that has to exist. Without an id, chromedp would open a new one.
func (b *Browser) inTab(ctx context.Context, tab string, work func(context.Context) error) error {
	if tab == "" {
		return jsonrpc.Errorf(jsonrpc.Failed, "no tab is named")
	}
	return b.use(ctx, tab, work)
}

func checkWeb(address string) error {
	if parsed, err := url.Parse(address); err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Host == "" {
		return jsonrpc.Errorf(jsonrpc.NotAllowed, "the browser tools work only on http:// and https:// pages")
	}
	return nil
}

// Tabs lists the tabs that show web pages.
func (b *Browser) Tabs(ctx context.Context) ([]Tab, error) {
	tabs := []Tab{}
	err := b.use(ctx, "", func(ctx context.Context) error {
		targets, err := chromedp.Targets(ctx)
		for _, found := range targets {
			if found.Type == "page" && checkWeb(found.URL) == nil {
				tabs = append(tabs, Tab{string(found.TargetID), found.URL, found.Title})
			}
		}
		return err
	})
	return tabs, err
}

type pageState struct{ URL, Title, Ready, Text string }

// read evaluates text, an expression, in the same instant as it learns which page the tab shows.
func read(ctx context.Context, text string) (pageState, error) {
	state, err := chromedp.Run(ctx, chromedp.Evaluate[pageState](`({URL: location.href, Title: document.title, Ready: document.readyState, Text: `+text+`})`))
	if thrown, ok := errors.AsType[*chromedp.ExceptionError](err); ok {
		return state, jsonrpc.Errorf(jsonrpc.Failed, "the page cannot be read: %v", thrown)
	}
	return state, cmp.Or(err, checkWeb(state.URL))
}

// Navigate loads a page in a tab, or in a new one if tab is empty.
func (b *Browser) Navigate(ctx context.Context, tab, address string) (loaded Tab, err error) {
	if err := checkWeb(address); err != nil {
		return Tab{}, err
	}
	err = b.use(ctx, tab, func(ctx context.Context) error {
		state, err := load(ctx, address)
		if attached := chromedp.FromContext(ctx).Target; attached != nil {
			loaded = Tab{string(attached.TargetID), state.URL, state.Title}
			if err != nil && tab == "" {
				_, _ = chromedp.CallBrowser(ctx, target.CloseTarget, target.CloseTargetParams{TargetID: attached.TargetID}) // err says more
			}
		}
		return err
	})
	return loaded, err
}

// load waits for the page to load, but returns one that takes too long as it is.
func load(ctx context.Context, address string) (state pageState, err error) {
	const limit = 30 * time.Second
	navigated, err := chromedp.Call(ctx, page.Navigate, page.NavigateParams{URL: address})
	if err != nil {
		return state, err
	}
	if navigated.ErrorText != "" {
		return state, jsonrpc.Errorf(jsonrpc.Failed, "%s did not load: %s", address, navigated.ErrorText)
	}
	// Reading fails for a moment whenever the page redirects.
	for began := time.Now(); ctx.Err() == nil && time.Since(began) < limit; time.Sleep(50 * time.Millisecond) {
		state, err = read(ctx, `""`)
		if err == nil && state.Ready == "complete" {
			break
		}
	}
	return state, cmp.Or(ctx.Err(), err)
}

// Text returns a tab's visible text.
func (b *Browser) Text(ctx context.Context, tab string) (Tab, string, error) {
	var state pageState
	err := b.inTab(ctx, tab, func(ctx context.Context) (err error) {
		state, err = read(ctx, fmt.Sprintf(`(document.body?.innerText ?? "").slice(0, %d)`, system.MaxOutput+1))
		return err
	})
	if len(state.Text) > system.MaxOutput {
		err = jsonrpc.Errorf(jsonrpc.TooLarge, "the page's text is over 10 MB")
	}
	return Tab{tab, state.URL, state.Title}, state.Text, err
}

// Screenshot brings a tab to the front and returns what it shows, as a PNG.
func (b *Browser) Screenshot(ctx context.Context, tab string) (png []byte, err error) {
	err = b.inTab(ctx, tab, func(ctx context.Context) error {
		if _, err := chromedp.Call(ctx, page.BringToFront, cdp.Empty{}); err != nil {
			return err
		}
		captured, err := chromedp.Call(ctx, page.CaptureScreenshot, page.CaptureScreenshotParams{Format: page.CaptureScreenshotFormatPng})
		if err != nil {
			return err
		}
		png = captured.Data
		_, err = read(ctx, `""`) // Only a web page may be shown.
		return err
	})
	return png, err
}
