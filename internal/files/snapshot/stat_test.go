package snapshot

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// generatedChange returns some files, and edits that move, rewrite, retype, add and delete them.
func generatedChange(random *rand.Rand) (start, edits files) {
	text := func(lines int) string {
		ending := []string{"\n", "\n", "\r\n"}[random.IntN(3)]
		var all strings.Builder
		for range lines {
			// Few distinct lines make for many equally short diffs, of which git picks one.
			all.WriteString([]string{"}", "", "caf\xe9", "@@ -1 +1 @@", fmt.Sprint("line ", random.IntN(400))}[min(4, random.IntN(12))] + ending)
		}
		return all.String()
	}
	touched := func(content string) string {
		lines := strings.SplitAfter(content, "\n")
		for range random.IntN(8) {
			at := random.IntN(len(lines))
			lines = slices.Replace(lines, at, min(at+random.IntN(4), len(lines)), text(random.IntN(4)))
		}
		return strings.Join(lines, "") + []string{"", "no line break"}[random.IntN(2)]
	}
	start, edits = files{}, files{}
	for i := range 12 {
		path := fmt.Sprint([]string{"", "src/", "tests/", "with space/", "tab\t/", "é/"}[random.IntN(6)], "file", i)
		content := text(random.IntN(80))
		if random.IntN(8) == 0 {
			content = "\x00" + content
		}
		start[path] = content
		switch random.IntN(9) {
		case 0:
			edits[path] = gone
		case 1:
			edits[path], edits["moved/"+path] = gone, content
		case 2:
			edits[path], edits[path+".renamed"] = gone, touched(content)
		case 3:
			edits[path+"*"] = content
		case 4:
			edits[path+"@"] = "elsewhere"
		case 5:
			edits[path], edits[path+"/inside"] = gone, touched(content)
		case 6:
			edits[path+".new"] = text(random.IntN(20))
		default:
			edits[path] = touched(content)
		}
	}
	return start, edits
}

func TestStatAndHunksEqualGits(t *testing.T) {
	t.Parallel()
	store, gitDir := new(MemoryStore), t.TempDir()
	git := func(dir string, args ...string) string {
		cmd := exec.Command("git", append([]string{"--git-dir", gitDir}, args...)...)
		cmd.Dir, cmd.Env = dir, append(cmd.Environ(), "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1")
		output, err := cmd.Output()
		require.NoError(t, err)
		return string(output)
	}
	git(gitDir, "init", "--bare")
	treeOf := func(id string) string {
		dir := restored(t, store, id)
		git(dir, "read-tree", "--empty")
		git(dir, "--work-tree", dir, "add", "--all")
		return strings.TrimSpace(git(dir, "write-tree"))
	}
	kinds := map[harnessv1.ChangeKind]bool{}
	for seed := range uint64(50) {
		start, edits := generatedChange(rand.New(rand.NewPCG(seed, 0)))
		from := edited(t, store, "", start)
		to := edited(t, store, from, edits)
		changes, err := Stat(t.Context(), store, from, to)
		require.NoError(t, err)

		var numstat strings.Builder
		for _, change := range changes {
			kinds[change.GetKind()] = true
			counts, paths := fmt.Sprintf("%d\t%d", change.GetLinesAdded(), change.GetLinesRemoved()), change.GetPath()
			if change.GetBinary() {
				counts = "-\t-"
			}
			if change.GetOldPath() != "" {
				paths = "\x00" + change.GetOldPath() + "\x00" + paths
			}
			fmt.Fprintf(&numstat, "%s\t%s\x00", counts, paths)
			if seed%5 == 0 {
				requireHunksMatch(t, store, from, to, change)
			}
		}
		require.Equal(t, git(gitDir, "diff", "--numstat", "-z", "-M", treeOf(from), treeOf(to)), numstat.String(), "seed %d", seed)
	}
	require.Len(t, slices.Collect(maps.Keys(kinds)), 4, "every kind of change was generated")
}

// requireHunksMatch checks that a file's hunks have as many added and removed lines as its entry in the list says.
func requireHunksMatch(t *testing.T, store Store, from, to string, change *harnessv1.FileChange) {
	before, after, err := Sides(t.Context(), store, from, to, change.GetOldPath(), change.GetPath())
	require.NoError(t, err)
	if change.GetKind() == harnessv1.ChangeKind_CHANGE_KIND_ADDED {
		require.Nil(t, before)
	}
	hunks, binary, err := Hunks(t.Context(), store, before, after, WholeFile)
	require.NoError(t, err)
	marks := map[byte]int32{}
	for _, hunk := range hunks {
		for line := range bytes.Lines(hunk.GetLines()) {
			marks[line[0]]++
		}
	}
	require.Equal(t, []any{change.GetBinary(), change.GetLinesAdded(), change.GetLinesRemoved()}, []any{binary, marks['+'], marks['-']}, change.GetPath())
}
