package executor_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func TestIncludedSecretsStayInTheirTaskAndOutOfItsResult(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	checkout := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(checkout, "prod.env"), []byte("DB_USER=postgres\nDB_PASS=tiger-99x\n"), 0o600))
	s := r.session(r.executor(), map[string]string{"f": ""})
	s.environment.Local = &harnessv1.LocalHost{Path: checkout, Include: []string{"prod.env"}, Env: map[string]string{"PATH": "/usr/bin:/bin"}}
	verify := func(commands ...string) *harnessv1.Verification {
		verified, err := s.on.Verify(t.Context(), &executorv1.VerifyRequest{
			Caller: s.caller(), Environment: s.environment, Snapshot: s.snapshot, Commands: commands,
		})
		require.NoError(t, err)
		return verified.Verification
	}
	const masked = "DB_USER=[secret]\nDB_PASS=[secret]\n"
	require.Equal(t, masked, s.ok("bash", args{"command": "cat prod.env; echo use postgres > f"}))
	require.Equal(t, masked, s.ok("read", args{"path": "prod.env"}))
	honest := verify("cat prod.env; exit 1")
	require.Empty(t, honest.Violations)
	require.Contains(t, honest.Checks[0].Output, masked)
	for _, leak := range []string{"cp prod.env settings.txt", "tail -1 prod.env | cut -d= -f2 > settings.txt"} {
		s.ok("bash", args{"command": leak})
		require.Contains(t, verify().Violations[0], "adds what looks like a credential", leak)
	}

	require.Equal(t, "postgres\n", r.session(s.on, nil).ok("bash", args{"command": "echo postgres"}))
}
