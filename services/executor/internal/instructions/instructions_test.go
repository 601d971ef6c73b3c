package instructions

import (
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
)

func tree(files map[string]string) fstest.MapFS {
	tree := fstest.MapFS{}
	for name, text := range files {
		tree[name] = (&fstest.MapFile{Data: []byte(text)})
		if strings.HasPrefix(text, "-> ") {
			tree[name] = &fstest.MapFile{Data: []byte(text[3:]), Mode: fs.ModeSymlink}
		}
	}
	return tree
}

func TestWhatIsLoadedNamedOrReported(t *testing.T) {
	for name, c := range map[string]struct {
		files          map[string]string
		loaded         []string
		named, problem string
	}{
		"Claude's files": {
			files:  map[string]string{"CLAUDE.md": "a", ".claude/CLAUDE.md": "\xff\xfeb\x00", ".claude/rules/x/all.md": "c", "GEMINI.md": "d"},
			loaded: []string{"CLAUDE.md", ".claude/CLAUDE.md", ".claude/rules/x/all.md"}, named: "GEMINI.md",
		},
		"a copy":       {files: map[string]string{"AGENTS.md": "a\r\n", "CLAUDE.md": "-> AGENTS.md"}, loaded: []string{"AGENTS.md"}},
		"an override":  {files: map[string]string{"AGENTS.override.md": "a", "AGENTS.md": "b"}, loaded: []string{"AGENTS.override.md"}},
		"an extension": {files: map[string]string{"AGENTS.md": "a", "CLAUDE.md": "@AGENTS.md\nb"}, loaded: []string{"AGENTS.md", "CLAUDE.md"}},
		"imports": {
			files: map[string]string{
				"CLAUDE.md": "See @docs/a.md. Not `@x.md`, me@x.md or @types/node\n```\n@x.md\n```\n@~/mine.md",
				"docs/a.md": "@b.md", "docs/b.md": "@../CLAUDE.md", "x.md": "x",
			},
			loaded: []string{"CLAUDE.md", "docs/a.md", "docs/b.md"}, problem: "CLAUDE.md imports ~/mine.md, which is not in the repository.",
		},
		"a link that leads out": {files: map[string]string{"AGENTS.md": "-> ../shared.md"}, problem: "it links to ../shared.md"},
		"too much": {
			files:  map[string]string{"CLAUDE.md": "@long.md", "long.md": strings.Repeat("x", maxBytes)},
			loaded: []string{"CLAUDE.md"}, named: "long.md", problem: "past 64 KB",
		},
	} {
		got := Load(tree(c.files))
		require.Equal(t, c.loaded, got.Files, name)
		_, named, _ := strings.Cut(got.Text, "on your work: ")
		require.Equal(t, c.named, named, name)
		require.Equal(t, c.problem == "", len(got.Problems) == 0, name)
		require.Contains(t, strings.Join(got.Problems, ""), c.problem, name)
	}
}

func TestAFileBringsItsFoldersInstructionsAndItsRulesOnce(t *testing.T) {
	files := tree(map[string]string{
		"AGENTS.md": "root", "web/AGENTS.md": "web", "web/ui/CLAUDE.md": "ui", "api/AGENTS.md": "api",
		".claude/rules/ts.md":                      "---\npaths:\n  - **/*.{ts,tsx}\n  - docs/\n---\nts",
		".cursor/rules/go.mdc":                     "---\nglobs: *.mod, *.go\nalwaysApply: false\n---\ngo",
		".github/instructions/web.instructions.md": "---\napplyTo: 'x/**,web/**'\n---\ncopilot",
	})
	repository, seen := Load(files), map[string]bool{}
	require.Equal(t, []string{"AGENTS.md"}, repository.Files)
	require.Equal(t, []string{"web/AGENTS.md", "web/ui/CLAUDE.md", ".claude/rules/ts.md", ".github/instructions/web.instructions.md"},
		repository.For(files, []string{"web/ui/a.tsx"}, seen).Files)
	require.Empty(t, repository.For(files, []string{"web/b.ts"}, seen).Text)
	require.Equal(t, []string{".cursor/rules/go.mdc"}, repository.For(files, []string{"cmd/main.go"}, seen).Files)
}
