package markdown

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestHiddenTextIsLeftOut(t *testing.T) {
	for _, hidden := range []string{
		"<!-- SECRET -->", "text <!-- SECRET --> text", "<!--\n\nSECRET\n\n-->", "<!-- never closed\n\nSECRET", "<?SECRET ?>", "<![CDATA[SECRET]]>",
		"[//]: # (SECRET)", "[unused]: https://example.com \"SECRET\"", "[^unused]: SECRET is a footnote",
		"![SECRET](x.png)", "[link](https://example.com/SECRET \"SECRET\")", `<img alt="SECRET">`, `<a title="SECRET">link</a>`,
		"<div hidden>SECRET</div>", "<script>SECRET</script>", "<picture><source srcset=\"SECRET\"></picture>", "<video>SECRET</video>",
		"```sh SECRET\nls\n```", "| a |\n| - |\n| b | SECRET |",
	} {
		text := Visible("Shown.\r\n\r\n" + hidden)
		assert.True(t, strings.HasPrefix(text, "Shown."), hidden)
		assert.NotContains(t, text, "SECRET", hidden)
	}
	assert.Equal(t, "ab", Visible("\ufeffa\u200b\u202e\U000e0053\ufe01&#x200b;\x1bb"))
}

func TestVisibleTextKeepsItsMeaning(t *testing.T) {
	for source, want := range map[string]string{
		"Fix __init__.py, where a < b && c.":         "Fix __init__.py, where a < b && c.",
		"Call `f(<T>)` on https://example.com/a_b_c": "Call `f(<T>)` on https://example.com/a_b_c",
		"```html\n<!-- kept -->\n\n\n  <p>\n```":     "```\n<!-- kept -->\n\n\n  <p>\n```",
		"- one\n- two\n  - inner":                    "- one\n- two\n  \n  - inner",
		"3. three\n4. four":                          "3. three\n4. four",
		"> quoted\n\nmine":                           "> quoted\n\nmine",
		"<details><summary>Log</summary>x</details>": "Log\nx",
		"```suggestion\nx := 1\n```":                 "Suggested replacement:\n```\nx := 1\n```",
		"| a | b |\n| - | - |\n| 1 | 2 |":            "a | b |\n1 | 2 |",
	} {
		assert.Equal(t, strings.Fields(want), strings.Fields(Visible(source)))
	}
	assert.Equal(t, "```\nif x:\n    y\n\n\nz\n```", Visible("```py\nif x:\n    y\n\n\nz\n```"))
}

func TestOwnWordsLeaveOutQuotationsAndCode(t *testing.T) {
	assert.Equal(t, []string{"mine"}, strings.Fields(OwnWords("> @bot\n\nmine `@bot`\n\n```\n@bot\n```\n<!-- @bot -->")))
}

func TestUntrustedTextCanDoNothing(t *testing.T) {
	for _, active := range []string{
		"@alice", "@\u200balice", "&commat;alice", "&#64;alice", "#12", "team/service#12", "!12", "GH-12", "gh-12", "PROJ-12", "/issues/12", "/merge_requests/12",
		"![", "](https://example.com)", "]: https://example.com", "<img", "<!--",
	} {
		for _, made := range []func(string) string{Quote, Line, Code, Block} {
			text := made("closes x " + active + " y")
			assert.NotContains(t, text, Printable(active))
			assert.Contains(t, Printable(text), Printable(active), "it still reads the same")
		}
	}
	assert.NotRegexp(t, `(?m)^\s*/`, Block("a\n/merge\r\n  /close"))
	assert.Equal(t, "> a\n> ```\n> b", Quote("a\r\n```\nb\n"))
	assert.Equal(t, "````\n```\n````", Block("`\u200b``"))
	assert.Equal(t, "`` a`b c ``", Code("a`b\nc"))
}
