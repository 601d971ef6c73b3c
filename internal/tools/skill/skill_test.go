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
		".agents/skills/bare/SKILL.md":            file("\n"),
		".agents/skills/node_modules/x/SKILL.md":  file("---\ndescription: not searched\n---"),
	}, RepositoryDirs...)
	require.ErrorContains(t, err, ".agents/skills/bare/SKILL.md: it is empty")
	require.Equal(t, []Skill{
		{Name: "release", Description: "发布 a release", Path: ".pi/skills/group/release/SKILL.md", Body: "Tag it."},
		{Name: "manual", Description: "By hand", Hidden: true, Path: ".agents/skills/manual/SKILL.md"},
	}, skills)
}

func TestLooseFrontMatterIsReadAsItsAuthorMeant(t *testing.T) {
	for text, want := range map[string][2]string{
		"---\nname: Ship It\ndescription: Cut one. Use when: asked\n---\n":                 {"ship-it", "Cut one. Use when: asked"},
		"\n--- \nargument-hint: [a] [b]\ndescription: \"Quoted\" start\n  goes on\n---":    {"folder", `"Quoted" start goes on`},
		"---\rdescription:\t'It''s'\rmetadata:\r  name: other\rwhen_to_use: Later.\r---\r": {"folder", "It's Later."},
		"---\nname: 7\ndescription: `code` *first*\n---":                                   {"7", "`code` *first*"},
		"---\n---\n# No fields\n\nMore.":                                                   {"folder", "No fields"},
		"---\nname: a #1\ndescription: Post to #releases in Slack\n---":                    {"a", "Post to #releases in Slack"},
		"No front\nmatter.": {"folder", "No front matter."},
	} {
		s, err := Parse("folder/SKILL.md", text)
		require.NoError(t, err, text)
		require.Equal(t, want, [2]string{s.Name, s.Description})
	}
}

func FuzzAParsedSkillFitsOnOneLine(f *testing.F) {
	f.Add("---\nname: a\ndescription: |\n  b\n  c\n---\nd")
	f.Fuzz(func(t *testing.T, text string) {
		if s, err := Parse("x/SKILL.md", text); err == nil {
			require.NotContains(t, s.Name+s.Description, "\n")
		}
	})
}
