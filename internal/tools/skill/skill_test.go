package skill

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
)

func TestDiscoveryKeepsSoundSkillsAndNamesTheRest(t *testing.T) {
	file := func(text string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(text)} }
	skills, err := Discover(fstest.MapFS{
		".pi/skills/group/release/SKILL.md":       file("\ufeff---\r\ndescription: >\r\n  发布 a\r\n  release\r\n---\r\nTag it.\r\n"),
		".pi/skills/group/release/inner/SKILL.md": file("---\ndescription: not searched\n---"),
		".agents/skills/other/SKILL.md":           file("---\nname: release\ndescription: loses the clash\n---"),
		".agents/skills/manual/SKILL.md":          file("---\ndescription: By hand\ndisable-model-invocation: true\nlicense: MIT\n---"),
		".agents/skills/bare/SKILL.md":            file("No front matter."),
		".agents/skills/node_modules/x/SKILL.md":  file("---\ndescription: not searched\n---"),
	}, RepositoryDirs...)
	require.ErrorContains(t, err, ".agents/skills/bare/SKILL.md: it must start with front matter")
	require.Equal(t, []Skill{
		{Name: "release", Description: "发布 a release", Path: ".pi/skills/group/release/SKILL.md", Body: "Tag it."},
		{Name: "manual", Description: "By hand", Hidden: true, Path: ".agents/skills/manual/SKILL.md"},
	}, skills)
}

func FuzzAParsedSkillFitsOnOneLine(f *testing.F) {
	f.Add("---\nname: a\ndescription: |\n  b\n  c\n---\nd")
	f.Fuzz(func(t *testing.T, text string) {
		if s, err := Parse("x/SKILL.md", text); err == nil {
			require.NotContains(t, s.Name+s.Description, "\n")
		}
	})
}
