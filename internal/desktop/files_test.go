//go:build unix

package desktop

import (
	"encoding/base64"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFilesKeepEveryByte(t *testing.T) {
	r := start(t, "")
	text, binary := "\ufeff週,amount\r\n1,<2>\r\n", base64.StdEncoding.EncodeToString([]byte("\x89PNG\x00\xff"))
	r.call("file/write", object{"path": "~/Documents/new/週 報.csv", "content": text})
	r.call("file/write", object{"path": r.at("Desktop/a.png"), "content": binary, "encoding": "base64"})
	assert.Equal(t, []string{text, "\x89PNG\x00\xff"}, []string{r.get("Documents/new/週 報.csv"), r.get("Desktop/a.png")})
	assert.Subset(t, r.call("file/read", object{"path": "~/Documents/new/週 報.csv"}), object{"content": text, "encoding": "utf-8"})
	assert.Subset(t, r.call("file/read", object{"path": "~/Desktop/a.png"}), object{"content": binary, "encoding": "base64"})

	changed := time.Date(2026, 3, 4, 5, 6, 7, 0, time.UTC)
	require.NoError(t, os.Chtimes(r.at("Desktop/a.png"), changed, changed))
	entry := object{"name": "a.png", "type": "file", "size": 6.0, "modified": "2026-03-04T05:06:07Z"}
	assert.Subset(t, r.call("file/stat", object{"path": "~/Desktop/a.png"}), entry)
	assert.Equal(t, []any{entry}, r.call("file/list", object{"path": "~/Desktop/"})["entries"])
}

func TestAWriteLosesNothingUnlessItSaysSo(t *testing.T) {
	r := start(t, "")
	r.put("Desktop/a", "mine", 0o600)
	assert.Contains(t, r.refused(-32000, "file/write", object{"path": "~/Desktop/a", "content": "x"}), "exists")
	r.refused(-32602, "file/write", object{"path": "~/Desktop/a", "content": "?", "encoding": "base64", "mode": "overwrite"})
	r.call("file/write", object{"path": "~/Desktop/a", "content": "!", "mode": "append"})
	assert.Equal(t, "mine!", r.get("Desktop/a"))
	r.call("file/write", object{"path": "~/Desktop/a", "content": "new", "mode": "overwrite"})
	assert.Equal(t, "new", r.get("Desktop/a"))
	info, err := os.Stat(r.at("Desktop/a"))
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())
	assert.Len(t, r.call("file/list", object{"path": "~/Desktop"})["entries"], 1)
}

func TestLargeFilesAndFoldersGoInParts(t *testing.T) {
	r := start(t, "")
	r.put("Downloads/big", strings.Repeat("x", 10<<20)+"end", 0o644)
	assert.Contains(t, r.refused(-32002, "file/read", object{"path": "~/Downloads/big"}), "offset and length")
	assert.Equal(t, "xend", r.call("file/read", object{"path": "~/Downloads/big", "offset": 10<<20 - 1})["content"])
	assert.Equal(t, "xe", r.call("file/read", object{"path": "~/Downloads/big", "offset": 10<<20 - 1, "length": 2})["content"])
	assert.Equal(t, "", r.call("file/read", object{"path": "~/Downloads/big", "offset": 1 << 40})["content"])
	for i := range 1000 {
		r.put(fmt.Sprint("Downloads/", i), "", 0o644)
	}
	first := r.call("file/list", object{"path": "~/Downloads"})
	rest := r.call("file/list", object{"path": "~/Downloads", "offset": first["next_offset"]})
	assert.Len(t, first["entries"], 1000)
	assert.Len(t, rest["entries"], 1)
	assert.NotContains(t, rest, "next_offset")

	r.put("Downloads/later", "", 0o644)
	require.NoError(t, os.Chtimes(r.at("Downloads"), time.Time{}, time.Now().Add(time.Hour))) // Some disks count whole seconds.
	assert.Len(t, r.call("file/list", object{"path": "~/Downloads", "offset": 1000})["entries"], 2)
	assert.Empty(t, r.call("file/list", object{"path": "~/Documents", "offset": 1000})["entries"])
}

