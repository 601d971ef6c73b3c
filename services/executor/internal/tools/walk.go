package tools

import (
	"context"
	"io/fs"
	"iter"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/piharness/pi-harness/internal/core/shorten"
	"github.com/piharness/pi-harness/internal/files/gitignore"
)

const maxIgnoreFile = 1 << 20

// walker lists files as git sees them, and remembers what it passed over so that an empty search can say so.
type walker struct {
	ctx   context.Context
	files fs.FS
	// dependencies are folders that are never entered from above.
	dependencies []string
	// tracked returns the names that a folder had in the task's starting tree. No ignore rule hides those.
	tracked func(dir string) map[string]bool

	ignored, links []string
}

func (e *Env) newWalker(ctx context.Context) *walker {
	return &walker{
		ctx: ctx, files: e.Workspace.FS(), dependencies: e.Workspace.Layers(),
		tracked: func(dir string) map[string]bool { return e.Workspace.StartingNames(ctx, dir) },
	}
}

// walk yields what is under dir, in order of name. It leaves out .git, dependencies and untracked files that
// .gitignore excludes, follows no symlink, and passes over folders that it cannot read. dir itself is never left out.
func (w *walker) walk(dir string) iter.Seq2[string, fs.DirEntry] {
	return func(yield func(string, fs.DirEntry) bool) {
		var rules *gitignore.Rules
		if dir != "." {
			above := "."
			for part := range strings.SplitSeq(dir, "/") {
				rules = withIgnoreFile(rules, w.files, above)
				above = path.Join(above, part)
				if rules.Ignores(above, true) {
					rules = nil // it was asked for by name
				}
			}
		}
		w.visit(dir, rules, false, yield)
	}
}

func (w *walker) visit(dir string, rules *gitignore.Rules, dirIgnored bool, yield func(string, fs.DirEntry) bool) bool {
	entries, _ := fs.ReadDir(w.files, dir)
	if slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == ".gitignore" }) {
		rules = withIgnoreFile(rules, w.files, dir)
	}
	tracked := sync.OnceValue(func() map[string]bool { return w.tracked(dir) })
	for _, entry := range entries {
		if entry.Name() == ".git" {
			continue
		}
		name := path.Join(dir, entry.Name())
		ignored := dirIgnored || rules.Ignores(name, entry.IsDir())
		if slices.Contains(w.dependencies, name) || ignored && !tracked()[entry.Name()] {
			if entry.IsDir() {
				name += "/"
			}
			w.ignored = append(w.ignored, name)
			continue
		}
		if entry.Type() == fs.ModeSymlink {
			w.links = append(w.links, name)
		}
		if w.ctx.Err() != nil || !yield(name, entry) || entry.IsDir() && !w.visit(name, rules, ignored, yield) {
			return false
		}
	}
	return true
}

// passedOver returns a note for each kind of place that the walk left out and that could hold a wanted file.
func (w *walker) passedOver(wanted func(name string) bool) (notes []string) {
	ignored := slices.DeleteFunc(w.ignored, func(name string) bool { return !strings.HasSuffix(name, "/") && !wanted(name) })
	if len(ignored) > 0 {
		notes = append(notes, "Ignored, and searched only when given as path: "+shallowest(ignored)+".")
	}
	links := slices.DeleteFunc(w.links, func(name string) bool {
		target, err := fs.Stat(w.files, name)
		return err != nil || !target.IsDir() && !wanted(name)
	})
	if len(links) > 0 {
		notes = append(notes, "Symlinks, followed only when given as path: "+shallowest(links)+".")
	}
	return notes
}

// shallowest lists the names that are nearest the root.
func shallowest(names []string) string {
	depth := func(name string) int { return strings.Count(strings.TrimSuffix(name, "/"), "/") }
	slices.SortStableFunc(names, func(a, b string) int { return depth(a) - depth(b) })
	return shorten.Join(names, maxSuggested)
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
