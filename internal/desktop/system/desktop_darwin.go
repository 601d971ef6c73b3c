package system

import (
	"context"
	"fmt"
	"html"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// pasteboard sets a locale, since under launchd there is none and the text would be read as Mac Roman.
func pasteboard(ctx context.Context, name string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name)
	cmd.Env = append(os.Environ(), "LC_ALL=en_US.UTF-8")
	return cmd
}

func javascript(ctx context.Context, script string, args ...string) (string, error) {
	return output(exec.CommandContext(ctx, "osascript", append([]string{"-l", "JavaScript", "-e", script, "--"}, args...)...))
}

// ReadClipboard returns the clipboard's text, which is empty if it holds none.
func ReadClipboard(ctx context.Context) (string, error) { return output(pasteboard(ctx, "pbpaste")) }

// WriteClipboard replaces the clipboard's contents.
func WriteClipboard(ctx context.Context, text string) error {
	cmd := pasteboard(ctx, "pbcopy")
	cmd.Stdin = strings.NewReader(text)
	_, err := output(cmd)
	return err
}

func captureTo(ctx context.Context, path string) *exec.Cmd {
	return exec.CommandContext(ctx, "screencapture", "-x", "-t", "png", path)
}

// Windows returns the titles of the open windows.
func Windows(ctx context.Context) ([]string, error) {
	listing, err := javascript(ctx, `Application("System Events").processes.whose({backgroundOnly: false}).windows.name().flat().filter(Boolean).join("\n")`)
	return lines(listing), err
}

// Notify shows a notification.
func Notify(ctx context.Context, title, body string) error {
	_, err := javascript(ctx, `function run([title, body]) {
	const app = Application.currentApplication()
	app.includeStandardAdditions = true
	app.displayNotification(body, {withTitle: title})
}`, title, body)
	return err
}

// OpenDocument opens a file, given by its absolute path, in its usual application.
func OpenDocument(path string) error { return Launch("open", path) }

func browsers() []string {
	return []string{"/Applications/Google Chrome.app/Contents/MacOS/Google Chrome", "/Applications/Chromium.app/Contents/MacOS/Chromium", "chromium"}
}

// Needs says what the tools need, and what of it is missing.
func Needs(ctx context.Context) []Need {
	permission := func(name, purpose, framework, function string) Need {
		need := Need{Name: name, For: purpose}
		answer, err := javascript(ctx, fmt.Sprintf(`ObjC.import(%q); ObjC.bindFunction(%q, ["bool", []]); $.%[2]s()`, framework, function))
		if err != nil {
			need.Problem = err.Error()
		} else if strings.TrimSpace(answer) != "true" {
			need.Problem = "not permitted: allow it in System Settings > Privacy & Security > " + name
		}
		return need
	}
	const comesWith = "it comes with macOS, so check PATH"
	return []Need{
		program("pbcopy", "clipboard/*", comesWith), program("screencapture", "screenshot/capture", comesWith),
		program("osascript", "notification/send", comesWith), program("open", "app/open", comesWith),
		permission("Screen Recording", "screenshot/capture", "CoreGraphics", "CGPreflightScreenCaptureAccess"),
		permission("Accessibility", "app/wait_for_window", "ApplicationServices", "AXIsProcessTrusted"),
	}
}

// AtLogin returns a launchd agent, which logs to the folder dir.
func AtLogin(command []string, dir string) (Login, error) {
	const label = "pi-harness.desktop"
	home, err := os.UserHomeDir()
	var words strings.Builder
	for _, word := range command {
		words.WriteString("<string>" + html.EscapeString(word) + "</string>")
	}
	path, domain := filepath.Join(home, "Library", "LaunchAgents", label+".plist"), fmt.Sprintf("gui/%d", os.Getuid())
	return Login{
		Path: path,
		Text: `<?xml version="1.0" encoding="UTF-8"?>
<plist version="1.0"><dict>
  <key>Label</key><string>` + label + `</string>
  <key>ProgramArguments</key><array>` + words.String() + `</array>
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <key>AbandonProcessGroup</key><true/>
  <key>StandardErrorPath</key><string>` + html.EscapeString(filepath.Join(dir, "daemon.log")) + `</string>
</dict></plist>
`,
		enable:  [][]string{{"launchctl", "bootstrap", domain, path}},
		disable: [][]string{{"launchctl", "bootout", domain + "/" + label}},
	}, err
}
