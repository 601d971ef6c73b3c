package tools

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/desktop/settings"
	"github.com/piharness/pi-harness/internal/tools/tool"
)

// launchers run something when they are clicked, or merely shown, whatever their permissions.
var launchers = strings.Fields(`bat cmd com command cpl desktop dll exe fileloc hta inetloc jar jse library-ms lnk msi pif reg
	scf scr terminal url vbe vbs webloc wsf`)

func fileWrite(s *settings.Settings) Tool {
	return Tool{
		Method: "file/write", Acts: true,
		Description: "Write a file" + under(s) + " It fails if the file exists, unless mode is overwrite or append.",
		Properties: pathProperty + `, "content": {"type": "string"}, "encoding": {"type": "string", "enum": ["utf-8", "base64"]},
			"mode": {"type": "string", "enum": ["create", "overwrite", "append"]}`,
		Required: []string{"path", "content"},
		Run: func(_ context.Context, env *Env, args tool.Args) (_ any, err error) {
			place, data := env.Place, []byte(args.String("content"))
			if args.String("encoding") == "base64" {
				data, err = base64.StdEncoding.DecodeString(string(data))
				if err != nil {
					return nil, badParams("content is not base64: %v", err)
				}
			}
			if slices.ContainsFunc(parts(place.name), func(part string) bool { return part != "." && strings.HasPrefix(part, ".") }) {
				return nil, notAllowed("%s is hidden, and hidden files such as those in .git decide what programs run", place.Path)
			}
			if slices.Contains(launchers, place.ending()) {
				return nil, notAllowed("a .%s file is a program or starts one, so it is never written", place.ending())
			}
			return place.within(func(root *os.Root) (any, error) {
				return object{"path": place.Path, "written": len(data)}, write(root, place, data, args.String("mode"))
			})
		},
	}
}

func write(root *os.Root, place Place, data []byte, mode string) error {
	old, err := root.Stat(place.name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if err := root.MkdirAll(filepath.Dir(place.name), 0o777); err != nil {
			return err
		}
	case err != nil:
		return err
	case !old.Mode().IsRegular():
		return failed("%s is not a regular file", place.Path)
	case old.Mode()&0o111 != 0:
		return notAllowed("%s is executable, so it is never changed", place.Path)
	case old.Mode()&0o200 == 0:
		return notAllowed("%s is read-only", place.Path)
	case mode == "overwrite":
		return replace(root, place, data, old.Mode().Perm())
	}
	if mode == "append" && old != nil {
		return save(root, place, data, os.O_APPEND)
	}
	err = save(root, place, data, os.O_EXCL)
	if errors.Is(err, fs.ErrExist) {
		return failed("%s exists: choose another name, or pass the mode overwrite or append", place.Path)
	}
	return err
}

// save leaves no part of the data behind if it fails: a new file is removed, and an old one is cut back.
func save(root *os.Root, place Place, data []byte, flag int) error {
	file, before, err := place.open(root, os.O_WRONLY|os.O_CREATE|flag)
	if err != nil {
		return err
	}
	err = fill(file, data)
	if err == nil {
		return nil
	}
	if flag == os.O_EXCL {
		return errors.Join(err, root.Remove(place.name))
	}
	// Windows does not truncate a file that is open for appending.
	file, _, undoErr := place.open(root, os.O_WRONLY)
	if undoErr == nil {
		undoErr = errors.Join(file.Truncate(before.Size()), file.Close())
	}
	return errors.Join(err, undoErr)
}

// replace keeps the old contents until the new ones are on the disk.
func replace(root *os.Root, place Place, data []byte, permissions fs.FileMode) error {
	draft := filepath.Join(filepath.Dir(place.name), ".pi-harness-"+rand.Text())
	file, err := root.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, permissions)
	if err != nil {
		return err
	}
	_ = file.Chmod(permissions) // the umask may have narrowed them; some disks have none
	err = fill(file, data)
	if err == nil {
		err = root.Rename(draft, place.name)
	}
	if err != nil {
		_ = root.Remove(draft)
	}
	return err
}

func fill(file *os.File, data []byte) error {
	_, err := file.Write(data)
	return errors.Join(err, file.Sync(), file.Close())
}
