//go:build unix

package desktop

import (
	"bufio"
	"bytes"
	"image"
	"image/png"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/sourcegraph/jsonrpc2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/desktop/settings"
	"github.com/piharness/pi-harness/internal/tools/breaker"
)

func TestCommandsAreListedAndConfined(t *testing.T) {
	r := start(t, "commands: ['echo *', 'sh -c *', wc -l]")
	r.put("Documents/a", "private", 0o644)
	t.Setenv("SOME_SETTING", "private")
	assert.Equal(t, "$HOME; date\n", r.call("shell/exec", object{"args": []string{"echo", "$HOME;", "date"}})["stdout"])
	assert.Contains(t, r.call("shell/exec", object{"args": []string{"wc", "-l"}, "stdin": "a\nb\n"})["stdout"], "2")
	for _, args := range [][]string{{"date"}, {"wc", "-c"}, {"wc", "-l", "a"}, {"wc -l"}, {"./echo"}} {
		r.refused(-32001, "shell/exec", object{"args": args})
	}
	ran := r.call("shell/exec", object{"args": []string{"sh", "-c", `echo x >made && ls; echo "$SOME_SETTING"; cat "$0/a"; echo x >"$0/b"; exit 3`, r.at("Documents")}})
	assert.Subset(t, ran, object{"stdout": "made\n\n", "exit_code": 3.0})
	assert.NoFileExists(t, r.at("Documents/b"))
	assert.NotZero(t, r.call("shell/exec", object{"args": []string{"sh", "-c", "sleep 60"}, "timeout": 0.1})["exit_code"])
}

func TestGrantsHoldWithoutARestartAndABrokenToolIsSwitchedOff(t *testing.T) {
	r := start(t, "")
	for method, params := range map[string]object{
		"clipboard/read": nil, "clipboard/write": {"text": "x"}, "screenshot/capture": nil, "app/wait_for_window": {"title": "x"},
		"browser/tabs": nil, "browser/navigate": {"url": "x"}, "browser/text": {"tab": "x"}, "browser/screenshot": {"tab": "x"},
	} {
		assert.Contains(t, r.refused(-32001, method, params), "pi-harness desktop grant")
	}
	t.Setenv("PATH", t.TempDir())
	require.NoError(t, r.SetGrant(settings.Clipboard, true))
	for range breaker.Threshold {
		assert.Contains(t, r.refused(-32603, "clipboard/read", nil), "doctor")
	}
	r.refused(-32003, "clipboard/read", nil)
	r.refused(-32603, "clipboard/write", object{"text": "x"})
	require.NoError(t, r.SetGrant(settings.Clipboard, false))
	r.refused(-32001, "clipboard/write", object{"text": "x"})
}

func TestRulesAndContractsApply(t *testing.T) {
	r := prepare(t, "\ufefftools: [file/*]\r\ndeny:\r\n  - {when: 'path.contains(\"/Tax/\")', reason: taxes are private}\r\n")
	r.put("Documents/Tax/a", "x", 0o644)
	r.put(".pi-harness-desktop/contracts/write.contract.yaml",
		"tool: file/write\npreconditions: {files: [Desktop/ready]}\nguarantee: {expression: '!stdout.contains(\"\\\"written\\\":0\")'}", 0o644)
	require.NoError(t, os.Symlink("Tax/a", r.at("Documents/link")))
	r.start()
	assert.Equal(t, "taxes are private", r.refused(-32001, "file/read", object{"path": "~/Documents/link"}))
	r.refused(-32001, "notification/send", object{"title": "x"})
	assert.Len(t, r.call("daemon/tools", nil)["tools"], 4)
	assert.Contains(t, r.refused(-32001, "file/write", object{"path": "~/Desktop/a", "content": "x"}), "Desktop/ready is missing")
	r.put("Desktop/ready", "", 0o644)
	r.call("file/write", object{"path": "~/Desktop/a", "content": "x"})
	assert.Contains(t, r.refused(-32000, "file/write", object{"path": "~/Desktop/b", "content": ""}), "guarantee")
}

func TestBadSettingsAreNamed(t *testing.T) {
	for config, want := range map[string]string{
		"folder: [~/a]":                               `unknown key "folder"`,
		"folders: [Documents]":                        "must start with ~/",
		"folders: ['~']":                              "inside a folder that agents may use",
		"tools: [file_read]":                          "names no tool",
		"deny: [{when: 'path +'}]":                    "deny",
		"tcp: {listen: '127.0.0.1:0'}":                "needs tcp.cert_file",
		"fleet: {server: a, token_file: absent}":      "read the token",
		"fleet: {server: a, token_file: ~/Desktop/t}": "inside a folder that agents may use",
	} {
		prepare(t, "# nothing yet\n").put(".pi-harness-desktop/desktop.yaml", config, 0o600)
		s, err := settings.Load("")
		if err == nil {
			err = Check(s)
		}
		assert.ErrorContains(t, err, want, config)
	}
}

