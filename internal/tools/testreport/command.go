package testreport

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/piharness/pi-harness/internal/core/lazyregexp"
)

// Call is one simple command within a shell script.
type Call struct {
	// Words are the program and its arguments, without quotes and without wrappers such as `env` or `uv run`.
	// For `python -m MODULE` the program is the module.
	Words []string
	// Captured is set when its output goes to a pipe, a file or a substitution.
	Captured bool
	// Gates is set when its failure keeps a later command of the script from running.
	Gates bool
	nodes []*syntax.Word
}

// Program is the name of the program, without its folder.
func (c Call) Program() string { return path.Base(c.Words[0]) }

// Has reports whether any of the words is among the arguments.
func (c Call) Has(words ...string) bool {
	return slices.ContainsFunc(c.Words[1:], func(word string) bool { return slices.Contains(words, word) })
}

// Runner returns the name of the test runner that the call starts, or "" if it is none that this package knows.
func (c Call) Runner() string {
	switch program := c.Program(); program {
	case "pytest", "py.test":
		return "pytest"
	case "unittest", "jest", "vitest", "mocha", "rspec", "ctest", "prove", "bats", "tap", "tape":
		return program
	case "go", "cargo", "meson", "react-scripts":
		if c.Has("test") {
			return program
		}
	case "node", "tsx":
		if c.Has("--test") {
			return "node"
		}
	case "mvn", "mvnw", "gradle", "gradlew":
		if c.Has("test", "verify", "check", "build", "package", "install") {
			return strings.TrimSuffix(program, "w")
		}
	}
	return ""
}

// Parse lists the simple commands of a script, in order.
func Parse(script string) ([]Call, error) {
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		return nil, err
	}
	var p parser
	p.statements(file.Stmts, Call{})
	return p.calls, nil
}

type parser struct {
	calls []Call
	// exitsOnError is set from a `set -e`.
	exitsOnError bool
}

// statements takes Captured and Gates from the position of the list as a whole.
func (p *parser) statements(list []*syntax.Stmt, position Call) {
	for i, statement := range list {
		inner := position
		inner.Gates = position.Gates || p.exitsOnError && i < len(list)-1
		p.statement(statement, inner)
	}
}

func (p *parser) statement(statement *syntax.Stmt, position Call) {
	for _, redirect := range statement.Redirs {
		toFile := redirect.Op == syntax.RdrOut || redirect.Op == syntax.AppOut || redirect.Op == syntax.RdrAll
		position.Captured = position.Captured || toFile && (redirect.N == nil || redirect.N.Value == "1")
	}
	switch command := statement.Cmd.(type) {
	case nil:
	case *syntax.BinaryCmd:
		left := position
		switch command.Op {
		case syntax.AndStmt:
			left.Gates = true
		case syntax.OrStmt:
			left.Gates = exits(command.Y)
		default:
			left.Captured = true
		}
		p.statement(command.X, left)
		p.statement(command.Y, position)
	case *syntax.Subshell:
		p.statements(command.Stmts, position)
	case *syntax.Block:
		p.statements(command.Stmts, position)
	case *syntax.CallExpr:
		p.nested(command, Call{Captured: true})
		p.call(command, position)
	default:
		// In a loop or a condition, more may always follow.
		position.Gates = position.Gates || p.exitsOnError
		p.nested(command, position)
	}
}

// nested takes the statements inside a node.
func (p *parser) nested(root syntax.Node, position Call) {
	syntax.Walk(root, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.CmdSubst:
			p.statements(node.Stmts, Call{Captured: true})
		case *syntax.Stmt:
			p.statement(node, position)
		default:
			return true
		}
		return false
	})
}

func exits(statement *syntax.Stmt) (found bool) {
	syntax.Walk(statement, func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 && call.Args[0].Lit() == "exit" {
			found = true
		}
		return !found
	})
	return found
}

func (p *parser) call(command *syntax.CallExpr, call Call) {
	for _, word := range command.Args {
		call.Words = append(call.Words, unquoted(word.Parts))
	}
	start := wrapperLength(call.Words)
	if start >= len(call.Words) {
		return
	}
	call.Words, call.nodes = call.Words[start:], command.Args[start:]
	if call.Words[0] == "set" && slices.ContainsFunc(call.Words[1:], errexitFlag().MatchString) {
		p.exitsOnError = true
	}
	p.calls = append(p.calls, call)
}

// unquoted gives an expansion as "$", since its value is not known.
func unquoted(parts []syntax.WordPart) string {
	var text strings.Builder
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			text.WriteString(part.Value)
		case *syntax.SglQuoted:
			text.WriteString(part.Value)
		case *syntax.DblQuoted:
			text.WriteString(unquoted(part.Parts))
		default:
			text.WriteString("$")
		}
	}
	return text.String()
}

var (
	errexitFlag = lazyregexp.New(`^(-[a-z]*e[a-z]*|errexit)$`)
	python      = lazyregexp.New(`^(python[\d.]*|pypy\d*|\$)$`)
	// wrapperOption matches what may stand between a wrapper and its command: a flag, a variable or a time limit.
	wrapperOption = lazyregexp.New(`^(-.*|\w+=.*|\d+[smh]?)$`)
	wrappers      = []string{
		"env", "exec", "time", "timeout", "nice", "xvfb-run", "npx", "bunx", "cross-env", "nyc", "c8",
		"uv run", "poetry run", "pdm run", "pipenv run", "hatch run", "coverage run", "bundle exec", "pnpm exec", "yarn exec", "npm exec",
	}
)

// wrapperLength counts the words before the program that does the work.
func wrapperLength(words []string) (n int) {
	for n < len(words) {
		rest, program := words[n:], path.Base(words[n])
		switch module := slices.Index(rest, "-m"); {
		case python().MatchString(program) && module > 0 && (module == 1 || strings.HasPrefix(rest[1], "-")):
			n += module + 1
			continue
		case slices.Contains(wrappers, program):
			n++
		case len(rest) > 1 && slices.Contains(wrappers, program+" "+rest[1]):
			n += 2
		default:
			return n
		}
		for n < len(words) && wrapperOption().MatchString(words[n]) {
			n++
		}
	}
	return n
}

// SameTests reports whether two commands differ only in how much they print, or in how the runner is started.
func SameTests(a, b string) bool {
	essence := func(command string) []string {
		calls, err := Parse(command)
		if err != nil || len(calls) != 1 || calls[0].Captured || strings.Contains(command, "=") {
			return []string{command}
		}
		return slices.DeleteFunc(calls[0].Words, func(word string) bool {
			return slices.Contains([]string{"-q", "-v", "-vv", "--quiet", "--verbose", "--silent", "run"}, word)
		})
	}
	return slices.Equal(essence(a), essence(b))
}
