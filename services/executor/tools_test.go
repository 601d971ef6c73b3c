package executor_test

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTools(t *testing.T) {
	t.Parallel()
	shared := newRig(t)
	e := shared.executor()
	run := func(name string, files map[string]string, test func(*testing.T, *session)) {
		t.Run(name, func(t *testing.T) {
			r := *shared
			r.t = t
			test(t, r.session(e, files))
		})
	}

	var numbers strings.Builder
	for i := range 2500 {
		fmt.Fprintln(&numbers, i+1)
	}
	run("read pages through a file", map[string]string{
		"n": numbers.String(), "long": strings.Repeat("x", 200_000) + "\nend", "wide": strings.Repeat(strings.Repeat("x", 1023)+"\n", 100),
		"空 文件": "", "gbk": "\xd6\xd0\x00\r\n", "utf16": "\xff\xfea\x00",
	}, func(t *testing.T, s *session) {
		require.True(t, strings.HasSuffix(s.ok("read", args{"path": "n"}), "\n2000\n\n[Lines 1-2000 of 2500. Use offset=2001 to continue.]"))
		require.Equal(t, "2499\n2500\n", s.ok("read", args{"path": "n", "offset": "2499"}))
		require.Contains(t, s.fails("read", args{"path": "n", "offset": 2501}), "it has 2500 lines")
		require.Contains(t, s.ok("read", args{"path": "wide"}), "[Lines 1-50 of 100.")
		require.Contains(t, s.ok("read", args{"path": "long"}), "[Line 1 is over 50 KB")
		require.Equal(t, "end", s.ok("read", args{"path": "long", "offset": 2}))
		require.Equal(t, `\xd6\xd0\x00`+"\r\n", s.ok("read", args{"path": "gbk"}))
		require.Equal(t, "\ufeffa", s.ok("read", args{"path": "utf16"}))
		require.Equal(t, map[string]string{"空 文件": "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"},
			s.call("read", args{"path": "空 文件"}).FilesRead)
		require.Equal(t, "Cannot read nope: no such file or directory.", s.fails("read", args{"path": "nope"}))
		require.Contains(t, s.fails("read", args{"path": "."}), "it is a folder")
		require.Contains(t, s.fails("read", args{}), "missing property 'path'")
	})

	var picture bytes.Buffer
	require.NoError(t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 4000, 10))))
	run("read returns only images that a provider accepts", map[string]string{
		"wide.png": picture.String(), "torn.png": picture.String()[:60],
	}, func(t *testing.T, s *session) {
		header, err := png.DecodeConfig(bytes.NewReader(s.call("read", args{"path": "wide.png"}).Images[0].Data))
		require.NoError(t, err)
		require.Equal(t, [2]int{2000, 5}, [2]int{header.Width, header.Height})
		require.Contains(t, s.fails("read", args{"path": "torn.png"}), "does not decode")
	})

	run("edit and write keep bytes and modes", map[string]string{"run.sh": "#!/bin/sh\n# \xd6\xd0\necho one"}, func(t *testing.T, s *session) {
		result := s.call("edit", args{"path": "run.sh", "oldText": "one", "newText": "two"})
		require.Equal(t, []string{"run.sh"}, result.FilesChanged)
		require.Equal(t, "Made 1 edit(s) to run.sh.", result.Output)
		require.Equal(t, "#!/bin/sh\n# \xd6\xd0\necho two", s.stored("run.sh"))
		require.Equal(t, "two\n", s.ok("bash", args{"command": "./run.sh"}))
		s.ok("write", args{"path": "a b/中.txt", "content": "\ufeffx\r\n"})
		require.Equal(t, "\ufeffx\r\n", s.stored("a b/中.txt"))
		require.Nil(t, s.call("edit", args{"path": "run.sh", "edits": []args{{"oldText": "two", "newText": "3"}, {"oldText": "zz", "newText": ""}}}).Snapshot)
	})

	run("broken syntax is reported at once", nil, func(t *testing.T, s *session) {
		for name, text := range map[string]string{"a.go": "package a\nfunc {", "a.json": "{\n,}", "a.yaml": "a: [1", "a.sh": "if true"} {
			require.Contains(t, s.ok("write", args{"path": name, "content": text}), name+" now has a syntax error")
		}
		require.Contains(t, s.ok("bash", args{"command": "echo '[' > b.json"}), "b.json now has a syntax error")
		for name, text := range map[string]string{"a.go": "package a", "tsconfig.json": "{// c\n}", "a.yaml": "a: 1\n---\nb: !Ref c", "t.yaml": "{{- if .X }}"} {
			require.NotContains(t, s.ok("write", args{"path": name, "content": text}), "syntax")
		}
	})

	outside := filepath.Join(t.TempDir(), "outside.txt")
	require.NoError(t, os.WriteFile(outside, []byte("private"), 0o600))
	run("file tools stay in the workspace", map[string]string{
		"link": "-> " + outside, "dir": "-> " + filepath.Dir(outside), "in": "inside", "alias": "-> in",
	}, func(t *testing.T, s *session) {
		for _, path := range []string{outside, "../../../../../../../.." + outside, "link", "dir/outside.txt"} {
			require.NotContains(t, s.fails("read", args{"path": path}), "private")
			s.fails("grep", args{"path": path, "pattern": "private"})
			s.fails("write", args{"path": path, "content": "x"})
			s.fails("edit", args{"path": path, "oldText": "private", "newText": "x"})
		}
		s.fails("ls", args{"path": "dir"})
		s.fails("find", args{"path": "dir", "pattern": "*"})
		require.Equal(t, "No matches found.\n\n[Symlinks, followed only when given as path: alias.]", s.ok("grep", args{"pattern": "private"}))
		kept, err := os.ReadFile(outside)
		require.NoError(t, err)
		require.Equal(t, "private", string(kept))

		root := strings.TrimSpace(s.ok("bash", args{"command": "pwd; mkfifo pipe"}))
		require.Equal(t, "inside", s.ok("read", args{"path": root + "/alias"}))
		s.fails("read", args{"path": "pipe"})
	})

	run("grep, find and ls", map[string]string{
		".gitignore": "build/\n*.log\n", "src/.gitignore": "!keep.log\n", "src/keep.log": "needle",
		"src/a.go": "1\nNeedle\r\n3\nneedle\n5\n6\n", "B.bin": "\x00needle", ".hidden": strings.Repeat("é", 600) + "needle",
	}, func(t *testing.T, s *session) {
		s.ok("bash", args{"command": "mkdir build src/drop; printf needle | tee build/out src/drop/x.log"})
		require.Equal(t, ".hidden:1: [cut] ..."+strings.Repeat("é", 100)+"needle\nsrc/a.go:4: needle\nsrc/keep.log:1: needle", s.ok("grep", args{"pattern": "ne+dle"}))
		require.Equal(t, "src/a.go-1- 1\nsrc/a.go:2: Needle\nsrc/a.go-3- 3\nsrc/a.go:4: needle\nsrc/a.go-5- 5",
			s.ok("grep", args{"pattern": "NEEDLE$", "ignoreCase": true, "glob": "*.{go,c}", "context": 1, "path": "src"}))
		require.Equal(t, "build/out:1: needle", s.ok("grep", args{"pattern": "needle", "path": "build"}))
		require.Contains(t, s.ok("grep", args{"pattern": "needle", "limit": 1}), "[Stopped at 1 matches.")
		require.Contains(t, s.fails("grep", args{"pattern": "a("}), "Set literal")
		require.Equal(t, "src/keep.log", s.ok("find", args{"pattern": "*.log", "path": "src"}))
		require.Equal(t, "src/a.go", s.ok("find", args{"pattern": "src/**/*.go"}))
		require.Equal(t, ".gitignore\n.hidden\nB.bin\nbuild/\nsrc/", s.ok("ls", args{}))
	})

	run("bash reports how a command ended", nil, func(t *testing.T, s *session) {
		require.Equal(t, "a\nb\n\n[The command exited with code 3.]", s.fails("bash", args{"command": "echo a; echo b >&2; exit 3"}))
		require.Contains(t, s.fails("bash", args{"command": "trap 'exit 0' TERM; sleep 600", "timeout": 0.2}), "exited with code")
		require.Equal(t, "started\n", s.ok("bash", args{"command": "sleep 600 & echo started"}))
		require.Equal(t, `\xff\x00`, s.ok("bash", args{"command": `printf '\377\0'`}))
		long := s.ok("bash", args{"command": "seq 100000"})
		require.True(t, strings.HasPrefix(long, "1\n2\n") && strings.HasSuffix(long, "\n100000\n"))
		require.Contains(t, long, "\n400\n[Lines 401-98402 are left out. Read or grep ")
		saved := regexp.MustCompile(`grep (\S+) for them.]\n98403\n`).FindStringSubmatch(long)[1]
		require.True(t, strings.HasPrefix(s.ok("read", args{"path": saved, "offset": 401}), "401\n"))
		require.Equal(t, saved+":50000: 50000", s.ok("grep", args{"path": saved, "pattern": "^50000$"}))
		require.Equal(t, long, s.ok("bash", args{"command": "seq 100000"}))
		s.ok("bash", args{"command": "ln -s " + outside + " $TMPDIR/link"})
		require.NotContains(t, s.fails("read", args{"path": "$TMPDIR/link"}), "private")
		require.True(t, s.call("bash", args{"command": "true", "network": []string{"example.test"}}).Denied)
	})
}
