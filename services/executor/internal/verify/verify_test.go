package verify

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/files/snapshot"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/executor/internal/workspace"
)

type files map[string]string

const gone = "\x00gone"

// bench runs real commands in real copies, without a sandbox.
type bench struct {
	*testing.T
	store snapshot.MemoryStore
	base  string
	mu    sync.Mutex
	// opened lists the trees that were copied.
	opened []string
}

func newBench(t *testing.T, base files) *bench {
	b := &bench{T: t}
	b.base = b.with(base)
	return b
}

// with returns the base with changes.
func (b *bench) with(changes files) string {
	editor := snapshot.NewEditor(&b.store, b.base)
	for path, content := range changes {
		editor.SetFile(path, 0o644, []byte(content))
		if content == gone {
			editor.Remove(path)
		}
	}
	id, err := editor.Commit(b.Context())
	require.NoError(b, err)
	return id
}

type folder struct{ dir, scratch string }

func (b *bench) open(ctx context.Context, id string, _ bool) (Copy, error) {
	b.mu.Lock()
	b.opened = append(b.opened, id)
	b.mu.Unlock()
	f := folder{b.TempDir(), b.TempDir()}
	return f, snapshot.Restore(ctx, &b.store, f.dir, "", id, snapshot.Options{})
}

func (f folder) Run(ctx context.Context, _, command string, output io.Writer) (int, error) {
	cmd := exec.CommandContext(ctx, "bash", "-c", command)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = f.dir, append(os.Environ(), "TMPDIR="+f.scratch, "CI=true", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1"), output, output
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	err := cmd.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode(), nil
	}
	return 0, err
}

func (f folder) Watch(_ context.Context, paths []string) (func() []string, error) {
	return workspace.WatchFolder(f.dir, paths)
}

func (f folder) Close() error { return nil }

func (b *bench) verify(changes files, req *executorv1.VerifyRequest) *harnessv1.Verification {
	b.Helper()
	req.Snapshot = b.with(changes)
	req.Environment = &executorv1.Environment{BaseSnapshot: b.base, Protect: req.GetEnvironment().GetProtect()}
	v, err := Run(b.Context(), &b.store, b.open, req)
	require.NoError(b, err)
	return v
}

func TestChecksSeeOnlyTheDeliverable(t *testing.T) {
	b := newBench(t, files{".gitignore": "local/\n", "answer": "41\n"})
	req := &executorv1.VerifyRequest{Commands: []string{"cat local/answer answer 2>/dev/null | grep 42"}}
	require.False(t, b.verify(nil, req).Passed)

	v := b.verify(files{"local/answer": "42\n"}, req)
	require.False(t, v.Passed)
	require.Equal(t, []string{"local/"}, v.LeftBehind)
	require.Equal(t, b.base, v.Snapshot)

	v = b.verify(files{"answer": "42\n"}, req)
	require.True(t, v.Passed)
	require.Equal(t, "42\n", v.Checks[0].Output)
	require.Len(t, v.Changes, 1)
	require.Len(t, v.GitTree, 40)
}

func TestChangesThatFailOnlyTogetherAreRefused(t *testing.T) {
	b := newBench(t, files{"lib.sh": "greet() { echo hi; }\n", "test.sh": "set -e; . ./lib.sh; for use in use-*; do . ./$use; done\n", "use-a": "greet\n"})
	renames, calls := files{"lib.sh": "hello() { echo hi; }\n", "use-a": "hello\n"}, files{"use-b": "greet\n"}
	req := &executorv1.VerifyRequest{Commands: []string{"sh test.sh"}}
	require.True(t, b.verify(renames, req).Passed)
	require.True(t, b.verify(calls, req).Passed)

	merged, conflicts, err := snapshot.Merge(t.Context(), &b.store, b.base, b.with(renames), b.with(calls))
	require.NoError(t, err)
	require.Empty(t, conflicts)
	req.Snapshot = merged
	v, err := Run(t.Context(), &b.store, b.open, req)
	require.NoError(t, err)
	require.False(t, v.Passed)
	require.Contains(t, v.Checks[0].Output, "greet")
}