func TestAHigherPriorityGoesFirstAndCancellingFreesASlot(t *testing.T) {
	r := start(t, "slots: 1\ncommands: ['sleep *']")
	r.call("session/hello", object{"progress": true})
	blocker, err := r.client.DispatchCall(t.Context(), "shell/exec", object{"args": []string{"sleep", "99"}, "timeout": 100}, jsonrpc2.PickID(jsonrpc2.ID{Str: "b", IsString: true}))
	require.NoError(t, err)
	assert.Equal(t, `$/progress {"id":"b","message":"running"}`, <-r.progress)
	var queued []jsonrpc2.Waiter
	for i, agent := range []string{"low", "high"} {
		client := r.speak(r.dial())
		require.NoError(t, client.Call(t.Context(), "session/hello", object{"agent": agent, "priority": i}, nil))
		call, err := client.DispatchCall(t.Context(), "file/write", object{"path": "~/Desktop/order", "content": agent + " ", "mode": "append"})
		require.NoError(t, err)
		queued = append(queued, call)
	}
	require.Eventually(t, func() bool { return r.call("daemon/health", nil)["queued"] == 2.0 }, patience, 5*time.Millisecond)
	require.NoError(t, r.client.Notify(t.Context(), "$/cancelRequest", object{"id": "b"}))
	assert.ErrorContains(t, blocker.Wait(t.Context(), nil), "-32800")
	for _, call := range queued {
		require.NoError(t, call.Wait(t.Context(), nil))
	}
	assert.Equal(t, "high low ", r.get("Desktop/order"))
}

func TestTheAuditLogHasEveryCallAndNoContent(t *testing.T) {
	r := start(t, "")
	r.call("session/hello", object{"agent": "reporter"})
	r.call("file/write", object{"path": "~/Desktop/a", "content": "private"})
	r.call("file/read", object{"path": "~/Desktop/a"})
	r.refused(-32001, "file/read", object{"path": "~/a"})
	r.refused(-32601, "file_read", nil)
	entries := r.audit()
	require.Len(t, entries, 5)
	assert.Equal(t, []any{"started", "ended", "reporter", r.at("Desktop/a"), object{"path": "~/Desktop/a", "content_bytes": 7.0}},
		[]any{entries[0].Event, entries[1].Event, entries[1].Agent, entries[1].Path, entries[1].Params})
	assert.Equal(t, -32001, entries[3].Error.Code)
	assert.NotContains(t, r.get(".pi-harness-desktop/audit.jsonl"), `"private`)
}

func TestNothingActsOrIsReadWhileTheAuditLogCannotBeWritten(t *testing.T) {
	r := prepare(t, "")
	d, err := newDaemon(r.Settings, quiet)
	require.NoError(t, err)
	d.audit, err = openAuditLog(r.Path("audit.jsonl"))
	require.NoError(t, err)
	d.audit.close()
	for method, params := range map[string]string{"file/write": `{"path": "~/Desktop/a", "content": "x"}`, "file/list": `{"path": "~/Desktop"}`} {
		result, failure := d.call(t.Context(), caller{}, method, params, nil)
		require.NotNil(t, failure)
		assert.Contains(t, failure.Message, "audit log")
		assert.Empty(t, result.Output)
	}
	assert.NoFileExists(t, r.at("Desktop/a"))
}

func TestAFullAuditLogIsSetAside(t *testing.T) {
	r := prepare(t, "")
	r.put(".pi-harness-desktop/audit.jsonl", "", 0o600)
	require.NoError(t, os.Truncate(r.Path("audit.jsonl"), auditLogSize))
	r.start().call("file/stat", object{"path": "~/Desktop"})
	assert.Len(t, r.audit(), 1)
	assert.FileExists(t, r.Path("audit.jsonl.1"))
}

func TestAnyPictureFitsInAnAnswer(t *testing.T) {
	noise := image.NewGray(image.Rect(0, 0, 1600, 1000))
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise.Pix)
	var encoded bytes.Buffer
	require.NoError(t, png.Encode(&encoded, noise))
	require.Greater(t, encoded.Len(), maxPicture)
	small, err := shrink(encoded.Bytes())
	require.NoError(t, err)
	assert.LessOrEqual(t, len(small), maxPicture)
	size, _, err := image.DecodeConfig(bytes.NewReader(small))
	require.NoError(t, err)
	assert.InDelta(t, 1.6, float64(size.Width)/float64(size.Height), 0.01)
}

// BenchmarkSmallCall times whole round trips on the socket, with the checks and the audit log on.
func BenchmarkSmallCall(b *testing.B) {
	r := start(b, "")
	r.put("Documents/a", "hello", 0o644)
	conn := r.dial()
	in := bufio.NewReader(conn)
	var took []time.Duration
	for b.Loop() {
		began := time.Now()
		_, _ = io.WriteString(conn, `{"jsonrpc": "2.0", "id": 1, "method": "file/read", "params": {"path": "~/Documents/a"}}`+"\n")
		if line, err := in.ReadSlice('\n'); !bytes.Contains(line, []byte(`"content":"hello"`)) {
			b.Fatal(string(line), err)
		}
		took = append(took, time.Since(began))
	}
	slices.Sort(took)
	b.ReportMetric(took[len(took)/2].Seconds()*1000, "p50-ms")
	b.ReportMetric(took[len(took)*99/100].Seconds()*1000, "p99-ms")
}
