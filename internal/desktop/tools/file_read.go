package tools

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/piharness/pi-harness/internal/desktop/settings"
	"github.com/piharness/pi-harness/internal/tools/tool"
)

const (
	maxRead = 10 << 20

	pathProperty   = `"path": {"type": "string", "description": "A full path, such as ~/Documents/report.csv"}`
	offsetProperty = `"offset": {"type": "integer", "minimum": 0, "maximum": 1e15}`
)

func under(s *settings.Settings) string {
	return " on the user's computer, under " + strings.Join(s.Folders, ", ") + "."
}

func describe(info fs.FileInfo) object {
	kind, known := map[fs.FileMode]string{0: "file", fs.ModeDir: "folder", fs.ModeSymlink: "symlink"}[info.Mode().Type()]
	if !known {
		kind = "other"
	}
	return object{"name": info.Name(), "type": kind, "size": info.Size(), "modified": info.ModTime().UTC().Format(time.RFC3339)}
}

func fileStat(s *settings.Settings) Tool {
	return Tool{
		Method: "file/stat", Description: "Give the type, size and time of change of a file or folder" + under(s),
		Properties: pathProperty, Required: []string{"path"},
		Run: func(_ context.Context, env *Env, _ tool.Args) (any, error) {
			return env.Place.within(func(root *os.Root) (any, error) {
				info, err := root.Stat(env.Place.name)
				if err != nil {
					return nil, err
				}
				entry := describe(info)
				entry["path"], entry["name"] = env.Place.Path, filepath.Base(env.Place.Path)
				return entry, nil
			})
		},
	}
}

func fileRead(s *settings.Settings) Tool {
	return Tool{
		Method: "file/read",
		Description: "Read a file" + under(s) + " Text comes as it is, and anything else in base64. " +
			"Read a large file in parts, with offset and length in bytes.",
		Properties: pathProperty + "," + offsetProperty + `, "length": {"type": "integer", "minimum": 0},
			"encoding": {"type": "string", "enum": ["base64"], "description": "Give base64 even for text"}`,
		Required: []string{"path"},
		Run: func(_ context.Context, env *Env, args tool.Args) (any, error) {
			return env.Place.within(func(root *os.Root) (any, error) { return read(root, env.Place, args) })
		},
	}
}

func read(root *os.Root, place Place, args tool.Args) (any, error) {
	file, info, err := place.open(root, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	offset := int64(args.Number("offset", 0))
	length := min(max(info.Size()-offset, 0), int64(args.Int("length", maxRead+1)))
	if length > maxRead {
		return nil, tooLarge("%s has %d bytes, and one read gives at most %d: pass offset and length", place.Path, info.Size(), maxRead)
	}
	data := make([]byte, length)
	n, err := file.ReadAt(data, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	data = data[:n]
	result := object{"path": place.Path, "size": info.Size(), "offset": offset, "length": n, "encoding": "base64", "content": data}
	if args.String("encoding") == "" && utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 {
		result["encoding"], result["content"] = "utf-8", string(data)
	}
	return result, nil
}
