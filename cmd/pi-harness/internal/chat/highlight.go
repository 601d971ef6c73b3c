package chat

import (
	"regexp"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
)

// Highlighting knows only what most languages share. A library of grammars would slow the start of every command.
const (
	quoted   = `"(?:[^"\\]|\\.)*"|\B'(?:[^'\\]|\\.)*'\B|` + "`[^`]*`"
	keywords = `\b(?:as|async|await|break|case|catch|class|const|continue|def|default|defer|do|done|elif|else|end|enum|esac|except|export|extends|` +
		`false|False|fi|finally|fn|for|from|func|function|if|impl|import|in|interface|lambda|let|match|mut|new|nil|None|not|null|package|private|pub|` +
		`public|raise|range|return|static|struct|switch|then|throw|true|True|try|type|use|var|void|while|with|yield)\b`
	numbers = `\b\d[\w.]*`
)

var (
	hashLanguages  = strings.Fields("bash console dockerfile make makefile perl py python r rb ruby sh shell toml yaml yml zsh")
	slashLanguages = strings.Fields("c c++ cpp cs csharp go java javascript js json jsx kotlin kt php proto rs rust scala swift ts tsx typescript")
	// tokenStyles are those of a pattern's groups.
	tokenStyles = []terminal.Style{terminal.Dim, terminal.Green, terminal.Magenta, terminal.Yellow}
)

// highlighted lays out a block of code that is already safe to print. It returns nil for a language that it does not know.
func (p page) highlighted(language, source string) []string {
	var comments string
	language = strings.ToLower(language)
	switch {
	case language == "diff" || language == "patch":
		return p.draw(func(out *terminal.Printer) { out.Patch(source) })
	case slices.Contains(hashLanguages, language):
		comments = `(?:^|\s)#.*`
	case slices.Contains(slashLanguages, language):
		comments = `//.*|/\*.*?\*/`
	default:
		return nil
	}
	tokens := regexp.MustCompile("(" + strings.Join([]string{comments, quoted, keywords, numbers}, ")|(") + ")")
	var out strings.Builder
	for line := range strings.SplitSeq(strings.TrimRight(source, "\n"), "\n") {
		out.WriteString("  ")
		done := 0
		for _, match := range tokens.FindAllStringSubmatchIndex(line, -1) {
			group := slices.IndexFunc(match[2:], func(at int) bool { return at >= 0 }) / 2
			out.WriteString(line[done:match[0]] + p.styled(tokenStyles[group], line[match[0]:match[1]]))
			done = match[1]
		}
		out.WriteString(line[done:] + "\n")
	}
	return p.fit(out.String())
}
