package system

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

func wayland() bool { return os.Getenv("WAYLAND_DISPLAY") != "" }

func onDisplay(ctx context.Context, x11, onWayland []string) *exec.Cmd {
	if wayland() {
		x11 = onWayland
	}
	return exec.CommandContext(ctx, x11[0], x11[1:]...)
}

var emptyClipboard = regexp.MustCompile(`target \S+ not available|Nothing is copied|No selection|not available as requested type|No suitable type`)

// ReadClipboard returns the clipboard's text, which is empty if it holds none.
func ReadClipboard(ctx context.Context) (string, error) {
	text, err := output(onDisplay(ctx, []string{"xclip", "-selection", "clipboard", "-out"}, []string{"wl-paste", "--no-newline", "--type", "text"}))
	if err != nil && emptyClipboard.MatchString(err.Error()) {
		return "", nil
	}
	return text, err
}

// WriteClipboard replaces the clipboard's contents.
func WriteClipboard(ctx context.Context, text string) error {
	cmd := onDisplay(ctx, []string{"xclip", "-selection", "clipboard", "-in"}, []string{"wl-copy", "--type", "text/plain"})
	// The helper leaves a child to hold the selection, which would keep a pipe for its output open.
	cmd.Stdin, cmd.SysProcAttr = strings.NewReader(text), detached()
	if err := cmd.Run(); err != nil {
		return helperError(cmd, err, "")
	}
	return nil
}

func captureTo(ctx context.Context, path string) *exec.Cmd {
	return onDisplay(ctx, []string{"scrot", "--silent", path}, []string{"grim", path})
}

var listedWindow = regexp.MustCompile(`^\S+\s+\S+\s+\S+ (.*)$`)

// Windows returns the titles of the open windows.
func Windows(ctx context.Context) ([]string, error) {
	cmd := exec.CommandContext(ctx, "wmctrl", "-l")
	cmd.Env = append(os.Environ(), "LC_ALL=C.UTF-8")
	listing, err := output(cmd)
	// It fails when no window has been opened yet, and when one closes as it reads.
	if err != nil && !strings.Contains(err.Error(), "client list") && !strings.Contains(err.Error(), "BadWindow") {
		return nil, err
	}
	var titles []string
	for _, line := range lines(listing) {
		if fields := listedWindow.FindStringSubmatch(line); fields != nil {
			titles = append(titles, strings.TrimSpace(fields[1]))
		}
	}
	return titles, nil
}

// A body is markup, and notify-send reads backslash escapes in it.
var notificationBody = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", `\`, `\\`)

// Notify shows a notification.
func Notify(ctx context.Context, title, body string) error {
	_, err := output(exec.CommandContext(ctx, "notify-send", "--app-name=Pi-Harness", "--", title, notificationBody.Replace(body)))
	return err
}

// OpenDocument opens a file, given by its absolute path, in its usual application.
func OpenDocument(path string) error { return Launch("xdg-open", path) }

func browsers() []string {
	return []string{"chromium", "chromium-browser", "google-chrome", "google-chrome-stable"}
}

// Needs says what the tools need, and what of it is missing.
func Needs(context.Context) []Need {
	display := Need{Name: "display", For: "clipboard, screen, applications and browser"}
	if os.Getenv("DISPLAY") == "" && !wayland() {
		display.Problem = "neither DISPLAY nor WAYLAND_DISPLAY is set: run this inside your desktop session"
	}
	bus := Need{Name: "session bus", For: "notification/send"}
	if _, err := os.Stat(filepath.Join(os.Getenv("XDG_RUNTIME_DIR"), "bus")); errors.Is(err, os.ErrNotExist) && os.Getenv("DBUS_SESSION_BUS_ADDRESS") == "" {
		bus.Problem = "DBUS_SESSION_BUS_ADDRESS is not set: run this inside your desktop session"
	}
	needs := []Need{
		display, bus, program("notify-send", "notification/send", "install libnotify-bin"),
		program("xdg-open", "app/open", "install xdg-utils"), program("wmctrl", "app/wait_for_window", "install wmctrl"),
	}
	if wayland() {
		return append(needs, program("wl-copy", "clipboard/*", "install wl-clipboard"), program("grim", "screenshot/capture", "install grim"))
	}
	return append(needs, program("xclip", "clipboard/*", "install xclip"), program("scrot", "screenshot/capture", "install scrot"))
}

var unitWord = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "%", "%%", "$", "$$", "\n", `\n`)

// AtLogin returns a systemd user unit.
func AtLogin(command []string, _ string) (Login, error) {
	const unit = "pi-harness-desktop.service"
	config, err := os.UserConfigDir()
	var words []string
	for _, word := range command {
		words = append(words, `"`+unitWord.Replace(word)+`"`)
	}
	return Login{
		Path: filepath.Join(config, "systemd", "user", unit),
		Text: `[Unit]
Description=Pi-Harness desktop daemon
PartOf=graphical-session.target
After=graphical-session.target

[Service]
ExecStart=` + strings.Join(words, " ") + `
Restart=on-failure
# The applications that it opened may hold unsaved work.
KillMode=process

[Install]
WantedBy=graphical-session.target
`,
		enable:  [][]string{{"systemctl", "--user", "daemon-reload"}, {"systemctl", "--user", "enable", "--now", unit}},
		disable: [][]string{{"systemctl", "--user", "disable", "--now", unit}},
	}, err
}
