package executor_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/core/config"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func TestAChangeToAForbiddenPathUndoesTheWholeCall(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	s := r.session(r.executor(), map[string]string{
		".gitignore": "*.pyc\n", "tests/t.py": "assert", "tests/golden.pyc": "tracked", "src/a": "0", "src/link": "-> ../tests/t.py",
	})
	s.environment.Protect, s.policy.WritePaths = []string{"tests/**"}, []string{"src", "tests"}
	start := s.snapshot
	for _, call := range []*executorv1.CallRequest{
		s.request("bash", args{"command": "echo 1 > src/a; echo pass > tests/t.py"}),
		s.request("bash", args{"command": "mv tests src/"}),
		s.request("bash", args{"command": "echo > tests/golden.pyc"}),
		s.request("bash", args{"command": "touch elsewhere"}),
		s.request("write", args{"path": "tests/t.py", "content": "pass"}),
		s.request("edit", args{"path": "src/link", "oldText": "assert", "newText": "pass"}),
	} {
		result := s.send(call).GetResult()
		require.True(t, result.Denied, call.Arguments)
		require.Contains(t, result.Output, "was undone")
		require.Equal(t, start, s.snapshot)
	}
	require.Equal(t, "0assert", s.ok("bash", args{"command": "cat src/a tests/t.py; touch tests/cache.pyc; echo 1 > src/a"}))
	require.Equal(t, "1\n", s.stored("src/a"))
}

func TestRulesDenyOrWaitForApprovalOfTheExactCall(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.config.Policy.Rules = []config.Rule{{When: `path == ".env"`, Action: "deny", Reason: "it holds keys"}}
	s := r.session(r.executor(), map[string]string{".env": "x", "alias": "-> .env"})
	s.policy = &harnessv1.Policy{Tools: []string{"read", "bash"}, Commands: []string{"echo *"}, Rules: []*harnessv1.Rule{
		{When: `command.contains("release")`, Action: "ask", Reason: "releases need a person"},
	}}
	for _, path := range []string{".env", "./a/../.env", "alias"} {
		require.Equal(t, "Denied: it holds keys.", s.fails("read", args{"path": path}))
	}
	require.Contains(t, s.fails("write", args{"path": "a", "content": ""}), "may not use")
	require.Contains(t, s.fails("bash", args{"command": "echo $(cat .env)"}), `"cat .env" is not allowed`)

	req := s.request("bash", args{"command": "echo release 1"})
	approval := s.send(req).GetApproval()
	require.Equal(t, `bash {"command":"echo release 1"}: releases need a person`, approval)
	other := s.request("bash", args{"command": "echo release 2"})
	other.Approvals, req.Approvals = []string{approval}, []string{approval}
	require.NotEmpty(t, s.send(other).GetApproval())
	require.Equal(t, "release 1\n", s.send(req).GetResult().GetOutput())
}

func TestCommandToolsGetTheirSecretsAndOutputHidesThem(t *testing.T) {
	t.Setenv("TEST_DEPLOY_KEY", "made-up-deploy-key")
	r := newRig(t)
	r.config.Tools = map[string]config.Tool{
		"show": {Effect: "read", Env: []string{"TEST_DEPLOY_KEY"}, Command: `cat; echo " $TEST_DEPLOY_KEY"; ! touch f 2>/dev/null`,
			Parameters: map[string]any{"type": "object", "properties": map[string]any{"n": map[string]any{"type": "integer"}}}},
	}
	s := r.session(r.executor(), map[string]string{"leak": "key=made-up-deploy-key"})
	require.Equal(t, `{"n":7} [secret]`+"\n", s.ok("show", args{"n": "7"}))
	require.Equal(t, "unset\n", s.ok("bash", args{"command": "echo ${TEST_DEPLOY_KEY-unset}"}))
	require.Equal(t, "key=[secret]", s.ok("read", args{"path": "leak"}))

	verified, err := s.on.Verify(t.Context(), &executorv1.VerifyRequest{
		Caller: s.caller(), Environment: s.environment, Snapshot: s.snapshot, Commands: []string{"cat leak; exit 1"},
	})
	require.NoError(t, err)
	require.False(t, verified.Verification.Passed)
	require.Equal(t, "key=[secret]", verified.Verification.Checks[0].Output)
	require.Empty(t, verified.Verification.Violations)

	require.Contains(t, s.fails("write", args{"path": "leak", "content": "key=[secret]\n"}), "is a mask")
	require.Contains(t, s.fails("bash", args{"command": "echo 'key=[secret]' > leak"}), "is a mask")
	other := r.session(s.on, nil)
	other.ok("bash", args{"command": "echo made-up-deploy-key > settings"})
	verified, err = s.on.Verify(t.Context(), &executorv1.VerifyRequest{Caller: other.caller(), Environment: other.environment, Snapshot: other.snapshot})
	require.NoError(t, err)
	require.Contains(t, verified.Verification.Violations[0], "settings:1 adds what looks like a credential (a configured or included secret)")
}
