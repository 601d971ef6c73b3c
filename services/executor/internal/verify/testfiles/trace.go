package testfiles

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/core/lazyregexp"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/tools/testreport"
)

// Trace is what a command runs, followed through package.json's scripts, Makefiles and shell scripts.
type Trace struct {
	// Runners holds the known test runners that it starts.
	Runners map[string]bool
	// Words holds the arguments of the command itself.
	Words []string
	// OnlyInspects means that it runs nothing but utilities such as grep, which look at files.
	OnlyInspects bool
	// LacksEntryPoint means that it calls for a script or a target of make that the tree does not have.
	LacksEntryPoint bool

	programs   map[string]bool
	scripts    map[string]Role
	npmScripts map[string]bool
	// globs are the patterns by which it finds files.
	globs []string
	// These say whether a failure of a known runner, of a script, or of some other program skips what follows it.
	runnerGates, scriptGates, programGates bool
}

func newTrace() *Trace {
	return &Trace{Runners: map[string]bool{}, OnlyInspects: true, programs: map[string]bool{}, scripts: map[string]Role{}, npmScripts: map[string]bool{}}
}

// StopsAtFailure reports whether a failing test may keep other tests of the command from running.
func (t *Trace) StopsAtFailure() bool {
	return t.runnerGates || t.scriptGates || len(t.Runners) == 0 && t.programGates
}

// Isolated reports whether each file of test cases, or each Go package, runs in a process of its own.
func (t *Trace) Isolated() bool {
	for runner := range t.Runners {
		if !slices.Contains([]string{"go", "cargo", "jest", "vitest", "node"}, runner) {
			return false
		}
	}
	return len(t.Runners) > 0 && !t.RunsScripts()
}

// RunsScripts reports whether the command's outcome depends on a script of the repository.
func (t *Trace) RunsScripts() bool { return len(t.scripts) > 0 }

func (t *Trace) matchesGlob(name string) bool {
	return slices.ContainsFunc(t.globs, func(glob string) bool {
		matches, _ := path.Match(glob, name) // These patterns have no brackets, and so no errors.
		return matches
	})
}

func merge(traces []*Trace) *Trace {
	all := newTrace()
	for _, trace := range traces {
		maps.Copy(all.programs, trace.programs)
		maps.Copy(all.npmScripts, trace.npmScripts)
		maps.Copy(all.scripts, trace.scripts)
		all.globs = append(all.globs, trace.globs...)
	}
	delete(all.programs, "")
	return all
}

// Follow traces a command through a tree.
func Follow(ctx context.Context, store snapshot.Store, tree, command string) (*Trace, error) {
	t := tracer{Trace: newTrace(), ctx: ctx, store: store, tree: tree, visited: map[string]bool{}}
	t.script(command, position{dir: "."})
	return t.Trace, t.err
}

type tracer struct {
	*Trace
	ctx     context.Context
	store   snapshot.Store
	tree    string
	visited map[string]bool
	err     error
}

// position is where a script stands in the command as a whole.
type position struct {
	dir             string
	gates, captured bool
	// nested is set below the command's own text, where no flags are added to runners.
	nested bool
	// inScript names the shell script that it is in. The calls of one are mostly of the code under test.
	inScript string
}

func (t *tracer) read(name string) string {
	text, err := read(t.ctx, t.store, t.tree, name)
	t.err = cmp.Or(t.err, err)
	return strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n")
}

// firstVisit keeps scripts that call each other from being followed for ever.
func (t *tracer) firstVisit(parts ...string) bool {
	key := strings.Join(parts, "\x00")
	first := !t.visited[key]
	t.visited[key] = true
	return first
}

func (t *tracer) script(text string, at position) {
	calls, err := testreport.Parse(text)
	if err != nil {
		t.OnlyInspects, t.scriptGates = false, true
		return
	}
	start := at.dir
	for _, glob := range globWord().FindAllString(text, -1) {
		t.globs = append(t.globs, path.Join(start, glob))
	}
	for _, call := range calls {
		if call.Program() == "cd" && len(call.Words) > 1 {
			// Subshells are not tracked, so each folder is taken from where the script started.
			at.dir = path.Join(start, call.Words[len(call.Words)-1])
			continue
		}
		if !at.nested {
			t.Words = append(t.Words, call.Words...)
		}
		inner := at
		inner.gates, inner.captured = at.gates || call.Gates, at.captured || call.Captured
		t.call(call, inner)
	}
}

var (
	inspectors     = []string{"test", "[", "grep", "egrep", "fgrep", "cat", "wc", "ls", "head", "tail", "rg", "git", "sort", "true", "echo", "printf", "exit", "set", "export", ":"}
	shells         = []string{"sh", "bash", "dash", "zsh", "source", "."}
	interpreter    = lazyregexp.New(`^(python[\d.]*|node|ruby|perl|tsx|ts-node|php|lua)$`)
	checkName      = lazyregexp.New(`(?i)(^|[/_.-])((run_?)?tests?|checks?|ci|spec|e2e|smoke|asserts?)([/_.-]|$)`)
	globWord       = lazyregexp.New(`[\w./-]*\*[\w./*-]+|[\w./-]+\*`)
	assertsInShell = lazyregexp.New(`(?m)^(function +)?(assert|expect|fail|check|should)\w* *(\(\)|\{)`)
	shellProgram   = lazyregexp.New(`^#!.*\b(ba|da|z)?sh\b`)
	aliases        = map[string]string{"ctest": "cmake", "mvnw": "mvn", "gradlew": "gradle", "gmake": "make"}
)

