package verify

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/files/snapshot"
)

var (
	makeTarget     = regexp.MustCompile(`(?m)^(?:[\w.-]+[ \t]+)*test(?:[ \t]+[\w.-]+)*[ \t]*:(?:[^=]|$)`)
	pythonTestFile = regexp.MustCompile(`^(test_.*|.*_test)\.py$`)
	usesUnittest   = regexp.MustCompile(`(?m)^(import|from) unittest\b`)
)

// DetectTestCommand returns the usual test command of the project at the top of a snapshot, or "" if it has none.
// A language's own runner comes before a Makefile, because its report names each test.
func DetectTestCommand(ctx context.Context, store snapshot.Store, id string) (string, error) {
	p := &project{ctx: ctx, store: snapshot.Cached(store), id: id}
	for _, detect := range []func() string{p.golang, p.cargo, p.node, p.python, p.makefile} {
		if command := detect(); command != "" || p.err != nil {
			return command, p.err
		}
	}
	return "", nil
}

// project reads one snapshot for the length of a call, and keeps the first error.
type project struct {
	ctx   context.Context
	store snapshot.Store
	id    string
	err   error
}

func (p *project) note(err error) {
	if p.err == nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, snapshot.ErrTooLarge) {
		p.err = err
	}
}

func (p *project) has(paths ...string) bool {
	return slices.ContainsFunc(paths, func(path string) bool {
		entry, err := snapshot.Lookup(p.ctx, p.store, p.id, path)
		p.note(err)
		return entry != nil
	})
}

func (p *project) read(paths ...string) []byte {
	var texts [][]byte
	for _, path := range paths {
		text, err := snapshot.ReadFile(p.ctx, p.store, p.id, path, 1<<20)
		p.note(err)
		texts = append(texts, bytes.TrimPrefix(text, []byte("\ufeff")))
	}
	return bytes.Join(texts, []byte("\n"))
}

func (p *project) golang() string {
	if p.has("go.mod") {
		return "go test ./..."
	}
	return ""
}

func (p *project) cargo() string {
	if p.has("Cargo.toml") {
		return "cargo test --workspace"
	}
	return ""
}

func (p *project) node() string {
	var manifest struct{ Scripts struct{ Test string } }
	if json.Unmarshal(p.read("package.json"), &manifest) != nil {
		return ""
	}
	if script := manifest.Scripts.Test; script == "" || strings.Contains(script, "no test specified") {
		return ""
	}
	// npm runs a script whichever tool installed the packages, unless Yarn keeps them outside node_modules.
	if p.has(".pnp.cjs") {
		return "yarn test"
	}
	return "npm test"
}

func (p *project) python() string {
	const pytest = "python3 -m pytest"
	settings := p.read("pyproject.toml", "setup.cfg", "setup.py", "tox.ini", "requirements.txt", "requirements-dev.txt")
	if p.has("pytest.ini", "conftest.py", "tests/conftest.py") || bytes.Contains(settings, []byte("pytest")) {
		return pytest
	}
	for _, folder := range []string{"", "tests", "test"} {
		entries, err := snapshot.ReadDir(p.ctx, p.store, p.id, folder)
		p.note(err)
		var tests []string
		for _, entry := range entries {
			if pythonTestFile.Match(entry.Name) {
				tests = append(tests, strings.TrimPrefix(folder+"/"+string(entry.Name), "/"))
			}
		}
		switch {
		case len(tests) == 0:
		case slices.ContainsFunc(tests, func(file string) bool {
			text := p.read(file)
			return !usesUnittest.Match(text) || !bytes.Contains(text, []byte("TestCase")) ||
				bytes.Contains(text, []byte("pytest")) || strings.HasSuffix(file, "_test.py")
		}):
			return pytest
		case folder == "" || p.has(folder+"/__init__.py"):
			return "python3 -m unittest discover"
		default:
			return "python3 -m unittest discover -s " + folder
		}
	}
	return ""
}

func (p *project) makefile() string {
	if makeTarget.Match(p.read("GNUmakefile", "makefile", "Makefile")) {
		return "make test"
	}
	return ""
}
