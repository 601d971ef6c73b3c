package workspace

import (
	"bytes"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/files/secret"
)

// settingsExtensions are those of the files inside a product that are read in search of credentials.
var settingsExtensions = []string{".json", ".pem", ".key", ".yml", ".yaml", ".toml", ".ini", ".conf", ".properties"}

// isPrivate reports whether a file inside a product has credentials, or is a build's copy of a file that was left out.
func (w *Workspace) isPrivate(file string) bool {
	folder, name := filepath.Split(file)
	// Cargo keeps thousands of JSON files about its own work.
	searched := slices.Contains(settingsExtensions, path.Ext(name)) && !strings.Contains(folder, "/.fingerprint/")
	if secret.ByName(name) || searched && secret.IsFile(os.DirFS(folder), name) {
		return true
	}
	return slices.ContainsFunc(w.spec.Environment.GetLocal().GetLeftOut(), func(left string) bool {
		return !strings.HasSuffix(left, "/") && path.Base(left) == name && path.Ext(name) != "" && mayBeCopy(file, filepath.Join(w.checkout(), left))
	})
}

// mayBeCopy is false only for a file that is small and shares no long line with the original. A build's copy may be
// older than the original, or have had values filled in.
func mayBeCopy(file, original string) bool {
	const small, longLine = 1 << 20, 8
	var texts [2][]byte
	for i, name := range []string{file, original} {
		info, err := os.Stat(name)
		if err != nil || !info.Mode().IsRegular() || info.Size() > small {
			return true
		}
		texts[i], err = os.ReadFile(name)
		if err != nil {
			return true
		}
	}
	lines := map[string]bool{}
	for line := range strings.Lines(string(texts[1])) {
		lines[strings.TrimSpace(line)] = true
	}
	for line := range strings.Lines(string(texts[0])) {
		line = strings.TrimSpace(line)
		if len(line) >= longLine && lines[line] {
			return true
		}
	}
	return bytes.Equal(texts[0], texts[1])
}

// bundlerLogin matches a setting that is named after a host, or whose value is an address with a password.
var bundlerLogin = regexp.MustCompile(`(?m)^"?BUNDLE_(\S*__\S*"?: .*|.*://.*@.*)\n?`)

// withoutLogins returns the folder to lend in place of a layer. Bundler keeps its registries' logins beside its other settings.
func (w *Workspace) withoutLogins(name, source string) (string, error) {
	if filepath.Base(name) != ".bundle" {
		return source, nil
	}
	settings, _ := os.ReadFile(filepath.Join(source, "config")) // Without the file there is nothing to hide.
	cleaned := bundlerLogin.ReplaceAllFunc(settings, func(line []byte) []byte {
		if bytes.HasPrefix(line, []byte("BUNDLE_BUILD__")) {
			return line
		}
		return nil
	})
	if bytes.Equal(cleaned, settings) {
		return source, nil
	}
	if err := w.makeDir(); err != nil {
		return "", err
	}
	folder := filepath.Join(w.dir, "settings-"+digest(name))
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return "", err
	}
	return folder, os.WriteFile(filepath.Join(folder, "config"), cleaned, 0o644)
}
