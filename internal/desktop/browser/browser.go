// Package browser drives a Chromium over the Chrome DevTools Protocol.
//
// The browser has a profile of its own and is reached through a pipe, so there is no debugging port for another user
// to find. Only web pages can be opened or read: a file: page would be a way round the limits on files.
package browser

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/piharness/pi-harness/internal/desktop/jsonrpc"
	"github.com/piharness/pi-harness/internal/desktop/system"
)

// Browser starts when first used, and again if its user closes it.
type Browser struct {
	// Command returns the program and its flags.
	Command func() ([]string, error)
	Profile string

	mu      sync.Mutex
	running *devTools
}

// Tab is an open page.
type Tab struct {
	ID    string `json:"tab"`
	URL   string `json:"url"`
	Title string `json:"title"`
}

func (b *Browser) connect(ctx context.Context) (*devTools, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.running != nil && !b.running.ended() {
		return b.running, nil
	}
	command, err := b.Command()
	if err != nil {
		return nil, err
	}
	command = slices.Concat(command, []string{
		"--remote-debugging-pipe", "--user-data-dir=" + b.Profile, "--no-first-run", "--no-default-browser-check",
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "about:blank",
	})
	if os.Geteuid() == 0 {
		command = append(command, "--no-sandbox") // it does not start as root otherwise
	}
	d, err := start(command)
	if err != nil {
		return nil, err
	}
	// A download would put any file in Downloads, past the checks of file/write.
	if err := d.call(ctx, "", "Browser.setDownloadBehavior", params{"behavior": "deny"}, nil); err != nil {
		d.stop()
		return nil, err
	}
	b.running = d
	return d, nil
}

// Close ends the browser, if it runs.
func (b *Browser) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.running != nil {
		b.running.stop()
	}
}

func checkWeb(address string) error {
	if parsed, err := url.Parse(address); err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Host == "" {
		return jsonrpc.Errorf(jsonrpc.NotAllowed, "the browser tools work only on http:// and https:// pages")
	}
	return nil
}

// Tabs lists the tabs that show web pages.
func (b *Browser) Tabs(ctx context.Context) ([]Tab, error) {
	d, err := b.connect(ctx)
	if err != nil {
		return nil, err
	}
	var found struct {
		TargetInfos []struct{ TargetID, Type, URL, Title string }
	}
	err = d.call(ctx, "", "Target.getTargets", nil, &found)
	tabs := []Tab{}
	for _, target := range found.TargetInfos {
		if target.Type == "page" && checkWeb(target.URL) == nil {
			tabs = append(tabs, Tab{target.TargetID, target.URL, target.Title})
		}
	}
	return tabs, err
}

type page struct {
	*devTools
	session string
}

func (b *Browser) inTab(ctx context.Context, tab string, work func(page) error) error {
	d, err := b.connect(ctx)
	if err != nil {
		return err
	}
	var attached struct{ SessionID string }
	if err := d.call(ctx, "", "Target.attachToTarget", params{"targetId": tab, "flatten": true}, &attached); err != nil {
		return err
	}
	defer func() { _ = d.call(ctx, "", "Target.detachFromTarget", params{"sessionId": attached.SessionID}, nil) }()
	return work(page{d, attached.SessionID})
}

type state struct{ URL, Title, Ready, Text string }

// look evaluates text, an expression, in the same instant as it learns which page this is.
func (p page) look(ctx context.Context, text string) (state, error) {
	var evaluated struct {
		Result           struct{ Value state }
		ExceptionDetails *struct{ Text string }
	}
	err := p.call(ctx, p.session, "Runtime.evaluate", params{
		"expression": `({url: location.href, title: document.title, ready: document.readyState, text: ` + text + `})`, "returnByValue": true,
	}, &evaluated)
	if err != nil {
		return state{}, err
	} else if evaluated.ExceptionDetails != nil {
		return state{}, jsonrpc.Errorf(jsonrpc.Failed, "the page cannot be read: %s", evaluated.ExceptionDetails.Text)
	}
	return evaluated.Result.Value, checkWeb(evaluated.Result.Value.URL)
}

// Navigate loads a page in a tab, or in a new one if tab is empty.
func (b *Browser) Navigate(ctx context.Context, tab, address string) (Tab, error) {
	if err := checkWeb(address); err != nil {
		return Tab{}, err
	}
	d, err := b.connect(ctx)
	target := struct{ TargetID string }{tab}
	if err == nil && tab == "" {
		err = d.call(ctx, "", "Target.createTarget", params{"url": "about:blank"}, &target)
	}
	if err != nil {
		return Tab{}, err
	}
	var now state
	err = b.inTab(ctx, target.TargetID, func(p page) (err error) {
		var navigated struct{ ErrorText string }
		if err := p.call(ctx, p.session, "Page.navigate", params{"url": address}, &navigated); err != nil {
			return err
		} else if navigated.ErrorText != "" {
			return jsonrpc.Errorf(jsonrpc.Failed, "%s did not load: %s", address, navigated.ErrorText)
		}
		// Looking fails for a moment whenever the page sends the browser on to another.
		const loadLimit = 30 * time.Second
		for began := time.Now(); ctx.Err() == nil && !p.ended() && time.Since(began) < loadLimit; time.Sleep(50 * time.Millisecond) {
			if now, err = p.look(ctx, `""`); err == nil && now.Ready == "complete" {
				break
			}
		}
		return cmp.Or(ctx.Err(), err)
	})
	if err != nil && tab == "" {
		_ = d.call(ctx, "", "Target.closeTarget", params{"targetId": target.TargetID}, nil)
	}
	return Tab{target.TargetID, now.URL, now.Title}, err
}

// Text returns a tab's visible text.
func (b *Browser) Text(ctx context.Context, tab string) (Tab, string, error) {
	var now state
	err := b.inTab(ctx, tab, func(p page) (err error) {
		now, err = p.look(ctx, fmt.Sprintf(`(document.body?.innerText ?? "").slice(0, %d)`, system.MaxOutput+1))
		return err
	})
	if len(now.Text) > system.MaxOutput {
		err = jsonrpc.Errorf(jsonrpc.TooLarge, "the page's text is over 10 MB")
	}
	return Tab{tab, now.URL, now.Title}, now.Text, err
}

// Screenshot brings a tab to the front and returns what it shows, as a PNG.
func (b *Browser) Screenshot(ctx context.Context, tab string) ([]byte, error) {
	var captured struct{ Data []byte }
	err := b.inTab(ctx, tab, func(p page) error {
		if err := p.call(ctx, p.session, "Page.bringToFront", nil, nil); err != nil {
			return err
		}
		if err := p.call(ctx, p.session, "Page.captureScreenshot", params{"format": "png"}, &captured); err != nil {
			return err
		}
		_, err := p.look(ctx, `""`)
		return err
	})
	return captured.Data, err
}
