package snapshot

import (
	"context"
	"crypto/sha256"
	"strconv"
	"strings"

	"github.com/piharness/pi-harness/internal/files/git"
	"github.com/piharness/pi-harness/internal/files/pathname"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// Stat lists the files that differ between two snapshots, with the renames and line counts of `git diff --stat -M`.
// The result may be shared with other callers, so it must not be changed.
func Stat(ctx context.Context, store Store, from, to string) ([]*harnessv1.FileChange, error) {
	s := cached(store)
	key := memoKey{s.tenant, sha256.Sum256([]byte(from + " " + to))}
	if files, ok := s.stats.get(key); ok {
		return files, nil
	}
	changes, err := DiffContent(ctx, s, from, to)
	if err != nil || len(changes) == 0 {
		return nil, err
	}
	var numstat strings.Builder
	if err := diffTree(ctx, s, changes, &numstat, "--numstat", "-z"); err != nil {
		return nil, err
	}
	files := parseNumstat(git.Split(numstat.String()), changes)
	const bytesPerFile = 300
	s.stats.put(key, files, int64(len(files))*bytesPerFile)
	return files, nil
}

// parseNumstat reads records of the form ADDED\tREMOVED\tPATH. A rename has no path there, and its two paths follow.
func parseNumstat(records []string, changes []Change) []*harnessv1.FileChange {
	byPath := make(map[string]Change, len(changes))
	for _, change := range changes {
		byPath[change.Path] = change
	}
	var files []*harnessv1.FileChange
	for len(records) > 0 {
		fields := strings.SplitN(records[0], "\t", 3)
		oldPath, path := fields[2], fields[2]
		records = records[1:]
		if path == "" {
			oldPath, path, records = records[0], records[1], records[2:]
		}
		file := describeSides(Change{Path: path, Old: byPath[oldPath].Old, New: byPath[path].New})
		if oldPath != path {
			file.Kind, file.OldPath = harnessv1.ChangeKind_CHANGE_KIND_RENAMED, QuotePath(oldPath)
			file.Test = file.Test || pathname.IsTest(oldPath)
		}
		// A binary file has dashes for its counts.
		added, _ := strconv.ParseInt(fields[0], 10, 32)
		removed, _ := strconv.ParseInt(fields[1], 10, 32)
		file.LinesAdded, file.LinesRemoved, file.Binary = int32(added), int32(removed), fields[0] == "-"
		files = append(files, file)
	}
	return files
}

func describeSides(change Change) *harnessv1.FileChange {
	file := describePath(change)
	if change.Old != nil {
		file.OldSize, file.OldMode = contentSize(change.Old), gitMode(change.Old)
	}
	if change.New != nil {
		file.Size, file.Mode = contentSize(change.New), gitMode(change.New)
	}
	return file
}
