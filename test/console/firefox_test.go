package console

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/websocket"

	"github.com/piharness/pi-harness/test/fleet"
)

type object = map[string]any

// firefox drives Firefox over WebDriver BiDi, which it speaks without a separate driver.
type firefox struct {
	socket *websocket.Conn
	lastID atomic.Int64
	// waiting maps a command's id to the channel for its reply, and watchers a page's id to its sightings.
	waiting, watchers sync.Map
	// focus is held by whatever needs the focus on one window, or moves it.
	focus sync.Mutex
}

type bidiMessage struct {
	ID             int64
	Type, Method   string
	Error, Message string
	Result         json.RawMessage
	Params         struct {
		Type, Text, Context string
		Source              struct{ Context string }
		Request             struct{ URL string }
	}
}

// firefoxSettings send everything but loopback to a port that is closed, so that Firefox calls none of its maker's services.
const firefoxSettings = `
user_pref("network.proxy.type", 1);
user_pref("network.proxy.socks", "127.0.0.1");
user_pref("network.proxy.socks_port", %s);
user_pref("network.proxy.socks5_remote_dns", true);
user_pref("network.proxy.failover_direct", false);
user_pref("network.proxy.allow_bypass", false);
`

func startFirefox(dir string) (browser, func(), error) {
	program, err := exec.LookPath("firefox-esr")
	if err != nil {
		return nil, func() {}, err
	}
	freePort := func() string { return strings.TrimPrefix(fleet.FreeAddress(), "127.0.0.1:") }
	profile, port := filepath.Join(dir, "firefox"), freePort()
	err = errors.Join(os.Mkdir(profile, 0o700), os.WriteFile(filepath.Join(profile, "user.js"), fmt.Appendf(nil, firefoxSettings, freePort()), 0o600))
	const origin = "http://127.0.0.1"
	process := &fleet.Process{
		Name: "firefox", Address: "127.0.0.1:" + port, LogPath: filepath.Join(dir, "firefox.log"), Env: append(fleet.CleanEnv(), "HOME="+profile),
		Args: []string{program, "--headless", "--profile", profile, "--remote-debugging-port", port, "--remote-allow-origins", origin},
	}
	if err := cmp.Or(err, process.Start()); err != nil {
		return nil, func() {}, err
	}
	f := new(firefox)
	for deadline := time.Now().Add(patience); f.socket == nil; time.Sleep(100 * time.Millisecond) {
		f.socket, err = websocket.Dial("ws://127.0.0.1:"+port+"/session", "", origin)
		if err != nil && time.Now().After(deadline) {
			return nil, process.Kill, fmt.Errorf("%w\n%s", err, process.Log())
		}
	}
	go f.listen()
	return f, process.Kill, errors.Join(
		f.call("session.new", object{"capabilities": object{}}, nil),
		f.call("session.subscribe", object{"events": []string{"log.entryAdded", "network.beforeRequestSent"}}, nil))
}

func (f *firefox) listen() {
	for {
		var message bidiMessage
		if websocket.JSON.Receive(f.socket, &message) != nil {
			return
		}
		event := message.Params
		if reply, ok := f.waiting.LoadAndDelete(message.ID); ok {
			reply.(chan bidiMessage) <- message
		} else if seen, ok := f.watchers.Load(cmp.Or(event.Context, event.Source.Context)); ok && event.Request.URL != "" {
			seen.(*sightings).request(event.Request.URL)
		} else if ok && event.Type == "javascript" {
			seen.(*sightings).fault(event.Text)
		}
	}
}

func (f *firefox) call(method string, params object, result any) error {
	id, reply := f.lastID.Add(1), make(chan bidiMessage, 1)
	f.waiting.Store(id, reply)
	if err := websocket.JSON.Send(f.socket, object{"id": id, "method": method, "params": params}); err != nil {
		return err
	}
	select {
	case <-time.After(patience):
		return fmt.Errorf("%s: no reply", method)
	case message := <-reply:
		if message.Type == "error" {
			return fmt.Errorf("%s: %s: %s", method, message.Error, message.Message)
		}
		if result == nil {
			return nil
		}
		return json.Unmarshal(message.Result, result)
	}
}

func (f *firefox) open(beside page, seen *sightings) (page, error) {
	p := &firefoxPage{firefox: f}
	if beside != nil {
		p.UserContext = beside.(*firefoxPage).UserContext
	} else if err := f.call("browser.createUserContext", object{}, p); err != nil {
		return nil, err
	}
	f.focus.Lock()
	defer f.focus.Unlock()
	// A window is never hidden behind another tab.
	err := f.call("browsingContext.create", object{"type": "window", "userContext": p.UserContext}, p)
	f.watchers.Store(p.Context, seen)
	return p, err
}

type firefoxPage struct {
	firefox              *firefox
	Context, UserContext string
}

func (p *firefoxPage) call(method string, params object, result any) error {
	params["context"] = p.Context
	return p.firefox.call(method, params, result)
}

func (p *firefoxPage) close() {
	p.firefox.watchers.Delete(p.Context)
	p.firefox.focus.Lock()
	defer p.firefox.focus.Unlock()
	_ = p.call("browsingContext.close", object{}, nil)
}

func (p *firefoxPage) navigate(url string) error {
	return p.call("browsingContext.navigate", object{"url": url, "wait": "interactive"}, nil)
}

func (p *firefoxPage) evaluate(script string) (string, error) {
	var reply struct {
		Result           struct{ Value string }
		ExceptionDetails *struct{ Text string }
	}
	err := p.firefox.call("script.evaluate", object{"expression": script, "target": object{"context": p.Context}, "awaitPromise": true}, &reply)
	if reply.ExceptionDetails != nil {
		err = errors.New(reply.ExceptionDetails.Text)
	}
	return reply.Result.Value, err
}

func (p *firefoxPage) act(device string, actions ...object) error {
	return p.call("input.performActions", object{"actions": []object{{"type": device, "id": device, "actions": actions}}}, nil)
}

// mouse leaves the counting of clicks to Firefox, which goes by their timing.
func (p *firefoxPage) mouse(at point, down bool, count int) error {
	switch {
	case !down:
		return p.act("pointer", object{"type": "pointerUp", "button": 0})
	case count > 1:
		return p.act("pointer", object{"type": "pointerDown", "button": 0})
	}
	return p.act("pointer", object{"type": "pointerMove", "x": int(at.X), "y": int(at.Y)}, object{"type": "pointerDown", "button": 0})
}

// key first gives the page the focus, without which Space and Enter press no button.
func (p *firefoxPage) key(key string) error {
	p.firefox.focus.Lock()
	defer p.firefox.focus.Unlock()
	if err := p.call("browsingContext.activate", object{}, nil); err != nil {
		return err
	}
	var actions []object
	for _, event := range []string{"keyDown", "keyUp"} {
		for _, each := range key {
			actions = append(actions, object{"type": event, "value": string(each)})
		}
	}
	return p.act("key", actions...)
}

func (p *firefoxPage) resize(width, height int, scale float64) error {
	return p.call("browsingContext.setViewport", object{"viewport": object{"width": width, "height": height}, "devicePixelRatio": scale}, nil)
}

func (p *firefoxPage) screenshot() ([]byte, error) {
	var reply struct{ Data []byte }
	err := p.call("browsingContext.captureScreenshot", object{}, &reply)
	return reply.Data, err
}
