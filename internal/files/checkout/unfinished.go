package checkout

import (
	"fmt"
	"os"
	"path/filepath"
)

// operations maps what git leaves in its folder during an operation to that operation's command. Earlier rows win,
// since a rebase picks and merges as it goes.
var operations = []struct{ marker, command string }{
	{"rebase-apply/applying", "am"},
	{"rebase-apply", "rebase"},
	{"rebase-merge", "rebase"},
	{"MERGE_HEAD", "merge"},
	{"CHERRY_PICK_HEAD", "cherry-pick"},
	{"REVERT_HEAD", "revert"},
}

// checkNothingUnfinished refuses a working tree that is halfway through a git operation. Its conflict markers would
// be delivered as the user's own work, and a merge would lose its second parent.
func checkNothingUnfinished(repo repository, index []indexEntry) error {
	const otherwise = "or start from a commit with --ref"
	for _, operation := range operations {
		if _, err := os.Lstat(filepath.Join(repo.gitDir, operation.marker)); err == nil {
			return fmt.Errorf("%s has an unfinished %s: finish it with `git %[2]s --continue`, give it up with `git %[2]s --abort`, %s",
				repo.Dir, operation.command, otherwise)
		}
	}
	// `git stash pop` and `git merge --squash` leave conflicts without a marker.
	for _, entry := range index {
		if entry.tag == 'M' || entry.tag == 'm' {
			return fmt.Errorf("%s has an unresolved conflict in %q: resolve it and `git add` the file, %s", repo.Dir, entry.path, otherwise)
		}
	}
	return nil
}
