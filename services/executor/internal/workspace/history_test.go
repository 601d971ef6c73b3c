package workspace

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/files/checkout"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
)

func TestCommandsSeeTheCheckoutsHistoryAndCannotChangeIt(t *testing.T) {
	inEachTier(t, config.Sandbox{}, func(f *fixture) {
		dir := f.TempDir()
		inCheckout := func(script string) string {
			cmd := exec.Command("sh", "-ec", `git() { command git -c user.name=T -c user.email=t@example.com "$@"; }; `+script)
			cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir}
			output, err := cmd.CombinedOutput()
			require.NoError(f, err, "%s", output)
			return strings.TrimSpace(string(output))
		}
		open := func() *Workspace {
			source, err := checkout.Import(f.Context(), dir, f.store, checkout.ImportOptions{LendHistory: true})
			require.NoError(f, err)
			source.Local.Env = plainHost().Env
			return f.openIn(source.Snapshot, &executorv1.Environment{BaseSnapshot: source.Snapshot, Local: source.Local})
		}
		inCheckout(`git init -qb work; echo 0 > a; git add a; git commit -qm 0; git tag -am v1 v1; git update-ref refs/remotes/origin/main HEAD
for i in $(seq 22); do echo $i >> a; git commit -qam $i; done`)
		const questions = "git describe; git blame a; git diff origin/main; git log --oneline; git status --short"

		w := open()
		assert.Equal(f, inCheckout(questions), f.succeeds(w, questions))
		assert.Empty(f, f.fails(w, "git config remote.origin.url"))
		f.fails(w, `rm -r "$(cat .git/objects/info/alternates)/pack"`)
		f.succeeds(w, "git gc -q && git checkout -q v1")
		captured := f.capture(w)
		assert.NotContains(f, captured.Changed, checkout.AlternatesFile)
		assert.Equal(f, "v1\n23", f.succeeds(f.openIn(captured.Snapshot, w.spec.Environment), "git describe; git rev-list --count work"))

		inCheckout("git commit -q --allow-empty -m new")
		w = open()
		require.NoError(f, os.RemoveAll(dir+"/.git"))
		assert.Regexp(f, "(?s)only the latest commits.*\nnew$", f.succeeds(w, "git log -1 --format=%s"))
	})
}
