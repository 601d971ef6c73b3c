package system

import (
	"context"
	"encoding/binary"
	"fmt"
	"html"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"unicode/utf16"

	"golang.org/x/sys/windows"
)

// powershell takes values as NAME=VALUE variables, since it would read arguments as more script.
func powershell(ctx context.Context, script string, variables ...string) *exec.Cmd {
	const preamble = `$ErrorActionPreference = 'Stop'; [Console]::InputEncoding = [Console]::OutputEncoding = New-Object Text.UTF8Encoding $false; ` +
		`Add-Type -AssemblyName System.Windows.Forms, System.Drawing; `
	cmd := exec.CommandContext(ctx, "powershell", "-NoProfile", "-NonInteractive", "-STA", "-Command", preamble+script)
	cmd.Env, cmd.SysProcAttr = append(os.Environ(), variables...), &syscall.SysProcAttr{CreationFlags: windows.CREATE_NO_WINDOW}
	return cmd
}

// ReadClipboard returns the clipboard's text, which is empty if it holds none.
func ReadClipboard(ctx context.Context) (string, error) {
	return output(powershell(ctx, `[Console]::Out.Write([Windows.Forms.Clipboard]::GetText())`))
}

// WriteClipboard replaces the clipboard's contents.
func WriteClipboard(ctx context.Context, text string) error {
	cmd := powershell(ctx, `$text = [Console]::In.ReadToEnd(); if ($text) { [Windows.Forms.Clipboard]::SetText($text) } else { [Windows.Forms.Clipboard]::Clear() }`)
	cmd.Stdin = strings.NewReader(text)
	_, err := output(cmd)
	return err
}

func captureTo(ctx context.Context, path string) *exec.Cmd {
	return powershell(ctx, `$screen = [Windows.Forms.SystemInformation]::VirtualScreen; $picture = New-Object Drawing.Bitmap $screen.Width, $screen.Height; `+
		`[Drawing.Graphics]::FromImage($picture).CopyFromScreen($screen.Location, [Drawing.Point]::Empty, $screen.Size); `+
		`$picture.Save($env:PICTURE, [Drawing.Imaging.ImageFormat]::Png)`, "PICTURE="+path)
}

// Windows returns the title of each program's main window.
func Windows(ctx context.Context) ([]string, error) {
	listing, err := output(powershell(ctx, `Get-Process | ForEach-Object MainWindowTitle`))
	return lines(listing), err
}

// Notify shows a notification.
func Notify(ctx context.Context, title, body string) error {
	// A balloon must have some text, and goes when its icon does.
	_, err := output(powershell(ctx, `$icon = New-Object Windows.Forms.NotifyIcon; $icon.Icon = [Drawing.SystemIcons]::Information; $icon.Visible = $true; `+
		`$icon.ShowBalloonTip(5000, $env:TITLE, $env:BODY, 'Info'); Start-Sleep 5; $icon.Dispose()`, "TITLE="+title, "BODY="+body+" "))
	return err
}

// OpenDocument opens a file, given by its absolute path, in its usual application.
func OpenDocument(path string) error {
	file, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return err
	}
	return windows.ShellExecute(0, windows.StringToUTF16Ptr("open"), file, nil, nil, windows.SW_SHOWNORMAL)
}

func browsers() []string {
	return []string{
		filepath.Join(os.Getenv("ProgramFiles"), `Google\Chrome\Application\chrome.exe`),
		filepath.Join(os.Getenv("ProgramFiles(x86)"), `Microsoft\Edge\Application\msedge.exe`),
	}
}

// Needs says what the tools need, and what of it is missing.
func Needs(context.Context) []Need {
	return []Need{program("powershell", "clipboard, screen and notifications", "it comes with Windows, so check PATH")}
}

// AtLogin returns a scheduled task, whose description is kept in the folder dir.
func AtLogin(command []string, dir string) (Login, error) {
	const name = "Pi-Harness desktop"
	user, err := Owner()
	path := filepath.Join(dir, "task.xml")
	return Login{
		Path: path,
		Text: fmt.Sprintf(`<?xml version="1.0" encoding="UTF-16"?>
<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <Triggers><LogonTrigger><UserId>%[1]s</UserId></LogonTrigger></Triggers>
  <Principals><Principal><UserId>%[1]s</UserId><LogonType>InteractiveToken</LogonType></Principal></Principals>
  <Settings>
    <DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>
    <StopIfGoingOnBatteries>false</StopIfGoingOnBatteries>
    <ExecutionTimeLimit>PT0S</ExecutionTimeLimit>
  </Settings>
  <Actions><Exec><Command>%s</Command><Arguments>%s</Arguments></Exec></Actions>
</Task>
`, user, html.EscapeString(command[0]), html.EscapeString(windows.ComposeCommandLine(command[1:]))),
		encode: func(text string) []byte {
			data, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+text))) // of a fixed size
			return data
		},
		enable:  [][]string{{"schtasks", "/Create", "/F", "/TN", name, "/XML", path}, {"schtasks", "/Run", "/TN", name}},
		disable: [][]string{{"schtasks", "/End", "/TN", name}, {"schtasks", "/Delete", "/F", "/TN", name}},
	}, err
}
