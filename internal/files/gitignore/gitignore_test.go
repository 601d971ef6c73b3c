package gitignore

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/files/git"
)

func TestRandomRulesAgreeWithGit(t *testing.T) {
	repo, remove, err := git.Private()
	require.NoError(t, err)
	defer remove()
	var paths []string
	for _, folder := range []string{"", "a/", "a/a/", "a/b/", "b/", "b/a/b/"} {
		require.NoError(t, os.MkdirAll(filepath.Join(repo.Dir, folder), 0o755))
		for _, name := range []string{"ab", "a.c", "c", "1", "a ", "#", "!", "]", "中"} {
			require.NoError(t, os.WriteFile(filepath.Join(repo.Dir, folder, name), nil, 0o644))
			paths = append(paths, folder+name)
		}
	}
	globs := []string{
		"a", "a", "b", "c", "*", "**", "**", "?", "???", "a*", "*.c", "*b*", "[a-c]", "[!a]", "[]]", "[[:digit:]]", "[a",
		`a\ `, "c  ", `\#`, "#", `\!`, "中", `c\`,
	}
	random := rand.New(rand.NewPCG(1, 1))
	pick := func(options ...string) string { return options[random.IntN(len(options))] }
	for range 150 {
		texts := map[string]string{"": pick("", "\ufeff"), "a": ""}
		for _, folder := range []string{"", "", "", "a", "a"} {
			texts[folder] += pick("", "", "!") + pick("", "", "/") + pick(globs...) +
				pick("", "", "/"+pick(globs...), "/"+pick(globs...)+"/"+pick(globs...)) + pick("", "", "/") + pick("\n", "\r\n")
		}
		for folder, text := range texts {
			require.NoError(t, os.WriteFile(filepath.Join(repo.Dir, folder, ".gitignore"), []byte(text), 0o644))
		}
		want, err := repo.Records(t.Context(), "ls-files", "-z", "--others", "--exclude-standard", "--exclude=.gitignore")
		require.NoError(t, err)
		kept := []string{}
		for _, path := range paths {
			if !ignoredOnTheWay(texts, path) {
				kept = append(kept, path)
			}
		}
		require.ElementsMatch(t, want, kept, "%q", texts)
	}
}

func ignoredOnTheWay(texts map[string]string, path string) bool {
	var rules *Rules
	names := strings.Split(path, "/")
	for i := range names {
		folder := strings.Join(names[:i], "/")
		rules = rules.With(folder, []byte(texts[folder]))
		if rules.Ignores(strings.Join(names[:i+1], "/"), i < len(names)-1) {
			return true
		}
	}
	return false
}

func FuzzNegationUndoesAnyPattern(f *testing.F) {
	f.Add("[a-", "a/b")
	f.Add(strings.Repeat("*a", 50)+"b", strings.Repeat("a", 200))
	f.Fuzz(func(t *testing.T, glob, path string) {
		if strings.Contains(glob, "\n") || strings.HasPrefix(glob, "\ufeff") {
			return
		}
		require.False(t, new(Rules).With("", []byte(glob+"\n!"+glob)).Ignores(path, true))
	})
}
