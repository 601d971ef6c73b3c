package snapshot

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/files/git"
)

func TestDeliverableIsWhatGitWouldCommit(t *testing.T) {
	store := &MemoryStore{}
	start := files{
		".git/HEAD": "base", ".git/info/exclude": "notes.txt\n", ".gitignore": "*.log\nbuild/\n",
		"tracked.log": "1", "build/tracked": "1", "gone/file": "1", "same": "1",
	}
	base := edited(t, store, "", start)
	editor := NewEditor(store, edited(t, store, base, files{
		".git/HEAD": "agent", ".git/info/exclude": "new.go\n", "tracked.log": "2", "build/tracked": "2", "gone/file": gone, "gone/": "",
		"new.go": "1", "new.log": "1", "notes.txt": "1", "build/new": "1", "empty/inner/": "",
		"sub/.gitignore": "!keep.log\n/local\n", "sub/keep.log": "1", "sub/local/x": "1",
		"pkg/__pycache__/a.pyc": "1", "clone/.git/HEAD": "1", "clone/file": "1", ".GIT/config": "1", "node_modules/x": "1",
	}))
	editor.SetFile("same", 0o600, []byte("1"))
	editor.SetFile("run", 0o700, []byte("1"))
	id, err := editor.Commit(t.Context())
	require.NoError(t, err)

	delivery, err := Deliverable(t.Context(), store, base, id)
	require.NoError(t, err)
	want := edited(t, store, base, files{
		"tracked.log": "2", "build/tracked": "2", "gone/file": gone, "new.go": "1", "run*": "1",
		"sub/.gitignore": "!keep.log\n/local\n", "sub/keep.log": "1", "clone/file": "1",
	})
	require.Equal(t, contents(t, store, want), contents(t, store, delivery.Snapshot))
	require.Equal(t, want, delivery.Snapshot)
	require.Equal(t, []string{"build/new", "new.log", "node_modules/", "notes.txt", "sub/local/"}, delivery.LeftBehind)

	again, err := Deliverable(t.Context(), store, base, delivery.Snapshot)
	require.NoError(t, err)
	require.Equal(t, Delivery{Snapshot: want}, again)
}

func numbered(name string, edits map[int]string) string {
	var text strings.Builder
	for i := range 20 {
		if line, ok := edits[i]; ok {
			text.WriteString(line + "\n")
		} else {
			fmt.Fprintf(&text, "line %d of %s\n", i, name)
		}
	}
	return text.String()
}

