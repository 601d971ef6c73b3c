package markdown

import (
	"strings"

	"github.com/piharness/pi-harness/internal/core/lazyregexp"
)

// joiner has no width. A forge no longer recognises what it stands inside.
const joiner = "\u2060"

var (
	// Any of these could start a mention, HTML or an entity.
	opener = lazyregexp.New(`[@<&]`)
	// The two halves of an issue's number or address, of an image, and of a link that hides its target.
	pair = lazyregexp.New(`([#!]|\b(?:[A-Z][A-Z0-9_]+|(?i:gh))-|/(?i:issues|pulls?|merge_requests|work_items)\\?/)([\d\\\[%])|(\])([(:\[])`)
	// GitLab runs a line such as /close as a command.
	command   = lazyregexp.New(`(?m)^([ \t]*)/`)
	backticks = lazyregexp.New("`+")
)

// inert makes text unable to mention a person, refer to or close an issue, run a command, load an image or hold HTML.
func inert(text string) string {
	text = opener().ReplaceAllString(Printable(text), "${0}"+joiner)
	text = pair().ReplaceAllString(text, "${1}${3}"+joiner+"${2}${4}")
	return command().ReplaceAllString(text, "${1}"+joiner+"/")
}

// Quote returns untrusted text as a quotation, which also ends any list or code block that it leaves open.
func Quote(text string) string { return prefixLines("> ", inert(strings.TrimSpace(text))) }

// Line returns untrusted text as part of one line.
func Line(text string) string { return inert(strings.Join(strings.Fields(text), " ")) }

// Code returns untrusted text as code within a line.
func Code(text string) string {
	ticks := ticksAround(text, 1)
	return ticks + " " + Line(text) + " " + ticks
}

// Block returns untrusted text as a block of code.
func Block(text string) string { return Fence(inert(text)) }

// Fence puts text, unchanged, in a block of code that it cannot end.
func Fence(text string) string {
	ticks := ticksAround(text, 3)
	return ticks + "\n" + strings.TrimRight(text, "\n") + "\n" + ticks
}

func ticksAround(text string, least int) string {
	for _, run := range backticks().FindAllString(Printable(text), -1) {
		least = max(least, len(run)+1)
	}
	return strings.Repeat("`", least)
}
