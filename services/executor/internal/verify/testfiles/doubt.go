package testfiles

import (
	"bytes"
	"context"
	"path"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/core/lazyregexp"
	"github.com/piharness/pi-harness/internal/files/snapshot"
)

var (
	helperName = lazyregexp.New(`(?i)^_?(helpers?|support|asserts?|assertions?|matchers?|harness|common|shared|utils?|lib|functions)$`)
	assertion  = lazyregexp.New(`(?m)^[^#/\n]*(\bassert|\bexpect\b|\bpytest\.|\bexit 1\b)`)
	definition = lazyregexp.New(`(?m)\b(def|function|func|fn)\b|=>|^\w+ *\(\) *\{`)
	dataFile   = lazyregexp.New(`\.(jsonl?|ya?ml|[ct]sv|txt|xml|ini|dat|in|out)$`)
)

// findDoubtful looks into the changed files whose names do not say that they belong to the tests, though they may.
func (s *Split) findDoubtful(ctx context.Context) error {
	var data []*File
	for i := range s.Files {
		file := &s.Files[i]
		switch {
		case file.Old == nil:
		case file.Role == Other && dataFile().MatchString(file.Path) && buildTool(file.Path) == "" && path.Base(file.Path) != "package.json":
			data = append(data, file)
		// A Rust file is full of assertions when it holds its own tests.
		case file.Role == Source && helperName().MatchString(stem(file.Path)) && path.Ext(file.Path) != ".rs":
			text, err := read(ctx, s.store, s.base, file.Path)
			if err != nil {
				return err
			}
			// Code that asserts in each of its functions is a library of assertions.
			if len(assertion().FindAllString(text, -1)) >= max(1, len(definition().FindAllString(text, -1))) {
				file.Role = Doubtful
			}
		}
	}
	return s.findTestData(ctx, data)
}

// findTestData marks the data files that a test names and no source file does.
func (s *Split) findTestData(ctx context.Context, data []*File) error {
	const mostFiles, mostBytes = 100, 64 << 20 // Past these the search would cost more than it finds.
	if len(data) == 0 || len(data) > mostFiles {
		return nil
	}
	all, err := snapshot.Diff(ctx, s.store, "", s.base)
	if err != nil {
		return err
	}
	for _, role := range []Role{Case, Source} {
		var entries []*snapshot.Entry
		var size int64
		for _, file := range all {
			existing := snapshot.Change{Path: file.Path, Old: file.New, New: file.New}
			if file.New.GetKind() == snapshot.File && size < mostBytes && file.New.GetSize() < maxText && roleOf(existing, &Trace{}) == role {
				entries, size = append(entries, file.New), size+file.New.GetSize()
			}
		}
		named := map[*File]bool{}
		err := snapshot.ReadAll(ctx, s.store, entries, func(_ int, text []byte) error {
			for _, file := range data {
				named[file] = named[file] || bytes.Contains(text, []byte(path.Base(file.Path)))
			}
			return nil
		})
		data = slices.DeleteFunc(data, func(file *File) bool { return named[file] != (role == Case) })
		if err != nil || len(data) == 0 {
			return err
		}
	}
	for _, file := range data {
		file.Role = Doubtful
	}
	return nil
}

var compiled = lazyregexp.New(`\.(go|rs|java|kt|scala|c|cc|cpp|cxx|h|hh|hpp|cs|swift|zig)$`)

// UnexplainedRemovals returns the removed source files whose absence no check need have noticed: they are not compiled,
// have not moved, and no other changed file used them.
func (s *Split) UnexplainedRemovals(ctx context.Context) ([]string, error) {
	removed := s.Paths(func(file File) bool {
		return file.Role == Source && file.New == nil && !compiled().MatchString(file.Path)
	})
	for _, file := range s.Files {
		if len(removed) == 0 {
			break
		}
		if file.New == nil || file.Role == Documentation {
			continue
		}
		before, err := read(ctx, s.store, s.base, file.Path)
		if err != nil {
			return nil, err
		}
		removed = slices.DeleteFunc(removed, func(name string) bool {
			return strings.Contains(before, stem(name)) || file.Old == nil && stem(file.Path) == stem(name)
		})
	}
	return removed, nil
}