func TestNoPathLeadsOutOfTheFolders(t *testing.T) {
	r := start(t, "")
	r.put("private/notes", "mine", 0o600)
	r.put("Documents2/notes", "mine", 0o600)
	r.put("Downloads/report", "shared", 0o600)
	for link, target := range map[string]string{"file": "private/notes", "folder": "private", "nowhere": "private/new", "loop": "Desktop/loop", "inside": "Downloads/report"} {
		require.NoError(t, os.Symlink(r.at(target), r.at("Desktop/"+link)))
	}
	for _, path := range []string{
		"~", "~/private/notes", "~/private/absent", "~/Documents2/notes", "~/Desktop/../private/notes", "~/.pi-harness-desktop/desktop.yaml",
		"~/Desktop/file", "~/Desktop/folder/notes", "~/Desktop/folder/new/deep", "~/Desktop/nowhere", "~/Desktop/loop", "~/Desktop/folder/../a",
	} {
		for _, method := range []string{"file/read", "file/stat", "file/list", "app/open"} {
			r.refused(-32001, method, object{"path": path})
		}
		r.refused(-32001, "file/write", object{"path": path, "content": "x", "mode": "overwrite"})
	}
	for _, path := range []string{"", "report", "Desktop/report", "~other/Desktop/a", "~/Desktop/a\x00"} {
		r.refused(-32602, "file/write", object{"path": path, "content": "x"})
	}
	left, err := os.ReadDir(r.at("private"))
	require.NoError(t, err)
	assert.Len(t, left, 1)
	assert.Equal(t, "mine", r.get("private/notes"))
	assert.Equal(t, "shared", r.call("file/read", object{"path": "~/Desktop/inside"})["content"])
}

func TestAMissingOrOddFileIsAnErrorAndOpensNoBreaker(t *testing.T) {
	r := start(t, "")
	require.NoError(t, syscall.Mkfifo(r.at("Desktop/pipe"), 0o600))
	require.NoError(t, os.Remove(r.at("Downloads")))
	for range 2 {
		for _, path := range []string{"~/Desktop/pipe", "~/Desktop", "~/Desktop/pipe/a", "~/Downloads/a"} {
			r.refused(-32000, "file/read", object{"path": path})
			r.refused(-32000, "file/write", object{"path": path, "content": "x", "mode": "append"})
		}
		r.refused(-32000, "file/list", object{"path": "~/Desktop/pipe"})
	}
}

func TestAnAgentCannotWriteSomethingAndHaveItRun(t *testing.T) {
	r := prepare(t, "apps: {mine: [~/Downloads/tool], viewer: ['true']}\ncommands: [tool]")
	r.put("Downloads/tool", "#!/bin/sh\n", 0o755)
	r.put("Downloads/marked.txt", "text", 0o755)
	t.Setenv("PATH", os.Getenv("PATH")+":"+r.at("Downloads"))
	r.start()
	for _, path := range []string{"~/Downloads/tool", "~/Documents/app/.git/config", "~/Desktop/a.desktop", "~/Desktop/a.EXE."} {
		r.refused(-32001, "file/write", object{"path": path, "content": "x", "mode": "overwrite"})
	}
	for name, content := range map[string]string{
		"a.sh": "date", "a.html": "hello", "b.txt": "#!/bin/sh\ndate", "c.pdf": "\x7fELF\x02\x01\x01\x00", "d.png": "<html><p>hello", "e.txt": "\n[Desktop Entry]\n",
		"f.txt": "#!/bin/sh\n#\x01\ndate", "g.txt": "#\x01\n[Desktop Entry]\n", "h.txt": "<!DOCTYPE html><p>hello", "i.txt": "<svg>\x01",
	} {
		r.call("file/write", object{"path": "~/Desktop/" + name, "content": content})
		r.refused(-32001, "app/open", object{"path": "~/Desktop/" + name, "app": "viewer"})
	}
	r.refused(-32001, "app/open", object{"path": "~/Downloads/marked.txt", "app": "viewer"})
	r.refused(-32001, "app/open", object{"app": "mine"})
	r.refused(-32001, "app/open", object{"app": "true"})
	r.refused(-32001, "shell/exec", object{"args": []string{"tool"}})
	r.put("Desktop/countries.csv", "MZ,Mozambique\n", 0o644)
	r.call("app/open", object{"path": "~/Desktop/countries.csv", "app": "viewer"})
}
