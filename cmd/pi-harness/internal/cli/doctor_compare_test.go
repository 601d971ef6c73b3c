package cli

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCompareNamesTheTestsThatDifferAndWhatWasLeftOut(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	require.Contains(t, s.exits(exitUsage, "doctor", "--compare").stderr, "--suite")
	require.Contains(t, s.exits(exitFailed, "doctor", "--compare", "--suite", "false").stdout, "nothing to compare")

	s.write(filepath.Join(s.dir, ".gitignore"), "*.csv\n__pycache__\n")
	s.write(filepath.Join(s.dir, "rows.csv"), "1\n")
	s.write(filepath.Join(s.dir, "test_a.py"), `import unittest
class A(unittest.TestCase):
    def test_plain(self): pass
    def test_rows(self): open("rows.csv").close()
`)
	output := s.exits(exitFailed, "doctor", "--compare").stdout
	require.Regexp(t, `test_rows.*: passed in the checkout, failed in the sandbox`, output)
	require.NotRegexp(t, `test_plain.* in the checkout`, output)
	require.Contains(t, output, "--include lends one: rows.csv")
	require.Contains(t, s.ok("doctor", "--compare", "--include", "*.csv"), "The results are the same")
	s.exits(exitUsage, "doctor", "--compare", "--include", "../*.csv")
}
