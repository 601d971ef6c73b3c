package checkout

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"strings"
)

// largeLooseObject is the size on disk from which compressing an object again takes a tenth of a second.
const largeLooseObject = 4 << 20

// forPacking is withOwnObjects, with a level of compression that suits the repository's large files. Git copies an object
// that is packed already, but compresses a loose one again, at 30 MB a second, even if that gained nothing the first time.
func forPacking(ctx context.Context, repo repository, folder string) (repository, error) {
	objects, err := repo.objectFolder(ctx)
	if err != nil {
		return repo, err
	}
	if large := largeLooseObjects(os.DirFS(objects)); len(large) > 0 {
		sizes, err := repo.Feed(ctx, revisionLines(large, nil), "cat-file", "--batch-check=%(objectsize) %(objectsize:disk)")
		if err != nil {
			return repo, err
		}
		repo.Repo = repo.WithConfig("pack.compression=" + compressionLevel(sizes))
	}
	return withOwnObjects(ctx, repo, folder)
}

// compressionLevel takes a line for each object, with its size and its size on disk.
func compressionLevel(sizes string) string {
	var whole, compressed int64
	for line := range strings.Lines(sizes) {
		var size, onDisk int64
		_, _ = fmt.Sscan(line, &size, &onDisk) // One that has gone meanwhile counts for nothing.
		whole, compressed = whole+size, compressed+onDisk
	}
	if compressed > whole*3/4 {
		return "0"
	}
	return "1"
}

// largeLooseObjects passes over what it cannot read, which only makes packing slower.
func largeLooseObjects(objects fs.FS) (ids []string) {
	paths, _ := fs.Glob(objects, "[0-9a-f][0-9a-f]/[0-9a-f]*")
	for _, path := range paths {
		if info, err := fs.Stat(objects, path); err == nil && info.Size() >= largeLooseObject {
			ids = append(ids, strings.Replace(path, "/", "", 1))
		}
	}
	return ids
}
