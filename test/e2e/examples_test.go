package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/scripted"
)

func example(t *testing.T, name string) string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join("../../examples", name))))
	sh(t, dir, "git init -q && git add -A && git commit -qm start")
	return dir
}

func writing(path, content string) scripted.Script {
	return scripted.Steps(scripted.Call("write", scripted.Args{"path": path, "content": content}), scripted.Text("Wrote "+path+"."))
}

func changed(t *testing.T, dir string) []string {
	return strings.Fields(sh(t, dir, "git diff --name-only HEAD "+resultBranch(t, dir)))
}

func TestExampleFixCI(t *testing.T) {
	t.Parallel()
	s, dir := use(t, shared[modes[0]]), example(t, "fix-ci")
	s.cli(dir, 0, "run", "--pipeline", "fix-ci", s.coding("sed -i 's/, 3)/, 2)/' test_pages.py", `sed -i 's|items // per_page|-(-items // per_page)|' pages.py`))
	require.Equal(t, []string{"pages.py"}, changed(t, dir))
}

func TestExampleParallelRefactor(t *testing.T) {
	t.Parallel()
	s, dir := use(t, shared[modes[1]]), example(t, "parallel-refactor")
	s.cli(dir, 0, "run", "--pipeline", "refactor", s.goal(team{"coder": func(r *scripted.Request) scripted.Reply {
		if r.Mentions("greetings.py only") {
			return writing("greetings.py", "def greet(name: str) -> str:\n    return f\"Hello, {name}!\"\n")(r)
		}
		return writing("prices.py", "def price(cents: int) -> str:\n    return f\"${cents / 100:.2f}\"\n")(r)
	}}))
	require.Equal(t, []string{"greetings.py", "prices.py"}, changed(t, dir))
}

func TestExampleGraph(t *testing.T) {
	t.Parallel()
	s, dir := use(t, shared[modes[1]]), example(t, "graph")
	s.cli(dir, 0, "run", "--pipeline", "feature", s.goal(team{
		"analyst": scripted.Steps(scripted.Text("median(values) returns the middle value.")),
		"coder":   scripted.Steps(scripted.Bash("echo 'from statistics import median' >> averages.py"), scripted.Text("Done.")),
		"writer":  writing("README.md", ">>> from averages import median\n>>> median([1, 2, 6])\n2\n"),
		"tester": writing("test_readme.py", "import doctest, unittest\nclass Readme(unittest.TestCase):\n"+
			"    def test(self): self.assertEqual(doctest.testfile('README.md'), (0, 2))\n"),
	}))
	require.Equal(t, []string{"README.md", "averages.py", "test_readme.py"}, changed(t, dir))
	require.Contains(t, s.requests("writer")[0].Brief(), "returns the middle value")
}

func TestExampleWorker(t *testing.T) {
	program := filepath.Join(t.TempDir(), "worker")
	sh(t, "", "go build -o "+program+" ../../examples/worker")
	inBothModes(t, func(s *site) {
		worker := exec.CommandContext(s.Context(), program)
		worker.Env = s.CLIEnv()
		require.NoError(s, worker.Start())
		s.Cleanup(func() { _ = worker.Wait() })

		dir := repository(s.T, map[string]string{"a.go": "package   a\n"})
		s.cli(dir, notVerified, "run", "--pipeline", "format", s.goal(nil))
		require.Equal(s, "package a\n", sh(s.T, dir, "git show "+resultBranch(s.T, dir)+":a.go"))
	})
}
