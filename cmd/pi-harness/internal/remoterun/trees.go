package remoterun

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/core/yamlfile"
	"github.com/piharness/pi-harness/internal/files/git"
	"github.com/piharness/pi-harness/internal/files/pathname"
	"github.com/piharness/pi-harness/internal/files/snapshot"
)

// Folder holds the procedure's own files, at the top of the workspace. Test runners pass over a name with a dot.
const Folder = ".pi-harness-errand"

// Differing is a file with the paths at which any of the trees differs from the source. Each ends in NUL.
const Differing = Folder + "/paths"

// embedTrees returns base with Folder added: the list of paths at which any tree differs, and each tree's files at those paths.
func embedTrees(ctx context.Context, store snapshot.Store, base string, trees []string, files map[string]string) (string, error) {
	editor := snapshot.NewEditor(store, base)
	editor.Remove(Folder)
	paths := map[string]bool{}
	if text, err := snapshot.ReadFile(ctx, store, base, config.RepositoryFile, yamlfile.MaxBytes); err == nil {
		text, err = environmentOnly(text)
		if err != nil {
			return "", fmt.Errorf("%s: %w", config.RepositoryFile, err)
		}
		editor.SetFile(config.RepositoryFile, 0o644, text)
		paths[config.RepositoryFile] = true
	} else if !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	for _, tree := range trees {
		changes, err := snapshot.DiffContent(ctx, store, base, tree)
		if err != nil {
			return "", err
		}
		for _, change := range changes {
			if !pathname.Within(change.Path, Folder) {
				paths[change.Path] = true
			}
		}
	}
	// In this order a symlink goes before the paths that would lead through it.
	sorted := slices.Sorted(maps.Keys(paths))
	editor.SetFile(Differing, 0o644, []byte(git.Join(sorted)))
	for i, tree := range trees {
		editor.MakeFolder(treeFolder(i), 0o755)
		for _, path := range sorted {
			entry, err := snapshot.Lookup(ctx, store, tree, path)
			if err != nil {
				return "", err
			}
			if entry != nil {
				editor.Set(treeFolder(i)+"/"+path, entry)
			}
		}
	}
	for name, text := range files {
		editor.SetFile(Folder+"/"+name, 0o644, []byte(text))
	}
	return editor.Commit(ctx)
}

// environmentOnly keeps what a repository's configuration provides, and drops the checks that it holds agents to.
func environmentOnly(text []byte) ([]byte, error) {
	var keys map[string]any
	if err := yaml.Unmarshal(text, &keys); err != nil {
		return nil, err
	}
	maps.DeleteFunc(keys, func(key string, _ any) bool { return key != "setup" && key != "services" })
	return yaml.Marshal(keys)
}

func treeFolder(tree int) string { return fmt.Sprintf("%s/tree-%d", Folder, tree) }

// Switch makes the workspace one of the procedure's Trees. Other files that commands have written stay.
func (s *Session) Switch(ctx context.Context, tree int) error {
	_, err := s.must(ctx, fmt.Sprintf("xargs -0 rm -rf -- <%s && cp -RP %s/. .", Differing, treeFolder(tree)))
	return err
}
