package tools

import (
	"context"
	"io/fs"
	"os"
	"slices"
	"sync/atomic"

	"github.com/piharness/pi-harness/internal/desktop/settings"
	"github.com/piharness/pi-harness/internal/tools/tool"
)

const maxEntries = 1000

func fileList(s *settings.Settings) Tool {
	var l lister
	return Tool{
		Method: "file/list", Description: "List a folder" + under(s) + " If the result has next_offset, pass it as offset for more.",
		Properties: pathProperty + "," + offsetProperty, Required: []string{"path"},
		Run: func(_ context.Context, env *Env, args tool.Args) (any, error) {
			return env.Place.within(func(root *os.Root) (any, error) { return l.list(root, env.Place, args.Int("offset", 0)) })
		},
	}
}

// lister keeps the names of the last folder that it read, so that a later page costs only its own entries.
type lister struct{ last atomic.Pointer[folderNames] }

type folderNames struct {
	info   fs.FileInfo
	sorted []string
}

// list looks only at the entries of one page. In a root, ReadDir would look at them all.
func (l *lister) list(root *os.Root, place Place, offset int) (any, error) {
	if info, err := root.Stat(place.name); err == nil && !info.IsDir() {
		return nil, failed("%s is not a folder", place.Path)
	}
	folder, err := root.OpenRoot(place.name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = folder.Close() }()
	names, err := l.names(folder, offset > 0)
	if err != nil {
		return nil, err
	}
	start := min(offset, len(names))
	end := min(start+maxEntries, len(names))
	entries := []object{}
	for _, name := range names[start:end] {
		if info, err := folder.Lstat(name); err == nil {
			entries = append(entries, describe(info))
		}
	}
	listing := object{"path": place.Path, "entries": entries}
	if end < len(names) {
		listing["next_offset"] = end
	}
	return listing, nil
}

func (l *lister) names(folder *os.Root, laterPage bool) ([]string, error) {
	file, err := folder.Open(".")
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	last := l.last.Load()
	if laterPage && last != nil && os.SameFile(last.info, info) && last.info.ModTime().Equal(info.ModTime()) {
		return last.sorted, nil
	}
	names, err := file.Readdirnames(0)
	if err != nil {
		return nil, err
	}
	slices.Sort(names)
	l.last.Store(&folderNames{info, names})
	return names, nil
}
