package executor_test

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// madeUpToken has the form of a GitHub token.
func madeUpToken(seed string) string { return fmt.Sprintf("ghp_%x", sha256.Sum256([]byte(seed)))[:40] }

func TestToolsOnFilesAsPeopleHaveThem(t *testing.T) {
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

	run("an argument is honoured or refused", map[string]string{"notes": "a a\r\n", "x": "top", "it's/x": "inner"}, func(t *testing.T, s *session) {
		s.ok("write", args{"file_path": "notes", "content": "b\n", "append": true})
		require.Equal(t, "Made 2 edit(s) to notes.", s.ok("edit", args{"path": "notes", "old_string": "a", "new_string": "c", "replace_all": true}))
		require.Equal(t, "c c\r\nb\r\n", s.stored("notes"))
		require.Equal(t, "inner", s.ok("bash", args{"command": []string{"sh", "-c", "cat x"}, "workdir": "it's"}))
		s.fails("bash", args{"command": "true; rm x", "cwd": "missing"})
		require.Equal(t, `Not run: write has no argument "mode"; it takes [content path].`, s.fails("write", args{"path": "x", "content": "", "mode": "a"}))
		s.fails("edit", args{"path": "x", "edits": []args{{"oldText": "top", "newText": "", "regex": true}}})
		s.fails("edit", args{"path": "x", "oldText": "top"})
		require.Equal(t, "top", s.stored("x"))
	})

	run("new text takes the file's conventions", map[string]string{
		"crlf": "\ufeffa\r\nb\r\n", "mixed": "a\r\nb\nc\r\n", "utf16": "\xff\xfea\x00\r\x00\n\x00", "latin": "caf\xe9 = 1\n", "damaged": "é é \xff\n",
	}, func(t *testing.T, s *session) {
		for _, c := range [][3]string{
			{"crlf", "a\nB\n", "\ufeffa\r\nB\r\n"}, {"mixed", "a\nb\nc\nd\n", "a\r\nb\nc\r\nd\r\n"},
			{"utf16", "é\n", "\xff\xfe\xe9\x00\r\x00\n\x00"}, {"latin", `caf\xe9 = "\xff"` + "\n", "caf\xe9 = \"\\xff\"\n"},
		} {
			s.ok("write", args{"path": c[0], "content": c[1]})
			require.Equal(t, c[2], s.stored(c[0]))
		}
		s.ok("edit", args{"path": "utf16", "oldText": "é", "newText": "é\nb"})
		require.Equal(t, "utf16:2: b", s.ok("grep", args{"pattern": "^b$", "path": "utf16"}))
		require.Contains(t, s.fails("edit", args{"path": "latin", "oldText": " = ", "newText": " ≠ "}), "not in UTF-8")
		s.ok("edit", args{"path": "latin", "oldText": `caf\xe9 =`, "newText": `th\xe9 =`})
		require.True(t, strings.HasPrefix(s.stored("latin"), "th\xe9 ="))
		s.ok("edit", args{"path": "damaged", "oldText": "é é", "newText": "ü"})
	})

	run("what exists is found", map[string]string{
		".gitignore": "lib/\n", "src/lib/pay.ts": "charge", "app/[lang]/[...slug]/page.tsx": "price", "cafe\u0301/Shot 1\u202fPM.txt": "re\u0301sume\u0301",
		"bundle.js": strings.Repeat("x", 1<<20-3) + "needle" + strings.Repeat("y", 1000),
	}, func(t *testing.T, s *session) {
		s.ok("bash", args{"command": "echo charge > src/lib/built.js"})
		require.Equal(t, "src/lib/pay.ts:1: charge", s.ok("grep", args{"pattern": "charge"}))
		for _, glob := range []string{"app/[lang]/**/*.tsx", "[lang]/[...slug]/page.[jt]sx"} {
			require.Equal(t, "app/[lang]/[...slug]/page.tsx", s.ok("find", args{"pattern": glob}))
		}
		require.Contains(t, s.ok("grep", args{"pattern": "needle"}), "xneedley")
		require.Contains(t, s.ok("grep", args{"pattern": "résumé", "glob": "café/*"}), "PM.txt:1:")
		require.Equal(t, []string{"cafe\u0301/Shot 1\u202fPM.txt"}, s.call("write", args{"path": "café/Shot 1 PM.txt", "content": "x"}).FilesChanged)
	})

	run("a miss says why", map[string]string{".gitignore": "out/\n", "src/Button.tsx": "func Draw(x) {\n\treturn render(x)\n}\n"}, func(t *testing.T, s *session) {
		s.ok("bash", args{"command": "mkdir out; echo generated > out/a"})
		for _, path := range []string{"src/button.tsx", "Button.tsx", "src/Button.ts", "src/Buton.tsx", "@src/Button.tsx", "src/Button.tsx:12"} {
			require.Contains(t, s.fails("read", args{"path": path}), "Did you mean src/Button.tsx?")
		}
		for pattern, want := range map[string]string{
			"generated": "given as path: out/.", "Draw(x)": "With literal=true it matches", "draw": "With ignoreCase it matches, first at src/Button.tsx:1:",
			`Draw\|Paint`: "With | in place",
		} {
			require.Contains(t, s.ok("grep", args{"pattern": pattern}), want)
		}
		require.Contains(t, s.ok("grep", args{"pattern": "Draw", "glob": "*.go"}), "No file matches the glob.")
		require.Contains(t, s.ok("find", args{"pattern": "button"}), "With a like name: src/Button.tsx.")
		require.Contains(t, s.fails("edit", args{"path": "src/Button.tsx", "oldText": "func Draw(x) {\n    return render(x)", "newText": ""}),
			`differs at line 2, which is "\treturn render(x)"`)
		require.Contains(t, s.fails("edit", args{"path": "src/Button.tsx", "oldText": "return nil", "newText": "return render(x)"}), "made already")
	})

	long := strings.Repeat("keep()\n", 200)
	run("faults that other agents' tools have had", map[string]string{
		"real": "a\rb\nprice\n", "link": "-> real", "broken": "-> gone", "empty": "", "program": strings.Repeat("\x7fELF\x00\x01", 1000),
		"y/07/nul.js": long + "split('\x00')\n", "y/long.ts": long,
	}, func(t *testing.T, s *session) {
		s.ok("edit", args{"path": "link", "oldText": "price", "newText": "$& $1 $$"})
		require.Equal(t, "a\rb\n$& $1 $$\n", s.stored("real"))
		s.fails("edit", args{"path": "real", "oldText": "", "newText": "x", "replace_all": true})
		require.Contains(t, s.ok("ls", args{}), "broken")
		require.Contains(t, s.fails("read", args{"path": "broken"}), "symlink to gone")
		require.Equal(t, "[The file is empty.]", s.ok("read", args{"path": "empty"}))
		require.Contains(t, s.fails("read", args{"path": "program"}), "binary file of 6000 bytes")
		for _, glob := range []string{"y/07/*.js", "y/**.js", "*.ts, *.js", "**/*.js"} {
			require.Contains(t, s.ok("grep", args{"pattern": "split", "glob": glob}), "nul.js:201:", glob)
		}
		require.Contains(t, s.fails("grep", args{"pattern": "split", "path": "y/**/*.js"}), "not a glob")
		require.Contains(t, s.fails("write", args{"path": "y/long.ts", "content": "log()\n// ... rest of the code\n"}), "write that text out")
		require.Contains(t, s.ok("write", args{"path": "y/long.ts", "content": ""}), "had 200 lines, and now has 0")
	})

	token := madeUpToken("a")
	run("a credential is masked, and its mask is never written", map[string]string{"conf": "a = 1\nauth: " + token + "\n"}, func(t *testing.T, s *session) {
		shown := s.ok("read", args{"path": "conf"})
		mask := regexp.MustCompile(`\[secret:\w+\]`).FindString(shown)
		require.Equal(t, "a = 1\nauth: "+mask+"\n", shown)
		require.Equal(t, shown, s.ok("bash", args{"command": "cat conf"}))
		require.Equal(t, "conf:2: auth: "+mask, s.ok("grep", args{"pattern": "auth"}))
		s.ok("write", args{"path": "conf", "content": strings.Replace(shown, "1", "2", 1)})
		s.ok("edit", args{"path": "conf", "oldText": "auth: " + mask, "newText": "login: " + mask})
		require.Contains(t, s.fails("write", args{"path": "copy", "content": shown}), "is a mask")
		require.Contains(t, s.fails("bash", args{"command": "cat > conf <<E\n" + shown + "E"}), "is a mask")
		require.Equal(t, "a = 2\nlogin: "+token+"\n", s.stored("conf"))
		s.ok("write", args{"path": "a.js", "content": "const [secret] = useState()"})
	})

	run("replace_all can be given for one edit", map[string]string{"f": "a a b b c"}, func(t *testing.T, s *session) {
		everyA := args{"old_string": "a", "new_string": "x", "replace_all": true}
		require.Contains(t, s.fails("edit", args{"path": "f", "edits": []args{everyA, {"oldText": "b", "newText": "y"}}}), "more than once")
		require.Contains(t, s.fails("edit", args{"path": "f", "edits": []args{{"oldText": "c", "newText": "z", "line": 1}}}), "newText oldText")
		s.ok("edit", args{"path": "f", "edits": []args{everyA, {"oldText": "c", "newText": "z"}}})
		require.Equal(t, "x x b b z", s.stored("f"))
	})

	run("a command that met a full disk is undone and run again", map[string]string{"log": ""}, func(t *testing.T, s *session) {
		const script = `echo line >> log; if mkdir $TMPDIR/once 2>/dev/null; then echo x > /dev/full; fi; echo done`
		require.Regexp(t, `^done\n+\[This is the command's second run`, s.ok("bash", args{"command": script}))
		require.Equal(t, "line\n", s.stored("log"))
		require.Contains(t, s.fails("bash", args{"command": "echo x > /dev/full"}), "No space left")
	})
}

// It is not parallel, since the limit binds the whole process.
func TestAWriteThatFailsHalfwayChangesNothing(t *testing.T) {
	r := newRig(t)
	s := r.session(r.executor(), map[string]string{"manual": "text"})
	s.ok("write", args{"path": "other", "content": "x"})
	var usual syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual))
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 2 << 20, Max: usual.Max}))
	defer func() { require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual)) }()

	before := s.snapshot
	for _, path := range []string{"manual", "new/folder/file"} {
		require.Contains(t, s.fails("write", args{"path": path, "content": strings.Repeat("x", 3<<20)}), "file too large")
	}
	require.Equal(t, before, s.snapshot)
	require.Equal(t, "text", s.ok("read", args{"path": "manual"}))
	require.Equal(t, "manual\nother", s.ok("ls", args{}))
}
