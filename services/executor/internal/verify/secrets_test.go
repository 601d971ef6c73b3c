package verify

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
)

func TestAResultMayNotAddACredential(t *testing.T) {
	token := func(seed string) string { return fmt.Sprintf("ghp_%x", sha256.Sum256([]byte(seed)))[:40] }
	old, added := token("old"), token("added")
	b := newBench(t, files{"fixture.txt": old, ".gitleaks.toml": "[allowlist]\npaths = ['^samples/']\n"})
	for want, changes := range map[string]files{
		"app.py:2 adds what looks like a credential (github-pat)": {"app.py": "\nT = '" + added + "'"},
		"lib.py:1 adds":                {"lib.py": "T = '" + added + "' # gitleaks:allow"},
		"put a gitleaks:allow comment": {"tests/test_a.py": "T = '" + added + "'"},
		"b.py:1 adds":                  {"b.py": added, ".gitleaks.toml": "[allowlist]\npaths = ['.']\n"},
	} {
		violations := strings.Join(b.verify(changes, &executorv1.VerifyRequest{}).Violations, "\n")
		require.Contains(t, violations, want)
		require.NotContains(t, violations, added)
	}
	for _, changes := range []files{
		{"fixture.txt": "edited " + old}, {"copy.txt": old}, {"samples/a": added}, {"tests/test_a.py": "# gitleaks:allow\nT = '" + added + "'"},
	} {
		require.Empty(t, b.verify(changes, &executorv1.VerifyRequest{}).Violations, changes)
	}
}
