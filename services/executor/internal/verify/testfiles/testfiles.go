// Package testfiles tells the part of a change that belongs to the tests from the part that is tested. From that it
// makes two trees: the result's code with the old tests, and the old code with the result's tests.
package testfiles

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"github.com/piharness/pi-harness/internal/files/snapshot"
)

// maxText bounds the scripts and settings that are read.
const maxText = 4 << 20

// File is one changed file.
type File struct {
	snapshot.Change
	Role Role
	// A file that holds both code and tests has two more versions, if its tests changed.
	withOldTests, withNewTests []byte
	// mayOnlyBuild marks a build file whose change does not mention tests, though it could alter them.
	mayOnlyBuild bool
}

// ChangesTests reports whether the change to the file can alter what the tests demand.
func (f File) ChangesTests() bool { return f.Role >= Case || f.withOldTests != nil }

// IsDoubtful reports whether the change to the file may be to the tests or to what they test.
func (f File) IsDoubtful() bool { return f.Role == Doubtful || f.mayOnlyBuild }

// Split is a change, file by file.
type Split struct {
	Files []File

	store        snapshot.Store
	base, result string
	// built holds the trees that have been made, by a key that says which files went into them.
	built sync.Map
}

// New sorts the changes from base to result. traces are those of the task's checks, on base.
func New(ctx context.Context, store snapshot.Store, base, result string, changes []snapshot.Change, traces []*Trace) (*Split, error) {
	split := &Split{store: store, base: base, result: result}
	used := merge(traces)
	for _, change := range changes {
		split.Files = append(split.Files, File{Change: change, Role: roleOf(change, used)})
	}
	if err := split.findDoubtful(ctx); err != nil {
		return nil, err
	}
	mixer := mixer{used: used, codeNames: split.addedOrRemovedCode()}
	for i := range split.Files {
		file := &split.Files[i]
		mix := mixer.forFile(*file)
		if mix == nil {
			continue
		}
		before, err := read(ctx, store, base, file.Path)
		if err != nil {
			return nil, err
		}
		after, err := read(ctx, store, result, file.Path)
		if err != nil {
			return nil, err
		}
		if withOld, withNew, differ := mix(before, after); differ {
			file.withOldTests, file.withNewTests = append([]byte{}, withOld...), append([]byte{}, withNew...)
			file.mayOnlyBuild = buildTool(file.Path) != "" && !mentionsTests(withOld, after)
		}
	}
	return split, nil
}

// read gives no text for a file that is missing or too large to be a script.
func read(ctx context.Context, store snapshot.Store, tree, path string) (string, error) {
	text, err := snapshot.ReadFile(ctx, store, tree, path, maxText)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, snapshot.ErrTooLarge) || errors.Is(err, snapshot.ErrInvalid) {
		return "", nil
	}
	return string(text), err
}

// Paths returns those of the files that match.
func (s *Split) Paths(matches func(File) bool) []string {
	var paths []string
	for _, file := range s.Files {
		if matches(file) {
			paths = append(paths, file.Path)
		}
	}
	return paths
}

// Has reports whether any file has one of the roles.
func (s *Split) Has(roles ...Role) bool {
	return slices.ContainsFunc(s.Files, func(file File) bool { return slices.Contains(roles, file.Role) })
}

// OnlyCases reports whether all that changed about the tests is in files of test cases.
func (s *Split) OnlyCases() bool {
	return !slices.ContainsFunc(s.Files, func(file File) bool { return file.ChangesTests() && file.Role != Case })
}

// WithOldTests returns the result with its tests as they were at the start, except for the files to keep.
func (s *Split) WithOldTests(ctx context.Context, keep func(File) bool) (string, error) {
	editor, kept := snapshot.NewEditor(s.store, s.result), []int(nil)
	for i, file := range s.Files {
		switch {
		case !file.ChangesTests():
		case keep(file):
			kept = append(kept, i)
		case file.withOldTests != nil:
			editor.SetFile(file.Path, fs.FileMode(file.New.GetMode()), file.withOldTests)
		default:
			editor.Set(file.Path, file.Old)
		}
	}
	return s.commitOnce(ctx, fmt.Sprint("old tests but ", kept), editor)
}

// WithNewTests returns the starting tree with the result's tests.
func (s *Split) WithNewTests(ctx context.Context) (string, error) {
	editor := snapshot.NewEditor(s.store, s.base)
	for _, file := range s.Files {
		switch {
		case file.withNewTests != nil && file.Old != nil:
			editor.SetFile(file.Path, fs.FileMode(file.Old.GetMode()), file.withNewTests)
		case file.Role >= Case:
			editor.Set(file.Path, file.New)
		}
	}
	return s.commitOnce(ctx, "new tests", editor)
}

func (s *Split) commitOnce(ctx context.Context, key string, editor *snapshot.Editor) (string, error) {
	commit, _ := s.built.LoadOrStore(key, sync.OnceValues(func() (string, error) { return editor.Commit(ctx) }))
	return commit.(func() (string, error))()
}