func (t *tracer) call(call testreport.Call, at position) {
	program, runner := call.Program(), call.Runner()
	if slices.Contains(inspectors, program) {
		return
	}
	t.OnlyInspects = false
	t.programs[cmp.Or(aliases[program], program)] = true
	operands := slices.DeleteFunc(slices.Clone(call.Words[1:]), func(word string) bool { return strings.HasPrefix(word, "-") })
	switch {
	case runner != "":
		t.Runners[runner] = true
		t.runnerGates = t.runnerGates || at.gates || (at.nested || at.captured) && stopsByItself(call)
	case slices.Contains([]string{"npm", "pnpm", "yarn", "bun"}, program):
		t.packageManager(call, operands, at)
	case program == "make" || program == "gmake":
		t.make(call, at)
	case program == "diff" || program == "cmp":
		for _, operand := range operands {
			t.scripts[path.Join(at.dir, operand)] = Doubtful
		}
	case slices.Contains(shells, program) && call.Has("-c", "-ec") && len(operands) > 0:
		at.nested = true
		t.script(operands[0], at)
	case (slices.Contains(shells, program) || interpreter().MatchString(program)) && len(operands) > 0:
		t.execute(operands[0], slices.Contains(shells, program), at)
	case program == "go" && len(operands) > 1 && operands[0] == "run":
		t.execute(operands[1], false, at)
	case strings.Contains(call.Words[0], "/"):
		t.execute(call.Words[0], false, at)
	default:
		t.execute(strings.ReplaceAll(program, ".", "/")+".py", false, at) // From `python -m`.
	}
}

// stopsByItself reports whether a runner, called exactly as written, gives up at the first failure without saying so.
func stopsByItself(call testreport.Call) bool {
	switch call.Runner() {
	case "cargo":
		return !call.Has("--no-fail-fast")
	case "mvn", "gradle":
		return true
	}
	return call.Has("-failfast", "--failfast", "--fail-fast", "--stop-on-failure", "-f")
}

func (t *tracer) execute(name string, isShell bool, at position) {
	// Scripts find their neighbours through variables, whose values are not known.
	relative := name[strings.LastIndex(name, "$")+1:]
	name = path.Join(at.dir, relative)
	text := t.read(name)
	if text == "" && at.inScript != "" {
		name = path.Join(path.Dir(at.inScript), relative)
		text = t.read(name)
	}
	t.programGates = t.programGates || at.gates
	switch {
	case checkName().MatchString(name) && (!at.captured || at.inScript != ""): // Even if it is yet to be written.
		t.scripts[name] = Settings
	case text != "" && (checkName().MatchString(name) || isShell && assertsInShell().MatchString(text)):
		t.scripts[name] = Doubtful
	case text == "" || at.captured || at.inScript != "":
		return
	default:
		t.scripts[name] = Doubtful
	}
	if !isShell && !shellProgram().MatchString(text) {
		t.scriptGates = t.scriptGates || at.gates && t.scripts[name] == Settings
	} else if t.firstVisit(name) {
		if firstLine, _, _ := strings.Cut(text, "\n"); strings.HasPrefix(firstLine, "#!") && strings.Contains(firstLine, " -e") {
			text = "set -e\n" + text
		}
		at.nested, at.inScript = true, name
		t.script(text, at)
	}
}

func (t *tracer) packageManager(call testreport.Call, operands []string, at position) {
	for _, flag := range []string{"--prefix", "--cwd", "--dir", "-C"} {
		if i := slices.Index(call.Words, flag); i > 0 && i+1 < len(call.Words) {
			at.dir = path.Join(at.dir, call.Words[i+1])
			operands = slices.DeleteFunc(operands, func(word string) bool { return word == call.Words[i+1] })
		}
	}
	if len(operands) > 1 && (operands[0] == "run" || operands[0] == "run-script") {
		operands = operands[1:]
	}
	if len(operands) == 0 || !t.firstVisit("npm", at.dir, operands[0]) {
		return
	}
	var manifest struct{ Scripts map[string]string }
	_ = json.Unmarshal([]byte(t.read(path.Join(at.dir, "package.json"))), &manifest) // A broken one has no scripts.
	name := cmp.Or(map[string]string{"t": "test"}[operands[0]], operands[0])
	steps := []string{"pre" + name, name, "post" + name}
	// Workspaces' scripts are not followed, and a failing one stops the rest.
	t.scriptGates = t.scriptGates || call.Has("-r", "--recursive", "--workspaces", "-ws", "workspaces")
	for i, step := range steps {
		t.npmScripts[step] = true
		inner := at
		inner.nested = true
		inner.gates = at.gates || slices.ContainsFunc(steps[i+1:], func(later string) bool { return manifest.Scripts[later] != "" })
		t.script(manifest.Scripts[step], inner)
	}
	if manifest.Scripts[name] == "" { // yarn and pnpm also start installed programs.
		t.LacksEntryPoint = t.LacksEntryPoint || !at.nested && name == "test"
		at.nested = true
		t.script(strings.Join(operands, " "), at)
	}
}
