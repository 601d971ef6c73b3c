package snapshot

import (
	"context"
	"errors"
	"io/fs"
	"strings"

	"github.com/piharness/pi-harness/internal/files/git"
)

// SubmodulesFile is where an imported snapshot lists the folders that belong to other repositories.
const SubmodulesFile = ".git/pi-harness/submodules"

// Submodule is a folder whose files are in a snapshot and cannot be committed to its repository.
type Submodule struct {
	Path string
	// Commit is what it had checked out. It is empty for a nested repository that is not tracked.
	Commit string
}

// EncodeSubmodules returns the content of SubmodulesFile.
func EncodeSubmodules(submodules []Submodule) []byte {
	records := make([]string, len(submodules))
	for i, submodule := range submodules {
		records[i] = submodule.Commit + " " + submodule.Path
	}
	return []byte(git.Join(records))
}

// Submodules returns those that a starting snapshot lists.
func Submodules(ctx context.Context, store Store, id string) ([]Submodule, error) {
	data, err := ReadFile(ctx, store, id, SubmodulesFile, chunkSize)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var submodules []Submodule
	for _, record := range git.Split(string(data)) {
		commit, path, _ := strings.Cut(record, " ")
		submodules = append(submodules, Submodule{Path: path, Commit: commit})
	}
	return submodules, nil
}
