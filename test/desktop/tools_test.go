//go:build linux

package desktop

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var barColour = color.RGBA{0x12, 0xab, 0x56, 0xff}

// chart returns a PNG in base64, with a bar of each height.
func chart(heights ...int) string {
	picture := image.NewRGBA(image.Rect(0, 0, 300, 200))
	draw.Draw(picture, picture.Rect, image.White, image.Point{}, draw.Src)
	for i, height := range heights {
		draw.Draw(picture, image.Rect(20+i*60, 200-height, 60+i*60, 200), image.NewUniform(barColour), image.Point{}, draw.Src)
	}
	var encoded bytes.Buffer
	_ = png.Encode(&encoded, picture)
	return base64.StdEncoding.EncodeToString(encoded.Bytes())
}

// barPixels counts the pixels of the bars' colour in a screenshot.
func (c *computer) barPixels(shot object) (count int) {
	picture, err := png.Decode(base64.NewDecoder(base64.StdEncoding, strings.NewReader(shot["data"].(string))))
	require.NoError(c, err)
	for y := range int(shot["height"].(float64)) {
		for x := range int(shot["width"].(float64)) {
			if color.RGBAModel.Convert(picture.At(x, y)) == barColour {
				count++
			}
		}
	}
	return count
}

func TestEveryToolWorksOnARealDesktop(t *testing.T) {
	t.Parallel()
	c := newComputer(t)
	c.logIn()
	c.startDaemon("apps: {viewer: [feh, --title, Listed viewer]}\nbrowser: [chromium, --disable-gpu, --disable-quic, --password-store=basic]")
	assert.ErrorContains(t, c.fails("clipboard/read", nil), "-32001")
	c.run(c.program, "desktop", "grant", "screen", "clipboard", "browser")
	assert.Contains(t, c.run(c.program, "desktop", "doctor", "--socket", c.at("d.sock")), "running")

	const text = "-週報 \"100%\" $(date) <b>\r\n"
	assert.Equal(t, "", c.call("clipboard/read", nil)["text"])
	c.call("clipboard/write", object{"text": text})
	assert.Equal(t, text, c.clipboard())
	assert.Equal(t, text, c.call("clipboard/read", nil)["text"])

	const path = "~/Desktop/週 chart's.png"
	c.call("file/write", object{"path": path, "content": chart(100, 150), "encoding": "base64"})
	assert.Equal(t, chart(100, 150), c.call("file/read", object{"path": path})["content"])
	assert.Equal(t, "file", c.call("file/stat", object{"path": path})["type"])
	assert.Len(t, c.call("file/list", object{"path": "~/Desktop"})["entries"], 1)

	assert.Zero(t, c.barPixels(c.call("screenshot/capture", nil)))
	assert.ErrorContains(t, c.fails("app/wait_for_window", object{"title": "chart", "timeout": 0}), "no window")
	c.call("app/open", object{"path": path})
	assert.Contains(t, c.call("app/wait_for_window", object{"title": "週 CHART", "timeout": 100})["title"], "週 chart's.png")
	c.await("the chart on the screen", func() bool { return c.barPixels(c.call("screenshot/capture", nil)) == 40*250 })
	c.call("app/open", object{"app": "viewer", "path": path})
	assert.Equal(t, "Listed viewer", c.call("app/wait_for_window", object{"title": "listed", "timeout": 100})["title"])

	c.call("notification/send", object{"title": "--help", "body": `<b>a</b> & C:\new`})
	c.awaitNotification(`body: '&lt;b&gt;a&lt;/b&gt; &amp; C:\new'`)
	c.awaitNotification("summary: '--help'")

	assert.Equal(t, "3\n", c.call("shell/exec", object{"args": []string{"wc", "-w"}, "stdin": "a b c"})["stdout"])

	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/download" {
			w.Header().Set("Content-Disposition", "attachment; filename=a.txt")
		}
		fmt.Fprintf(w, `<!doctype html><meta charset="utf-8"><title>Page %s</title><p hidden>unseen</p><p id="a"></p>
			<div style="width: 50px; height: 50px; background: #12ab56"></div><script>a.textContent = "売上 " + 6 * 7</script>`, r.URL.Path)
	}))
	t.Cleanup(site.Close)
	tab := c.call("browser/navigate", object{"url": site.URL + "/one"})["tab"]
	assert.Equal(t, "Page /two", c.call("browser/navigate", object{"tab": tab, "url": site.URL + "/two"})["title"])
	assert.Equal(t, "売上 42", c.call("browser/text", object{"tab": tab})["text"])
	assert.Equal(t, 50*50, c.barPixels(c.call("browser/screenshot", object{"tab": tab})))
	c.call("app/wait_for_window", object{"title": "Page /two", "timeout": 100})
	for _, url := range []string{"file://" + c.at("bus.conf"), "view-source:" + site.URL, "javascript:1", "chrome://settings"} {
		assert.ErrorContains(t, c.fails("browser/navigate", object{"url": url}), "-32001")
	}
	assert.ErrorContains(t, c.fails("browser/navigate", object{"url": site.URL + "/download"}), "did not load")
	assert.ErrorContains(t, c.fails("browser/text", object{"tab": "absent"}), "-32000")
	assert.Equal(t, []any{object{"tab": tab, "url": site.URL + "/two", "title": "Page /two"}}, c.call("browser/tabs", nil)["tabs"])
	// Chromium has a hidden file there for a moment, before it drops the download.
	c.await("no download", func() bool { return len(c.call("file/list", object{"path": "~/Downloads"})["entries"].([]any)) == 0 })

	audit := c.get(".pi-harness-desktop/audit.jsonl")
	for _, tool := range c.call("daemon/tools", nil)["tools"].([]any) {
		assert.Regexp(t, fmt.Sprintf(`"ended".*"method":%q`, tool.(object)["method"]), audit, "this test leaves a tool out")
	}
}

func TestDoctorNamesWhatIsMissing(t *testing.T) {
	t.Parallel()
	c := newComputer(t)
	c.env = append(c.env, "PATH="+c.at("bin"))
	report, err := c.try(c.program, "desktop", "doctor")
	assert.Error(t, err)
	for _, want := range []string{"DISPLAY", "install xclip", "install libnotify-bin", "no Chromium", "desktop grant screen", "no daemon"} {
		assert.Contains(t, report, want)
	}
}

// A script stands in for systemctl, since a test has no systemd of its own.
func TestInstallWritesAndEnablesAUserUnit(t *testing.T) {
	t.Parallel()
	const unit = ".config/systemd/user/pi-harness-desktop.service"
	c := newComputer(t)
	c.put("bin/systemctl", "#!/bin/sh\necho \"$*\" >>~/systemctl.log\n", 0o755)
	printed := c.run(c.program, "desktop", "install", "--dir", c.at("100% $mine"), "--print")
	assert.Contains(t, printed, fmt.Sprintf(`ExecStart=%q "desktop" "--dir" %q`, c.program, c.at("100%% $$mine")))
	assert.NoFileExists(t, c.at(unit))
	c.run(c.program, "desktop", "install", "--dir", c.at("100% $mine"))
	assert.Equal(t, printed, c.get(unit))
	c.run(c.program, "desktop", "uninstall")
	assert.NoFileExists(t, c.at(unit))
	assert.Equal(t, "--user daemon-reload\n--user enable --now pi-harness-desktop.service\n--user disable --now pi-harness-desktop.service\n", c.get("systemctl.log"))
}
