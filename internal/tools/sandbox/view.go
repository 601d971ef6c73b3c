package sandbox

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

var devices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}

var systemFolders = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/nix/store", "/run/systemd/resolve/stub-resolv.conf",
	"/sys/devices/system/cpu", "/sys/kernel/mm/transparent_hugepage",
	"/System/Library", "/System/Volumes/Preboot/Cryptexes", "/Library/Apple", "/Library/Developer", "/Library/Frameworks",
	"/Library/Java", "/Applications/Xcode.app", "/private/var/db/timezone", "/private/var/select",
}

// settingsFolders are searched for files that only their owner may read. A command runs as the executor's user, so
// when that is root, modes alone would not keep it from them.
var settingsFolders = []string{"/etc", "/usr/local/etc"}

// systemSecrets often hold credentials, whatever their modes.
var systemSecrets = []string{
	"/etc/ssl/private", "/etc/ssh", "/etc/environment", "/etc/npmrc", "/etc/pip.conf", "/etc/apt/auth.conf",
	"/etc/apt/auth.conf.d", "/etc/kubernetes", "/etc/pi-harness", "/usr/etc/npmrc", "/usr/local/etc/npmrc", "/usr/local/var",
}

// SystemView is what every command may read: the operating system's folders, less their secrets.
func SystemView() View {
	private := settingsSearches.get("", func() []string { return privateFiles(settingsFolders...) })
	return View{Read: slices.Clone(systemFolders), Hidden: slices.Concat(private, systemSecrets)}
}

var settingsSearches recent[[]string]

func privateFiles(folders ...string) []string {
	var private []string
	for _, folder := range folders {
		_ = filepath.WalkDir(folder+"/", func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.Type() == fs.ModeSymlink {
				return nil
			}
			if info, err := entry.Info(); err == nil && info.Mode()&0o004 == 0 {
				private = append(private, path)
				if entry.IsDir() {
					return fs.SkipDir
				}
			}
			return nil
		})
	}
	return private
}

// resolve returns the least view that means the same: real paths that exist, no Read that another covers, and no
// Hidden that is out of sight anyway. links maps each Read that was not a real path to the one it stands for.
func (v View) resolve() (resolved View, links map[string]string) {
	links = map[string]string{}
	readable := map[string]bool{}
	for _, path := range v.Hidden {
		if real, err := filepath.EvalSymlinks(path); err == nil {
			readable[real] = false
		}
	}
	for _, path := range v.Read {
		real, err := filepath.EvalSymlinks(path)
		if _, known := readable[real]; err == nil && (!known || slices.Contains(systemFolders, path)) {
			readable[real] = true
		}
		path = filepath.Clean(path)
		if err == nil && real != path {
			links[path] = real
		}
	}
	for path, read := range readable {
		inherited := false
		for above, known := path, false; above != "/" && above != "." && !known; {
			above = filepath.Dir(above)
			inherited, known = readable[above]
		}
		if read && !inherited {
			resolved.Read = append(resolved.Read, path)
		} else if !read && inherited {
			resolved.Hidden = append(resolved.Hidden, path)
		}
	}
	return resolved, links
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
