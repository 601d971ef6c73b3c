package checkout

import (
	"context"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/files/secret"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/tools/ecosystem"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const (
	// maxProducts bounds a list that every call to an executor carries.
	maxProducts = 1000
	maxLeftOut  = 50
)

// lend sorts the ignored paths into installed dependencies, build products and what is left out.
func (l *listing) lend(ctx context.Context, store snapshot.Store, root, id string) (*harnessv1.LocalHost, error) {
	local := &harnessv1.LocalHost{Path: snapshot.QuotePath(root)}
	files, cached := os.DirFS(root), snapshot.Cached(store)
	// A folder that ignores itself from inside, as a virtualenv does, is listed by its content. So each folder above
	// an ignored path is a candidate too. The value says whether git named the path itself.
	candidates := map[string]bool{}
	for _, path := range l.ignored {
		path = strings.TrimSuffix(path, "/")
		candidates[path] = true
		for above := filepath.Dir(path); above != "." && !candidates[above]; above = filepath.Dir(above) {
			candidates[above] = false
		}
	}
	// settled holds the paths that are decided with all that is in them.
	settled := map[string]bool{}
	var objects []string
	for _, path := range slices.Sorted(maps.Keys(candidates)) {
		if settled[filepath.Dir(path)] || snapshot.QuotePath(path) != path {
			settled[path] = true
			continue
		}
		entry, err := snapshot.Lookup(ctx, cached, id, path)
		if err != nil {
			return nil, err
		}
		if entry != nil {
			continue
		}
		settled[path] = true
		switch named := candidates[path]; {
		case isLayer(root, path):
			local.Layers = append(local.Layers, path)
		case ecosystem.IsToolCache(path):
		case !isProduct(files, path, named):
			settled[path] = named
			if named {
				local.LeftOut = append(local.LeftOut, path+folderMark(root, path))
			}
		case filepath.Ext(path) == ".o":
			objects = append(objects, path)
		default:
			local.Products = append(local.Products, path)
		}
	}
	// Object files come last, since one that is cut is simply made again.
	if len(local.Products) > maxProducts {
		local.LeftOut = append(local.LeftOut, local.Products[maxProducts:]...)
	}
	local.Products = append(local.Products, objects...)
	local.Products = local.Products[:min(len(local.Products), maxProducts)]
	local.LeftOut = local.LeftOut[:min(len(local.LeftOut), maxLeftOut)]
	return local, nil
}

func isLayer(root, path string) bool {
	return ecosystem.IsDependencyFolder(path) && folderMark(root, path) != "" || holdsAny(root, path, "pyvenv.cfg", "conda-meta")
}

// isProduct is stricter about a folder that git did not name, since an agent may have to add a file to it.
func isProduct(files fs.FS, path string, named bool) bool {
	if !named && !ecosystem.Matches([]string{"dist", "build", "target"}, path) {
		_, ok := ecosystem.RecognizeBySigns(files, path)
		return ok
	}
	_, ok := ecosystem.Recognize(files, path)
	return ok && !secret.IsFile(files, path)
}

// mayShowLaterCode reports whether a product is made from sources, which in the checkout may be of a later commit.
func mayShowLaterCode(root, path string) bool {
	built, _ := ecosystem.Recognize(os.DirFS(root), path)
	return len(built.Sources) > 0
}

func holdsAny(root, folder string, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		_, err := os.Lstat(filepath.Join(root, folder, name))
		return err == nil
	})
}

// folderMark returns a slash for a folder, or a link to one.
func folderMark(root, path string) string {
	if info, err := os.Stat(filepath.Join(root, path)); err == nil && info.IsDir() {
		return "/"
	}
	return ""
}
