package workspace

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/core/config"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
)

// rename calls rename(2) and nothing else, where mv would fall back to copying.
func rename(from, to string) string {
	return fmt.Sprintf(`python3 -c 'import os; os.rename("%s", "%s")'`, from, to)
}

func TestFoldersOfTheStartingTreeCanBeRenamed(t *testing.T) {
	inEachTier(t, config.Sandbox{}, func(f *fixture) {
		start := tree{"lib/a": "1", "lib/deep/run": "#!2", "lib/link": "-> a", "full/b": "3", "src/pkg/c": "4"}
		w := f.open(start)
		assert.Contains(f, f.fails(w, rename("lib", "full")), "not empty")
		assert.Contains(f, f.fails(w, rename("lib", "lib/deep/inside")), "Invalid argument")
		assert.Contains(f, f.fails(w, rename("lib", "full/b")), "Not a directory")
		assert.Equal(f, f.snapshot(start), f.capture(w).Snapshot, "a refused rename leaves nothing behind")

		times := f.succeeds(w, "cd lib; stat -c '%n %a %y' a deep deep/run")
		f.succeeds(w, "mkdir empty && "+rename("lib/", "empty")+" && cd src && "+rename("../empty", "pkg/moved"))
		assert.Equal(f, times, f.succeeds(w, "cd src/pkg/moved; stat -c '%n %a %y' a deep deep/run"))
		f.succeeds(w, "mkdir lib; printf 5 > lib/new; export GIT_DIR=$TMPDIR/git GIT_WORK_TREE=$PWD; git init -q && git add . && git mv full filled")
		assert.Equal(f, f.snapshot(tree{
			"src/pkg/moved/a": "1", "src/pkg/moved/deep/run": "#!2", "src/pkg/moved/link": "-> a", "src/pkg/c": "4", "filled/b": "3", "lib/new": "5",
		}), f.capture(w).Snapshot)

		require.NoError(f, w.Reset(f.Context(), f.snapshot(start)))
		assert.Equal(f, "13", f.succeeds(w, "cat lib/a full/b"))
		result, _ := f.run(w, Command{Script: rename("src", "source"), ReadOnly: true})
		assert.False(f, result.OK())
	})
}

func TestLayersCanBeRemovedAndMovedLikeOtherFolders(t *testing.T) {
	inEachTier(t, config.Sandbox{}, func(f *fixture) {
		local := plainHost()
		local.Layers = []string{"deps", "vendor", "app/node_modules"}
		local.Path = writeTree(f, f.TempDir(), tree{"deps/old": "1", "vendor/sub/v": "2", "app/node_modules/m": "3"})
		id := f.snapshot(tree{"app/main": "4"})
		w := f.openIn(id, &executorv1.Environment{BaseSnapshot: id, Local: local})

		f.succeeds(w, "printf 5 > made && "+rename("made", "vendor/made")+" && "+rename("vendor/sub", "out"))
		assert.Equal(f, "52", f.succeeds(w, "cat vendor/made out/v"))
		f.fails(w, "rmdir deps")
		f.succeeds(w, "rm -r deps && mkdir deps && printf 6 > deps/new")
		assert.Equal(f, []string{"out/v"}, f.capture(w).Changed)
		w.Suspend()
		assert.Equal(f, "new", f.succeeds(w, "ls deps"))

		f.succeeds(w, rename("app", "web")+" && "+rename("vendor", "vendor.old")+" && ! test -e app && ! test -e vendor")
		assert.Equal(f, "435", f.succeeds(w, "cat web/main web/node_modules/m vendor.old/made"))
		text, err := fs.ReadFile(w.FS(), "web/main")
		require.NoError(f, err)
		assert.Equal(f, "4", string(text))
		for name, content := range map[string]string{"deps/old": "1", "vendor/sub/v": "2", "app/node_modules/m": "3"} {
			assert.Equal(f, content, readFile(f.T, filepath.Join(local.Path, name)))
		}
	})
}
