package checkout

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/files/snapshot"
)

func TestARefHasTheFilesOfAFreshCheckout(t *testing.T) {
	const files = `mkdir -p a/b; printf '$Id$\ntwo\n' | tee a/b/x.txt a/same.txt a/tool >file.txt; chmod +x a/tool; touch empty; ln -s a/b link
head -c 1100000 /dev/zero >large; `
	for name, setup := range map[string]string{
		"no rules":       files + `commit`,
		"line ends":      files + `echo '* text=auto' >.gitattributes; echo '*.txt eol=crlf' >a/b/.gitattributes; commit`,
		"core.eol":       files + `echo '*.txt text' >.gitattributes; commit; git config core.eol CRLF`,
		"autocrlf":       files + `printf 'a\r\nb\n' >mixed; echo 'same.txt -text' >.gitattributes; commit; git config core.autocrlf yes`,
		"personal rules": files + `commit; echo 'same.txt ident' >.git/info/attributes`,
		"encoding":       files + `commit; echo 'file.txt working-tree-encoding=UTF-16LE' >.git/info/attributes`,
		"no symlinks":    files + `commit; git config core.symlinks false`,
		"filter":         files + `commit; echo 'x.txt filter=up' >.git/info/attributes; git config filter.up.smudge 'tr a-z A-Z'`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, fresh := newRepository(t, setup), t.TempDir()
			sh(t, fresh, "git --git-dir="+dir+"/.git --work-tree=. checkout-index --all")
			store := &snapshot.MemoryStore{}
			want, err := snapshot.Capture(t.Context(), store, fresh, snapshot.Options{Foreign: true})
			require.NoError(t, err)
			repo, err := open(t.Context(), dir)
			require.NoError(t, err)
			got, _, err := captureCommit(t.Context(), repo, store, t.TempDir(), "HEAD")
			require.NoError(t, err)
			require.Equal(t, want, got)
		})
	}
}

func TestARefReadsOnlyTheFilesThatAreNew(t *testing.T) {
	t.Parallel()
	dir, store, cache := newRepository(t, threeLines), &snapshot.MemoryStore{}, t.TempDir()
	repo, err := open(t.Context(), dir)
	require.NoError(t, err)
	_, _, err = captureCommit(t.Context(), repo, store, cache, "HEAD^")
	require.NoError(t, err)
	sh(t, dir, `rm -f .git/objects/$(git rev-parse HEAD:file.txt | sed 's|..|&/|')`)

	id, _, err := captureCommit(t.Context(), repo, store, cache, "HEAD")
	require.NoError(t, err)
	files := t.TempDir()
	require.NoError(t, snapshot.Restore(t.Context(), store, files, "", id, snapshot.Options{}))
	require.Equal(t, "one\ntwo\nthree\nother", sh(t, files, "cat file.txt other.txt"))

	_, _, err = captureCommit(t.Context(), repo, &snapshot.MemoryStore{}, cache, "HEAD")
	require.ErrorContains(t, err, "lacks the content of file.txt", "the cache does not stand in for a store that lacks the file")
}

func TestARefConvertsLineEndingsOnceForEachSetting(t *testing.T) {
	t.Parallel()
	dir, store, cache := newRepository(t, `echo one | tee a >b; commit; git config core.autocrlf true`), &snapshot.MemoryStore{}, t.TempDir()
	repo, err := open(t.Context(), dir)
	require.NoError(t, err)
	for _, step := range []struct{ change, a, b string }{
		{"", "one\r\n", "one\r\n"},
		{"echo 'a -text' >.git/info/attributes", "one\n", "one\r\n"},
		{"echo '* text' >.git/info/attributes; git config core.eol crlf; git config core.autocrlf input", "one\n", "one\n"},
		{"git config core.autocrlf false", "one\r\n", "one\r\n"},
		{`rm -f .git/objects/$(git rev-parse HEAD:a | sed 's|..|&/|')`, "one\r\n", "one\r\n"},
	} {
		sh(t, dir, step.change)
		id, _, err := captureCommit(t.Context(), repo, store, cache, "HEAD")
		require.NoError(t, err, step.change)
		for name, want := range map[string]string{"a": step.a, "b": step.b} {
			got, err := snapshot.ReadFile(t.Context(), store, id, name, 100)
			require.NoError(t, err)
			require.Equal(t, want, string(got), "%s after %q", name, step.change)
		}
	}
}

func TestAFilterNeverRunsACommitsOwnProgram(t *testing.T) {
	t.Parallel()
	ran := filepath.Join(t.TempDir(), "ran")
	dir := newRepository(t, `ln -s /bin/sh decode; echo 'touch `+ran+`' >secret; echo 'secret filter=c' >.gitattributes; commit
git config filter.c.smudge ./decode`)
	repo, err := open(t.Context(), dir)
	require.NoError(t, err)
	_, _, err = captureCommit(t.Context(), repo, &snapshot.MemoryStore{}, t.TempDir(), "HEAD")
	require.ErrorContains(t, err, "./decode", "the file is not passed on undecoded either")
	require.NoFileExists(t, ran)
}
