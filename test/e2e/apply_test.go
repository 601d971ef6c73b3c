package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestApplyMergesAroundTheUsersEdits(t *testing.T) {
	t.Parallel()
	s, dir := use(t, shared[modes[1]]), repository(t, map[string]string{"list": "1\n2\n3\n4\n5\n", "old": "x\n"})
	run := func(check string) string {
		goal := s.coding("sed -i s/1/one/ list; rm old; echo y > new")
		return strings.TrimSpace(s.cli(dir, 0, "run", "--detach", "--pipeline", "solo", "--accept", check, goal).stdout)
	}
	id, refused := run("test -f new"), run("false")
	s.finish(id, succeeded)
	s.finish(refused, failed)
	require.Contains(t, s.cli(dir, 1, "apply", refused).all, "has no result")

	other := repository(t, map[string]string{"unrelated": "z\n"})
	require.Contains(t, s.cli(other, 2, "apply", id).all, "--repo")
	require.Empty(t, sh(t, other, "git status --short"))

	sh(t, dir, "sed -i s/1/mine/ list")
	require.Contains(t, s.cli(dir, 1, "apply", id).all, "your own edits to list conflict")
	require.Equal(t, " M list\n", sh(t, dir, "git status --short"))

	sh(t, dir, "git checkout -q list; sed -i s/5/five/ list")
	require.NotContains(t, s.cli(dir, 0, "apply", id).all, "not verified")
	require.Equal(t, " M list\n D old\n?? new\none\n2\n3\n4\nfive\n", sh(t, dir, "git status --short; cat list"))
	require.Contains(t, s.cli(other, 0, "apply", id, "--repo", dir).all, "nothing to apply")

	sh(t, dir, "git checkout -q .; rm new")
	require.Contains(t, s.cli(dir, 0, "apply", refused, "--unverified").all, "not verified")
	require.FileExists(t, dir+"/new")
}
