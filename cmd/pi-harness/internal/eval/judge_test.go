package eval

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/remoterun"
)

// judged runs the judge's script as a workspace would, with these files beside it.
func judged(t *testing.T, script string, files map[string]string) (output string, passed bool) {
	dir := t.TempDir()
	require.NoError(t, os.MkdirAll(filepath.Join(dir, remoterun.Folder), 0o755))
	for name, text := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, remoterun.Folder, name), []byte(text), 0o644))
	}
	command := exec.Command("bash", "-c", prepare+script)
	command.Dir, command.Env = dir, append(os.Environ(), "TMPDIR="+t.TempDir(), "LC_ALL=C")
	printed, err := command.CombinedOutput()
	return string(printed), err == nil
}

func TestUnittestIsReadWhateverATestSaysOrPrints(t *testing.T) {
	const test = `python3 -u - -v <<'EOF'
import unittest
class T(unittest.TestCase):
    def test_docstring(self): "Subtracts."
    def test_fails(self): self.fail()
    def test_plain(self): pass
    def test_prints(self): print("working")
    def test_prints_ok_and_fails(self): print("ok"); self.fail()
    @unittest.skip("later")
    def test_skipped(self): "Skips."
unittest.main()
EOF`
	output, passed := judged(t, byName, map[string]string{"test": test, "must-pass": "test_docstring\ntest_plain\ntest_prints\n"})
	require.True(t, passed, output)
	output, passed = judged(t, byName, map[string]string{"test": test, "must-pass": "test_fails\ntest_prints_ok_and_fails\ntest_skipped\n"})
	require.False(t, passed)
	for _, name := range []string{"test_fails", "test_prints_ok_and_fails", "test_skipped"} {
		require.Contains(t, output, "did not pass: "+name+"\n")
	}
}

func TestAMissingTestRunnerIsNotTheAgentsFailure(t *testing.T) {
	for command, want := range map[string]string{
		"pytset tests":                    "pytset",
		"./to-be-written.sh":              "",
		"PATH=bin:$PATH to-be-written":    "",
		"python3 -m module_to_be_written": "",
	} {
		for _, script := range []string{byStatus, byName} {
			output, passed := judged(t, script, map[string]string{"test": command, "must-pass": "a\n"})
			require.False(t, passed)
			require.Equal(t, want, missingRunner(command, output), output)
		}
	}
	require.Equal(t, "pytest", missingRunner("python3 -m pytest -rA", "/usr/bin/python3: No module named pytest\n"))
}