func TestGitAppliesThePatchAndAgreesOnTheTree(t *testing.T) {
	store := &MemoryStore{}
	base := edited(t, store, "", files{
		"crlf": "a\r\nb\r\n", "gbk": "\xd6\xd0\xce\xc4", "image": "\x00\x01", "old": numbered("old", nil), "mode": "x\n",
		"a.b": "1", "a/b": "1", "a0": "1", "was-file": "1", "was-folder/x": "1", "link@": "a",
	})
	result := edited(t, store, base, files{
		"crlf": "a\r\nc\r\n", "gbk": "\xd6\xd0", "image": "\x00\x02", "old": gone, "新 \"name\"\n": numbered("old", nil), "mode*": "x\n",
		"was-file": gone, "was-file/x": "2", "was-folder/x": gone, "was-folder": "3", "link@": "a0", "empty": "",
		"large": strings.Repeat("\x00", chunkSize+1),
	})
	repo, remove, err := git.Private()
	require.NoError(t, err)
	defer remove()
	for _, step := range [][2]string{{"", base}, {base, result}} {
		var patch bytes.Buffer
		require.NoError(t, Patch(t.Context(), store, step[0], step[1], &patch))
		require.NoError(t, repo.Pipe(t.Context(), &patch, nil, "apply", "--index"))
		require.Equal(t, step[1], captured(t, store, repo.Dir, Options{Exclude: []string{".git"}, Foreign: true}))

		want, err := repo.Run(t.Context(), "write-tree")
		require.NoError(t, err)
		got, err := GitTree(t.Context(), store, edited(t, store, step[1], files{".git/HEAD": "x", "hollow/inner/": ""}))
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
}

func TestLineCountsAreMinimal(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	lines := func() (lines []string) {
		for range random.IntN(12) {
			lines = append(lines, fmt.Sprintln(random.IntN(5)))
		}
		return lines
	}
	for range 500 {
		a, b := lines(), lines()
		var common [13][13]int
		for i := range a {
			for j := range b {
				common[i+1][j+1] = max(common[i][j+1], common[i+1][j])
				if a[i] == b[j] {
					common[i+1][j+1] = common[i][j] + 1
				}
			}
		}
		added, removed := countLines([]byte(strings.Join(a, "")), []byte(strings.Join(b, "")))
		kept := common[len(a)][len(b)]
		require.Equal(t, [2]int{len(b) - kept, len(a) - kept}, [2]int{int(added), int(removed)}, "%q to %q", a, b)
	}
}

func TestChangesAreFitToShow(t *testing.T) {
	store := &MemoryStore{}
	base := edited(t, store, "", files{"latest.go": "a\nb\n", "logo": "\x00"})
	differences, err := DiffContent(t.Context(), store, base, edited(t, store, base, files{
		"latest.go": "a\nc\nd", "logo": gone, "tests/\xd6\xd0": "x\n", ".git/HEAD": "x",
	}))
	require.NoError(t, err)
	changes, err := Describe(t.Context(), store, differences)
	require.NoError(t, err)
	var got []string
	for _, c := range changes {
		got = append(got, fmt.Sprint(c.Path, " ", c.Kind, c.LinesAdded, c.LinesRemoved, c.Binary, c.Test))
	}
	require.Equal(t, []string{
		"latest.go CHANGE_KIND_MODIFIED 2 1 false false",
		"logo CHANGE_KIND_DELETED 0 0 true false",
		`"tests/\xd6\xd0" CHANGE_KIND_ADDED 1 0 false true`,
	}, got)
	require.Equal(t, "tests/\xd6\xd0", UnquotePath(changes[2].Path))
}

func TestMerge(t *testing.T) {
	text := func(edits map[int]string) string { return numbered("text", edits) }
	start := files{"d/text": text(nil), "d/other": "other\n", "image": "\x00base", ".gitattributes": "* merge=union\n"}
	top, bottom, both := text(map[int]string{1: "top"}), text(map[int]string{18: "bottom"}), text(map[int]string{1: "top", 18: "bottom"})
	for name, test := range map[string]struct {
		ours, theirs, want files
		conflicts          []string
	}{
		"apart":           {ours: files{"d/text": top}, theirs: files{"image": "\x00new", "d/other": gone}, want: files{"d/text": top, "image": "\x00new", "d/other": gone}},
		"one file":        {ours: files{"d/text": top}, theirs: files{"d/text*": bottom, "image": "\x00new"}, want: files{"d/text": gone, "d/text*": both, "image": "\x00new"}},
		"the same change": {ours: files{"image": "\x00new"}, theirs: files{"image": "\x00new"}, want: files{"image": "\x00new"}},
		"we rename": {
			ours: files{"d/text": gone, "e/text": top}, theirs: files{"d/text": bottom, "d/new": "new\n"},
			want: files{"d/text": gone, "e/text": both, "d/new": "new\n"},
		},
		"they rename a binary": {ours: files{"image": "\x00new"}, theirs: files{"image": gone, "logo": "\x00base"}, want: files{"image": gone, "logo": "\x00new"}},
		"one line": {
			ours: files{"d/other": "a\n"}, theirs: files{"d/other": "b\n"},
			want: files{"d/other": "<<<<<<< ours\na\n=======\nb\n>>>>>>> theirs\n"}, conflicts: []string{"d/other"},
		},
		"binary":           {ours: files{"image": "\x00a"}, theirs: files{"image": "\x00b"}, want: files{"image": "\x00a"}, conflicts: []string{"image"}},
		"edit and removal": {ours: files{"d/text": gone}, theirs: files{"d/text": top}, want: files{"d/text": top}, conflicts: []string{"d/text"}},
		"file and folder":  {ours: files{"x": "1\n"}, theirs: files{"x/y": "2\n"}, want: files{"x~ours": "1\n", "x/y": "2\n"}, conflicts: []string{"x~ours"}},
	} {
		t.Run(name, func(t *testing.T) {
			store := &MemoryStore{}
			base := edited(t, store, "", start)
			id, conflicts, err := Merge(t.Context(), store, base, edited(t, store, base, test.ours), edited(t, store, base, test.theirs))
			require.NoError(t, err)
			want := maps.Clone(start)
			maps.Copy(want, test.want)
			maps.DeleteFunc(want, func(_, content string) bool { return content == gone })
			require.Equal(t, want, contents(t, store, id))
			require.Equal(t, test.conflicts, conflicts)
		})
	}
}
