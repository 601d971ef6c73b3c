//go:build linux

// Package desktop tests the daemon as a process on a real desktop: an X server, a window manager, a session bus,
// a notification daemon and Chromium, all the test's own. Only the model is scripted.
package desktop

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sourcegraph/jsonrpc2"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/test/fleet"
)

const patience = 2 * time.Minute

type object = map[string]any

var binaries = sync.OnceValues(func() (string, error) { return fleet.Build("test") })

// computer is one person's home folder and login session.
type computer struct {
	*testing.T
	home, program string
	env           []string
	daemon        *exec.Cmd
	client        *jsonrpc2.Conn
}

func newComputer(t *testing.T) *computer {
	bin, err := binaries()
	require.NoError(t, err)
	// The test's own folder has a name too long for a socket.
	home, err := os.MkdirTemp("", "home")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(home) })
	c := &computer{T: t, home: home, program: filepath.Join(bin, "pi-harness")}
	c.env = []string{"HOME=" + home, "PATH=" + c.at("bin") + ":" + os.Getenv("PATH"), "LANG=C.UTF-8", "XDG_RUNTIME_DIR=" + home}
	for _, folder := range []string{"Desktop", "Documents", "Downloads"} {
		require.NoError(t, os.Mkdir(c.at(folder), 0o755))
	}
	t.Cleanup(func() {
		if log, _ := os.ReadFile(c.at("pi-harness.log")); t.Failed() {
			t.Logf("the daemon's log:\n%s", log)
		}
	})
	return c
}

func (c *computer) at(name string) string { return filepath.Join(c.home, name) }

func (c *computer) put(name, text string, mode os.FileMode) {
	require.NoError(c, os.MkdirAll(filepath.Dir(c.at(name)), 0o755))
	require.NoError(c, os.WriteFile(c.at(name), []byte(text), mode))
}

func (c *computer) get(name string) string {
	text, _ := os.ReadFile(c.at(name))
	return string(text)
}

func (c *computer) await(what string, done func() bool) {
	c.Helper()
	require.Eventually(c, done, patience, 20*time.Millisecond, what)
}

// spawn starts a program that ends with the test. Its output goes to NAME.log, and file becomes its descriptor 3.
func (c *computer) spawn(file *os.File, args ...string) *exec.Cmd {
	log, err := os.OpenFile(c.at(filepath.Base(args[0])+".log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	require.NoError(c, err)
	defer log.Close()
	cmd := exec.CommandContext(context.WithoutCancel(c.Context()), args[0], args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = c.env, log, log, []*os.File{file}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(c, cmd.Start())
	c.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		defer time.AfterFunc(20*time.Second, func() { _ = cmd.Process.Kill() }).Stop()
		_ = cmd.Wait()
	})
	return cmd
}

// serve starts a server, and returns the address that it writes once it is ready.
func (c *computer) serve(args ...string) string {
	ready, tells, err := os.Pipe()
	require.NoError(c, err)
	defer ready.Close()
	c.spawn(tells, args...)
	require.NoError(c, tells.Close())
	address, err := bufio.NewReader(ready).ReadString('\n')
	require.NoError(c, err, c.get(args[0]+".log"))
	return strings.TrimSpace(address)
}

func (c *computer) try(args ...string) (string, error) {
	cmd := exec.CommandContext(c.Context(), args[0], args[1:]...)
	cmd.Env = c.env
	output, err := cmd.Output()
	return string(output), err
}

func (c *computer) run(args ...string) string {
	c.Helper()
	output, err := c.try(args...)
	var ended *exec.ExitError
	if errors.As(err, &ended) {
		output += string(ended.Stderr)
	}
	require.NoError(c, err, output)
	return output
}

// logIn starts a desktop on which feh opens pictures.
func (c *computer) logIn() {
	c.put("bus.conf", fmt.Sprintf(`<busconfig><type>session</type><listen>unix:path=%s</listen>
<policy context="default"><allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy></busconfig>`, c.at("bus")), 0o644)
	c.put(".local/share/applications/viewer.desktop", "[Desktop Entry]\nType=Application\nName=Viewer\nExec=feh %f\nMimeType=image/png;\n", 0o644)
	c.put(".config/mimeapps.list", "[Default Applications]\nimage/png=viewer.desktop\n", 0o644)
	c.env = append(c.env,
		"DISPLAY=:"+c.serve("Xvfb", "-displayfd", "3", "-screen", "0", "1024x768x24", "-nolisten", "tcp", "-noreset"),
		"DBUS_SESSION_BUS_ADDRESS="+c.serve("dbus-daemon", "--config-file", c.at("bus.conf"), "--print-address=3", "--nofork"))
	c.spawn(nil, "openbox")
	c.spawn(nil, "dunst", "-print")
	for _, probe := range [][]string{{"wmctrl", "-m"}, {"dunstctl", "count"}} {
		c.await(probe[0], func() bool { _, err := c.try(probe...); return err == nil })
	}
}

func (c *computer) startDaemon(settings string) {
	c.put(".pi-harness-desktop/desktop.yaml", settings, 0o600)
	c.daemon = c.spawn(nil, c.program, "desktop", "--socket", c.at("d.sock"))
	var conn net.Conn
	c.await("the daemon", func() bool { conn, _ = net.Dial("unix", c.at("d.sock")); return conn != nil })
	c.client = jsonrpc2.NewConn(c.Context(), jsonrpc2.NewPlainObjectStream(conn), nil, jsonrpc2.SetLogger(silent{}))
}

type silent struct{}

func (silent) Printf(string, ...any) {}

func (c *computer) call(method string, params object) (result object) {
	c.Helper()
	require.NoError(c, c.client.Call(c.Context(), method, params, &result), method)
	return result
}

func (c *computer) fails(method string, params object) error {
	return c.client.Call(c.Context(), method, params, nil)
}

func (c *computer) clipboard() string { return c.run("xclip", "-selection", "clipboard", "-out") }

func (c *computer) awaitNotification(text string) {
	c.await("a notification with "+text, func() bool { return strings.Contains(c.get("dunst.log"), text) })
}
