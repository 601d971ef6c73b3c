package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/tools/ecosystem"
	"github.com/piharness/pi-harness/internal/tools/tool"
)

// A check must not pass on the output of a build of other sources, even if its command builds nothing. So out-of-date
// build output is deleted from a check's copy, and the project's build is run before the first command.

// staleProject is a project with the products that it has to remake.
type staleProject struct {
	project  ecosystem.Project
	products []*product
	// build and output are those of a rebuild that failed.
	build, output string
}

// removeStale removes the products, or the parts of them, that changes have put out of date.
func (w *Workspace) removeStale(root *os.Root, changes sourceChanges) error {
	w.stale, w.withheld = nil, nil
	for _, p := range w.products {
		owner, owned := w.ownerOf(p)
		// A build may bundle its project's neighbours. A folder that nothing can build again is kept unless its own project changed.
		outside := func(name string) bool {
			return owned && p.Folder && !owner.Contains(name) && !p.Incremental && owner.RebuildCommand("") == ""
		}
		removed := slices.DeleteFunc(slices.Clone(changes.removed), outside)
		changed := append(slices.DeleteFunc(slices.Clone(changes.changed), outside), removed...)
		derived := derivedFiles(root, p, changed)
		if p.included || len(derived) == 0 && !slices.ContainsFunc(changed, p.MadeFrom) {
			continue
		}
		// An incremental build folder is kept if a build will be run on it, or if its runnable outputs can be deleted.
		keep := p.Incremental && (len(p.Outputs) > 0 || owned && owner.BuildCommand() != "") &&
			(p.NoticesRemovals || !slices.ContainsFunc(removed, p.MadeFrom))
		var err error
		if keep {
			err = removeOutputs(root, p, derived)
		} else {
			err, w.withheld = removeProduct(root, p), append(w.withheld, p.Path)
		}
		if err != nil {
			return fmt.Errorf("remove the out-of-date %s: %w", p.Path, err)
		}
		if !owned {
			continue
		}
		at := slices.IndexFunc(w.stale, func(s staleProject) bool { return s.project.Ecosystem == owner.Ecosystem && s.project.Dir == owner.Dir })
		if at < 0 {
			at, w.stale = len(w.stale), append(w.stale, staleProject{project: owner})
		}
		w.stale[at].products = append(w.stale[at].products, p)
	}
	return nil
}

// ownerOf returns the project that makes a product: the outermost one with a build step, or else the outermost.
func (w *Workspace) ownerOf(p *product) (ecosystem.Project, bool) {
	owners := slices.DeleteFunc(slices.Clone(w.projects()), func(project ecosystem.Project) bool {
		return !project.Contains(p.Path) || !p.IsMadeBy(project.Ecosystem)
	})
	if len(owners) == 0 {
		return ecosystem.Project{}, false
	}
	return owners[max(0, slices.IndexFunc(owners, func(project ecosystem.Project) bool { return project.RebuildCommand("") != "" }))], true
}

// derivedFiles returns the files in a folder that are named after a changed one: copies, and a JVM's classes.
func derivedFiles(root *os.Root, p *product, changed []string) (derived []string) {
	if !p.Folder || p.Large || len(p.Sources) == 0 || len(changed) == 0 {
		return nil
	}
	names := map[string]bool{}
	for _, name := range changed {
		names[path.Base(name)], names[ecosystem.Stem(name)+".class"], names[ecosystem.Stem(name)+"Kt.class"] = true, true, true
	}
	_ = fs.WalkDir(root.FS(), p.Path, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && (names[entry.Name()] || path.Ext(name) == ".class" && names[ecosystem.Stem(name)+".class"]) {
			derived = append(derived, name)
		}
		return nil
	})
	return derived
}

func removeOutputs(root *os.Root, p *product, derived []string) error {
	inside, err := fs.Sub(root.FS(), p.Path)
	for _, pattern := range p.Outputs {
		names, _ := fs.Glob(inside, pattern)
		for _, name := range names {
			derived = append(derived, path.Join(p.Path, name))
		}
	}
	for _, name := range derived {
		if info, statErr := root.Lstat(name); statErr == nil && !info.IsDir() {
			err = errors.Join(err, root.Remove(name))
		}
	}
	return err
}

func removeProduct(root *os.Root, p *product) error {
	if !p.mounted {
		return root.RemoveAll(p.Path)
	}
	entries, _ := fs.ReadDir(root.FS(), p.Path)
	var err error
	for _, entry := range entries {
		err = errors.Join(err, root.RemoveAll(path.Join(p.Path, entry.Name())))
	}
	return err
}

// rebuild remakes the out-of-date products before a check's first command, unless that command does so itself.
// If a build fails, its products go and the command is left to fail without them.
func (w *Workspace) rebuild(ctx context.Context, cmd Command) error {
	if !w.spec.Verification || w.m.refusal != nil {
		return nil
	}
	var stale []staleProject
	if err := w.locked(func() error {
		err := w.materialize(ctx)
		stale, w.stale = w.stale, nil
		return err
	}); err != nil {
		return err
	}
	// One project's build may need another's product, so those that fail are tried again for as long as any succeeds.
	for before := len(stale) + 1; len(stale) < before; {
		var failed []staleProject
		for _, s := range stale {
			s.build = s.project.RebuildCommand(cmd.written())
			if s.build == "" || s.project.Dir == "." && strings.Contains(cmd.written(), s.build+" && ") {
				continue
			}
			var output tool.Tail
			result, err := w.run(ctx, Command{Script: s.project.InDir(s.build), Output: &output, Timeout: cmd.Timeout})
			if err != nil {
				return err
			}
			if !result.OK() {
				s.output = strings.TrimSpace(output.Last(tailSize))
				failed = append(failed, s)
			}
		}
		before, stale = len(stale), failed
	}
	for _, s := range stale {
		if cmd.Output != nil {
			_, _ = fmt.Fprintf(cmd.Output, "[%s is out of date and was removed, because `%s` failed:]\n%s\n", s.products[0].Path, s.build, s.output)
		}
		if err := w.change(ctx, func(root *os.Root) (err error) {
			for _, p := range s.products {
				err = errors.Join(err, removeProduct(root, p))
			}
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

// withheldNote names the out-of-date products that a failed check may have missed.
func (w *Workspace) withheldNote() string {
	const most = 10
	w.mu.Lock()
	defer w.mu.Unlock()
	missing := slices.DeleteFunc(slices.Clone(w.withheld), func(name string) bool { return w.root == nil || exists(w.files()+"/"+name) })
	if len(missing) == 0 {
		return ""
	}
	return "These ignored files were left out because their sources changed, so a check that needs them has to build them: " +
		strings.Join(missing[:min(len(missing), most)], ", ") + "."
}
