package checkout

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/piharness/pi-harness/internal/files/pathname"
	"github.com/piharness/pi-harness/internal/files/snapshot"
)

const (
	authorName  = "Pi-Harness"
	authorEmail = "agents@pi-harness.invalid"

	uncommittedMessage = "Uncommitted work that the task started from\n\nThese changes were in the working tree. No agent wrote them."
	startingMessage    = "Files that the task started from\n\nNo agent wrote them."
)

// committer makes commits from snapshots, under the repository's own line-ending rules and filters.
// The same input gives the same commit.
type committer struct {
	repo       repository
	store      snapshot.Store
	submodules []snapshot.Submodule
	// time is the parent's if zero.
	time time.Time
}

// commitPaths commits the given paths as they are in the snapshot id.
func (c committer) commitPaths(ctx context.Context, parent, id string, paths []string, message string) (string, error) {
	changes := make([]snapshot.Change, len(paths))
	for i, path := range paths {
		entry, err := snapshot.Lookup(ctx, c.store, id, path)
		if err != nil {
			return "", err
		}
		changes[i].Path = path
		if entry.GetKind() != snapshot.Folder {
			changes[i].New = entry
		}
	}
	return c.commit(ctx, parent, changes, message)
}

// commit returns parent itself if the changes leave its tree as it is.
func (c committer) commit(ctx context.Context, parent string, changes []snapshot.Change, message string) (string, error) {
	scratch, remove, err := c.repo.scratch()
	if err != nil {
		return "", err
	}
	defer remove()
	scratch, err = withCleanFiltersApart(ctx, scratch)
	if err != nil {
		return "", err
	}

	var removed, added, gitlinks []string
	staged := snapshot.Staged(c.store)
	editor := snapshot.NewEditor(staged, "")
	for _, change := range changes {
		switch submodule := c.submoduleOf(change.Path); {
		case submodule != nil && submodule.Commit != "":
			gitlinks = append(gitlinks, gitlinkMode+" "+submodule.Commit+"\t"+submodule.Path)
		case submodule != nil:
		case change.New == nil:
			removed = append(removed, change.Path)
		default:
			added = append(added, change.Path)
			editor.Set(change.Path, change.New)
		}
	}
	files, err := editor.Commit(ctx)
	if err != nil {
		return "", err
	}
	if err := snapshot.Restore(ctx, staged, scratch.Dir, "", files, snapshot.Options{}); err != nil {
		return "", err
	}
	if err := readTree(ctx, scratch, parent); err != nil {
		return "", err
	}
	if err := updateIndex(ctx, scratch, removed, "--force-remove", "--stdin"); err != nil {
		return "", err
	}
	if err := updateIndex(ctx, scratch, added, "--add", "--replace", "--stdin"); err != nil {
		return "", err
	}
	if err := updateIndex(ctx, scratch, slices.Compact(gitlinks), "--index-info"); err != nil {
		return "", err
	}
	// A partial clone lacks the content of files that it has not checked out.
	tree, err := scratch.Run(ctx, "write-tree", "--missing-ok")
	if err != nil {
		return "", err
	}

	var seconds int64
	if parent != "" {
		about, err := scratch.Run(ctx, "rev-list", "--max-count=1", "--no-commit-header", "--format=%T %ct", parent, "--")
		if err != nil {
			return "", err
		}
		parentTree, date, _ := strings.Cut(about, " ")
		if parentTree == tree {
			return parent, nil
		}
		seconds, _ = strconv.ParseInt(date, 10, 64) // A commit with no readable date counts as one from 1970.
	}
	if !c.time.IsZero() {
		seconds = c.time.Unix()
	}
	message = strings.TrimSpace(strings.ReplaceAll(message, "\x00", ""))
	return repository{Repo: scratch}.commitTree(ctx, tree, message, time.Unix(seconds, 0), strings.Fields(parent)...)
}

func (c committer) submoduleOf(path string) *snapshot.Submodule {
	for i, submodule := range c.submodules {
		if pathname.Within(path, submodule.Path) {
			return &c.submodules[i]
		}
	}
	return nil
}

// commitMessage gives text a subject of at most 72 characters, and loses none of it.
func commitMessage(text string) string {
	const width = 72
	text = strings.ReplaceAll(text, "\r\n", "\n")
	subject, body, _ := strings.Cut(text, "\n")
	if letters := []rune(subject); len(letters) > width {
		subject, body = string(letters[:width-1]), text
		if space := strings.LastIndexByte(subject, ' '); space > len(subject)/2 {
			subject = subject[:space]
		}
		subject += "…"
	}
	return strings.TrimSpace(subject + "\n\n" + strings.TrimLeft(body, "\n"))
}
