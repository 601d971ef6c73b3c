package differential

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/piharness/pi-harness/internal/files/snapshot"
)

// quotedBytes bounds each of the patch, the file and the intent in a request.
const quotedBytes = 24 << 10

const systemPrompt = `You are the tester. Two versions of a repository, A and B, are meant to behave alike. You look for inputs on which they do not.

Work out from the code where they could part: boundaries, empty and very large values, signs, ordering, unusual text, errors.
Then write tests that pass on one version and fail on the other. A test:
- calls the target function on one input that a real caller could give;
- asserts what one version does, with a message that shows the input and the value it got;
- uses only names that both versions have, and never reads source files;
- gives the same result every time, with no network, clock or randomness.

Put each test in a fenced code block of its own, and nothing else in one. If you see no difference, test the riskiest inputs anyway.`

func (s *search) request(ctx context.Context, t target) (string, error) {
	source, err := snapshot.ReadFile(ctx, s.store, s.Trees[0], t.path(), snapshot.MaxTextSize)
	if err != nil {
		return "", err
	}
	text := fmt.Sprintf("Target: %s in %s\n\nWrite up to %d tests. %s\n\n# %s in version A\n\n%s\n\n# The patch from A to B\n\n%s",
		t.name, t.path(), maxTests, t.language.instructions(t), t.path(), excerpt(string(source), t.spans[0][0]), clip(patchFrom(s.patch, t.path())))
	if s.Intent != "" {
		text += "\n\n# What the change is for\n\n" + clip(s.Intent)
	}
	return strings.ToValidUTF8(text, "\ufffd"), nil
}

func repairRequest(test, problem string) string {
	return fmt.Sprintf("This test is broken:\n\n%s\n\n%s\n\nReply with that one test, repaired, in a fenced code block.", clip(test), problem)
}

// excerpt is all of a short file, and of a long one its imports and what follows the target's start.
func excerpt(source string, target span) string {
	const headLines = 60
	lines := strings.SplitAfter(source, "\n")
	if len(source) > quotedBytes && target.Start > headLines && target.Start <= len(lines) {
		source = strings.Join(lines[:headLines], "") + "[lines left out]\n" + strings.Join(lines[target.Start-1:], "")
	}
	return clip(source)
}

// patchFrom starts a patch at one file's part, so that this part survives clipping.
func patchFrom(patch, path string) string {
	start := strings.Index(patch, "\ndiff --git a/"+path+" ") + 1
	return patch[start:] + patch[:start]
}

func clip(text string) string {
	if len(text) <= quotedBytes {
		return text
	}
	return strings.ToValidUTF8(text[:quotedBytes], "") + "\n[the rest is left out]"
}

// codeBlocks returns the closed, fenced blocks of a reply.
func codeBlocks(reply string) (blocks []string) {
	var fence, indent string
	var block strings.Builder
	for line := range strings.Lines(strings.ReplaceAll(reply, "\r\n", "\n")) {
		trimmed := strings.TrimSpace(line)
		switch ticks := trimmed[:len(trimmed)-len(strings.TrimLeft(trimmed, "`"))]; {
		case fence == "" && len(ticks) >= 3:
			fence, indent = ticks, line[:strings.Index(line, "`")]
		case fence != "" && trimmed == ticks && len(ticks) >= len(fence):
			blocks, fence = append(blocks, block.String()), ""
			block.Reset()
		case fence != "":
			block.WriteString(strings.TrimPrefix(line, indent))
		}
	}
	return blocks
}

var inputComment = regexp.MustCompile(`(?m)^\s*(?://|#) *Input: *(.*)`)

func describedInput(test string) string {
	if match := inputComment.FindStringSubmatch(test); match != nil {
		return strings.TrimSpace(match[1])
	}
	return "see the test"
}
