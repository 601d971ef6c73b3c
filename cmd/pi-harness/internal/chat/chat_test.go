package chat

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/charmbracelet/x/ansi"
	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// plain has no colours, so any escape code on it came from the text.
func plain(width int) page { return page{terminal.NewPrinter(io.Discard), width} }

func TestMarkdownIsLaidOutAndHidesNothing(t *testing.T) {
	for source, want := range map[string]string{
		"# Title\n\nSome **bold**, `a\\*b` and snake_case_name \\* here.": "Title\n\nSome bold, a\\*b and\nsnake_case_name * here.",
		"3. one two three four five six\n   - inner\n4.":                  "3. one two three four\n   five six\n   • inner\n4. ",
		"[safe](http://x.test) <b>&#27;":                                  "safe (http://x.test)\n<b>&#27;",
		"<!-- hidden\n-->":                                                "  <!-- hidden\n  -->",
		"[note]: http://x.test":                                           "  [note]: http://x.test",
		"```go\nif a {\n\tb() // still com":                               "  if a {\n      b() // still com",
		"| a | 中文 |\n|-|-|\n| one | 2 |":                                  "a   │ 中文\none │ 2",
		"> quoted\r\n> twice":                                             "│ quoted\n│ twice",
	} {
		assert.Equal(t, want, strings.Join(plain(24).markdown(source), "\n"))
	}
}

func FuzzWhatOthersWroteStaysText(f *testing.F) {
	for _, seed := range []string{"\x1b]0;title\a", "a\rb\u202ec\x9b2J", "&#27;[2J &#x202e;", "`\x1b[2J`\n\n```\n\x1b[2J", "|\x1b|\n|-|\n|\xff|", "[a](\x1b)\n- >\t中\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var (
			record transcript
			p      = plain(40)
			lines  = p.markdown(text)
			call   = &harnessv1.ToolCall{Tool: text, Arguments: text}
			wait   = &harnessv1.Wait{Id: "1", Kind: harnessv1.WaitKind_WAIT_KIND_APPROVAL, Session: text, Message: text, Tool: text, Arguments: text}
			cause  = &harnessv1.Failure{Reason: "any", Message: text}
		)
		for _, event := range []*harnessv1.Event{
			{Payload: &harnessv1.Event_TaskSubmit{TaskSubmit: &harnessv1.TaskSubmit{Spec: &harnessv1.TaskSpec{Goal: text}}}},
			{Payload: &harnessv1.Event_ModelReply{ModelReply: &harnessv1.ModelReply{Message: &harnessv1.Message{Reasoning: text}}}},
			{Payload: &harnessv1.Event_ToolCall{ToolCall: call}},
			{Payload: &harnessv1.Event_TaskWaits{TaskWaits: &harnessv1.TaskWaits{Waits: []*harnessv1.Wait{wait}}}},
			{Payload: &harnessv1.Event_TaskDecide{TaskDecide: &harnessv1.Decision{By: text, Comment: text}}},
			{Payload: &harnessv1.Event_ToolResult{ToolResult: &harnessv1.ToolResult{Output: text, FilesChanged: []string{text}}}},
			{Payload: &harnessv1.Event_ErrorRaised{ErrorRaised: &harnessv1.ErrorRaised{Failure: cause}}},
			{Payload: &harnessv1.Event_TaskEnd{TaskEnd: &harnessv1.TaskEnd{Failure: cause}}},
		} {
			lines = append(lines, record.add(p, event, text)...)
		}
		for _, line := range lines {
			require.Equal(t, terminal.Line(line), line)
		}
	})
}

func TestLongWordsAndWideCharactersFitTheScreen(t *testing.T) {
	text := "- " + strings.Repeat("中文", 40) + " " + strings.Repeat("x", 90)
	for _, line := range append(plain(25).markdown(text), plain(25).prose("> ", terminal.Bold, text)...) {
		assert.LessOrEqual(t, ansi.StringWidth(line), 25, line)
	}
}

func TestOnlyABareYesApproves(t *testing.T) {
	type answer struct {
		approve  bool
		comment  string
		isAnswer bool
	}
	for typed, want := range map[string]answer{
		"y": {true, "", true}, "Yes.": {true, "", true}, "n": {false, "", true}, "No, use staging": {false, "use staging", true},
		"yes and then the tests": {}, "you there?": {}, "note this": {},
	} {
		approve, comment, isAnswer := readAnswer(typed)
		assert.Equal(t, want, answer{approve, comment, isAnswer}, typed)
	}
}

func TestCommandsTakeArgumentsAsText(t *testing.T) {
	assert.Equal(t, "$2 then b, ; all: $2 b for $10", template{text: "$1 then $2, $3; all: $ARGUMENTS for $10"}.expand("$2 b"))
	assert.Equal(t, "Review.\n\nthe parser", template{text: "Review."}.expand("the parser"))
	assert.False(t, isCommand("/etc/hosts is wrong"))
	assert.False(t, isCommand(" /tmp is full"))
}

func TestLibraryNamesWhatItLeavesOutAndFollowsNoLinkOutOfTheRepository(t *testing.T) {
	home, repo := t.TempDir(), t.TempDir()
	for path, text := range map[string]string{
		"commands/fine.md": "Fine.", "commands/apply.md": "Taken.", "commands/wide.md": "\xff\xfeF\x00", "private/SKILL.md": "---\ndescription: Private.\n---\n",
	} {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(home, path)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(home, path), []byte(text), 0o600))
	}
	require.NoError(t, os.MkdirAll(filepath.Join(repo, ".agents/skills"), 0o700))
	require.NoError(t, os.Symlink(filepath.Join(home, "private"), filepath.Join(repo, ".agents/skills/private")))

	library := LoadLibrary(home, nil, repo)
	assert.Empty(t, library.skills)
	assert.Equal(t, []template{{"Fine.", "fine", "Fine."}}, library.commands)
	assert.ErrorContains(t, library.problems, "apply.md")
	assert.ErrorContains(t, library.problems, "wide.md: it is not UTF-8")
}

func TestHistoryOutlivesTheChatAndKeepsTheDraft(t *testing.T) {
	file := filepath.Join(t.TempDir(), "history")
	for _, entry := range []string{"one", "two\nlines", "two\nlines"} {
		require.NoError(t, loadHistory(file).add(entry))
	}
	h := loadHistory(file)
	assert.Equal(t, []string{"two\nlines", "one", "one", "two\nlines", "draft"},
		[]string{h.move(1, "draft"), h.move(1, ""), h.move(1, ""), h.move(-1, ""), h.move(-1, "")})
}

func TestHighlightingColoursCodeAndChangesNoText(t *testing.T) {
	const code = "if x == \"a // b\" { return 42 } // it's done"
	t.Setenv("NO_COLOR", "")
	t.Setenv("TERM", "xterm")
	keyboard, screen, err := pty.Open()
	require.NoError(t, err)
	defer func() { _, _ = keyboard.Close(), screen.Close() }()
	p := page{terminal.NewPrinter(screen), 80}
	lines := p.markdown("```go\n" + code + "\n```")
	require.Len(t, lines, 1)
	require.Equal(t, "  "+code, ansi.Strip(lines[0]))
	for _, span := range []terminal.Span{terminal.Magenta.Of("return"), terminal.Green.Of(`"a // b"`), terminal.Yellow.Of("42"), terminal.Dim.Of("// it's done")} {
		require.Contains(t, lines[0], "\x1b["+string(span.Style)+"m"+span.Text)
	}
}
