package tools

import (
	"context"
	"io/fs"
	"iter"
	"path"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/files/gitignore"
)

const maxIgnoreFile = 1 << 20

// walk yields what is under dir, in order of name. It leaves out .git, the skipped folders and what .gitignore
// files exclude, follows no symlink, and passes over folders that it cannot read. dir itself is never left out.
func walk(ctx context.Context, files fs.FS, dir string, skipped []string) iter.Seq2[string, fs.DirEntry] {
	return func(yield func(string, fs.DirEntry) bool) {
		var visit func(dir string, rules *gitignore.Rules) bool
		visit = func(dir string, rules *gitignore.Rules) bool {
			entries, _ := fs.ReadDir(files, dir)
			if slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == ".gitignore" }) {
				rules = withIgnoreFile(rules, files, dir)
			}
			for _, entry := range entries {
				name := path.Join(dir, entry.Name())
				if entry.Name() == ".git" || slices.Contains(skipped, name) || rules.Ignores(name, entry.IsDir()) {
					continue
				}
				if ctx.Err() != nil || !yield(name, entry) || entry.IsDir() && !visit(name, rules) {
					return false
				}
			}
			return true
		}
		var rules *gitignore.Rules
		if dir != "." {
			above := "."
			for part := range strings.SplitSeq(dir, "/") {
				rules = withIgnoreFile(rules, files, above)
				if above = path.Join(above, part); rules.Ignores(above, true) {
					rules = nil // it was asked for by name
				}
			}
		}
		visit(dir, rules)
	}
}

func withIgnoreFile(rules *gitignore.Rules, files fs.FS, dir string) *gitignore.Rules {
	name := path.Join(dir, ".gitignore")
	if info, err := fs.Lstat(files, name); err != nil || !info.Mode().IsRegular() || info.Size() > maxIgnoreFile {
		return rules
	}
	text, err := fs.ReadFile(files, name)
	if err != nil {
		return rules
	}
	if dir == "." {
		dir = ""
	}
	return rules.With(dir, text)
}
