package policy

import (
	"fmt"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Word is one word of a command.
type Word struct {
	// Text has its quotes removed. For a dynamic word it is the source text.
	Text string
	// Dynamic means that the shell decides the value when it runs.
	Dynamic bool
}

// Command is a simple command, with any assignments before it as words.
type Command []Word

// Words returns the text of each word.
func (c Command) Words() []string {
	words := make([]string, len(c))
	for i, word := range c {
		words[i] = word.Text
	}
	return words
}

func (c Command) String() string { return strings.Join(c.Words(), " ") }

// Matches compares word by word. In a pattern's word, * is any text. A last word of * alone is any
// further words, and is the only thing that a dynamic word matches.
func (c Command) Matches(pattern string) bool {
	wanted := strings.Fields(pattern)
	for i, want := range wanted {
		if want == "*" && i == len(wanted)-1 {
			return true
		}
		if i >= len(c) || c[i].Dynamic || !MatchName(want, c[i].Text) {
			return false
		}
	}
	return len(c) == len(wanted)
}

// MatchName reports whether name fits a pattern in which * is any text.
func MatchName(pattern, name string) bool {
	prefix, rest, wild := strings.Cut(pattern, "*")
	if !wild {
		return pattern == name
	}
	name, ok := strings.CutPrefix(name, prefix)
	for ok {
		var part string
		part, rest, wild = strings.Cut(rest, "*")
		if !wild {
			return strings.HasSuffix(name, part)
		}
		_, name, ok = strings.Cut(name, part)
	}
	return false
}

// Script is what can be known of a shell script without running it.
type Script struct {
	// Commands includes those in lists, pipes, bodies and substitutions.
	Commands []Command
	// Opaque is the first piece of syntax through which bash could run something that is not in Commands.
	Opaque string
}

// MaxScript is the longest script in bytes. Linux passes no longer argument, and it bounds the parser's recursion.
const MaxScript = 120 << 10

// ParseScript reads bash.
func ParseScript(source string) (Script, error) {
	if len(source) > MaxScript {
		return Script{}, fmt.Errorf("the command is over %d KB", MaxScript>>10)
	}
	file, err := syntax.NewParser(syntax.Variant(syntax.LangBash)).Parse(strings.NewReader(source), "")
	if err != nil {
		return Script{}, fmt.Errorf("parse the command: %w", err)
	}
	text := func(node syntax.Node) string {
		end := min(int(node.End().Offset()), len(source))
		return source[min(int(node.Pos().Offset()), end):end]
	}
	var script Script
	if strings.ContainsAny(source, "\r\x00") {
		// The parser reads these as blanks, and bash does not.
		script.Opaque = "a carriage return or NUL"
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		plain := true
		switch node := node.(type) {
		case *syntax.CallExpr:
			var command Command
			for _, assign := range node.Assigns {
				word := Word{Text: text(assign), Dynamic: true}
				if assign.Value != nil && assign.Name != nil && assign.Index == nil && !assign.Append {
					if value, ok := literal(assign.Value); ok {
						word = Word{Text: assign.Name.Value + "=" + value}
					}
				}
				command = append(command, word)
			}
			for _, arg := range node.Args {
				if value, ok := literal(arg); ok {
					command = append(command, Word{Text: value})
				} else {
					command = append(command, Word{Text: text(arg), Dynamic: true})
				}
			}
			script.Commands = append(script.Commands, command)
		case *syntax.ParamExp:
			plain = node.Param != nil && (node.Short && node.Index == nil || text(node) == "${"+node.Param.Value+"}")
		case *syntax.Assign:
			plain = node.Index == nil
		case *syntax.Redirect:
			plain = node.N == nil || !strings.HasPrefix(node.N.Value, "{")
		case nil, *syntax.File, *syntax.Stmt, *syntax.Comment, *syntax.BinaryCmd, *syntax.Subshell, *syntax.Block,
			*syntax.IfClause, *syntax.WhileClause, *syntax.TimeClause, *syntax.Word, *syntax.Lit, *syntax.SglQuoted,
			*syntax.DblQuoted, *syntax.CmdSubst, *syntax.ProcSubst:
		default:
			// Arithmetic and [[ ]] evaluate strings; loops, declarations and functions change what a name runs.
			plain = false
		}
		if !plain && script.Opaque == "" {
			script.Opaque = text(node)
		}
		return true
	})
	return script, nil
}

// literal returns a word's value if no expansion can change it.
func literal(word *syntax.Word) (string, bool) {
	var value strings.Builder
	for _, part := range word.Parts {
		switch part := part.(type) {
		case *syntax.Lit:
			if strings.ContainsAny(part.Value, "*?[{") || strings.HasPrefix(part.Value, "~") {
				return "", false
			}
			for i := 0; i < len(part.Value); i++ {
				if part.Value[i] == '\\' && i+1 < len(part.Value) {
					i++
				}
				value.WriteByte(part.Value[i])
			}
		case *syntax.SglQuoted:
			if part.Dollar {
				return "", false
			}
			value.WriteString(part.Value)
		case *syntax.DblQuoted:
			for _, inner := range part.Parts {
				lit, ok := inner.(*syntax.Lit)
				if !ok || part.Dollar || strings.Contains(lit.Value, `\`) {
					return "", false
				}
				value.WriteString(lit.Value)
			}
		default:
			return "", false
		}
	}
	return value.String(), true
}