func TestRulesRefuseWithoutRunningAnything(t *testing.T) {
	const markers = "<<<<<<< HEAD\na\n=======\nb\n>>>>>>> topic\n"
	b := newBench(t, files{
		snapshot.SubmodulesFile: string(snapshot.EncodeSubmodules([]snapshot.Submodule{{Path: "lib", Commit: "c"}})),
		".gitignore":            "dist\n", "lib/a": "1", "ci/run": "1", "guide.md": markers,
	})
	v := b.verify(files{
		"lib/a": "2", "library": "2", "ci/run": gone, "dist/app": "1", snapshot.SubmodulesFile: gone, "main.go": markers, "guide.md": markers + "more\n",
		"testdata/fixture": markers, "a_test.go": markers, "b_test.go": "<<<<<<< ours\n",
	}, &executorv1.VerifyRequest{
		Environment: &executorv1.Environment{Protect: []string{"ci/**"}},
		Artifacts:   []string{"./library", "report.md", "dist/app", "../x"}, Conflicts: []string{"a_test.go"},
	})
	require.False(t, v.Passed)
	want := []string{
		"ci/run is protected", "lib/a is in the submodule lib", "report.md is missing", "dist/app is ignored", "../x is not a path",
		"a_test.go has conflict markers", "b_test.go has conflict markers", "main.go has conflict markers",
	}
	require.Len(t, v.Violations, len(want), v.Violations)
	for i := range want {
		require.Contains(t, v.Violations[i], want[i])
	}
	require.True(t, b.verify(files{"new": "1"}, &executorv1.VerifyRequest{}).Passed)
	require.Empty(t, b.opened)
}

func TestOutputIsTheEndAndValidText(t *testing.T) {
	check := newBench(t, nil).verify(nil, &executorv1.VerifyRequest{Commands: []string{`yes 中 | head -c 99999; printf '\0\377end'; exit 3`}}).Checks[0]
	require.EqualValues(t, 3, check.ExitCode)
	require.True(t, utf8.ValidString(check.Output))
	require.NotContains(t, check.Output, "\x00")
	require.True(t, strings.HasSuffix(check.Output, "end"))
	require.Less(t, len(check.Output), 16<<10)
}

func TestOnlyAMissingProgramOrBadSyntaxIsUnrunnable(t *testing.T) {
	t.Parallel()
	b := newBench(t, files{"Makefile": "test:\n\tno-such-program\n", "plain.sh": "true"})
	for command, unrunnable := range map[string]bool{
		"no-such-program --flag": true, "true && sh -c no-such-program": true, "env no-such-program": true, "make test": true,
		"/no/such/program": true, ".venv/bin/pytest": true, "python3 -S -m pytest": true, "echo 'open": true, "true && fi": true,
		"false": false, "./new.sh": false, "sh -c ./new.sh": false, "bash new.sh": false, "sh new.sh": false, "./plain.sh": false,
		"python3 -S new.py": false, "python3 -S -m new": false, "make new": false, "echo 'x: not found'; false": false,
	} {
		require.Equal(t, unrunnable, b.verify(nil, &executorv1.VerifyRequest{Commands: []string{command}}).Checks[0].Unrunnable, command)
	}
}

func (b *bench) baseline(req *executorv1.VerifyRequest) *executorv1.VerifyResponse {
	b.Helper()
	req.Environment = &executorv1.Environment{BaseSnapshot: b.base}
	response, _, err := Baseline(b.Context(), &b.store, b.open, req, nil, false)
	require.NoError(b, err)
	return response
}

func TestStartOnlyStopsSoonAndFailsOnlyWhatCannotStart(t *testing.T) {
	t.Parallel()
	b := newBench(t, nil)
	require.True(t, b.baseline(&executorv1.VerifyRequest{StartOnly: true, Commands: []string{"false", "sleep 600", "./new.sh"}}).Verification.Passed)
	v := b.baseline(&executorv1.VerifyRequest{StartOnly: true, Commands: []string{"no-such-program"}}).Verification
	require.False(t, v.Passed)
	require.True(t, v.Checks[0].Unrunnable)
	require.False(t, b.baseline(&executorv1.VerifyRequest{BaselineOnly: true, Suite: "no-such-program"}).Verification.Passed)
}
