package local

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/services/checkpoint"
)

// Settings is a digest of everything that a server read when it started. It holds no key.
type Settings struct {
	// ConfigPath is empty when there is no file.
	ConfigPath string `json:"config_path"`
	// Extensions lists those that were named, beside the ones found next to the file.
	Extensions []string `json:"extensions,omitempty"`
	Files      string   `json:"files"`
	// Variables has a digest of each variable that the configuration uses, or "" where it is unset.
	Variables map[string]string `json:"variables"`
	// Ambient has the same for the variables that set up tracing and proxies, or locate Pi.
	Ambient map[string]string `json:"ambient"`
	// Models says which model each configured name stands for.
	Models map[string]string `json:"models"`
	Binary string            `json:"binary"`
	SLA    string            `json:"sla,omitempty"`
}

// ConfigError says that the configuration or the environment is at fault, not the machine.
type ConfigError struct{ error }

func (e ConfigError) Unwrap() error { return e.error }

// LoadConfig reads the operator's configuration as a server started from this process would.
func (h Home) LoadConfig(path string, extensions ...string) (*config.Config, Settings, error) {
	// The digest comes first, so that an edit in between shows as a change.
	settings := Settings{ConfigPath: path, Extensions: extensions, Files: h.digestFiles(path, extensions), Binary: identifyBinary(),
		Variables: map[string]string{}, Ambient: ambientVariables(), Models: map[string]string{}}
	harness, err := config.LoadIn(h.configDir(path), path, extensions)
	if err != nil {
		return nil, Settings{}, ConfigError{err}
	}
	settings.SLA = harness.SLA
	for _, name := range append(harness.Variables(), DatabaseVariable, checkpoint.BucketVariable) {
		settings.Variables[name] = digestVariable(name)
	}
	for name, model := range harness.Models {
		settings.Models[name] = model.API + " " + model.Model
	}
	return harness, settings, nil
}

// change names what this process would configure differently from a server, or returns "".
// A variable that is not set here asks for nothing, so a second shell needs no keys.
func (h Home) change(r *Record, configPath string, extensions []string) string {
	switch {
	case configPath != r.Settings.ConfigPath:
		return "the configuration file"
	case !slices.Equal(extensions, r.Settings.Extensions):
		return "the list of extensions"
	case h.digestFiles(configPath, extensions) != r.Settings.Files:
		return "the configuration in " + h.configDir(configPath)
	}
	for _, name := range slices.Sorted(maps.Keys(r.Settings.Variables)) {
		if now := digestVariable(name); now != "" && now != r.Settings.Variables[name] {
			return name
		}
	}
	if !r.Background {
		return ""
	}
	for name, now := range ambientVariables() {
		if now != r.Settings.Ambient[name] {
			return name
		}
	}
	if identifyBinary() != r.Settings.Binary {
		return "the pi-harness program"
	}
	return ""
}

// missing lists the variables that the server had and this process lacks.
func (s Settings) missing() []string {
	var names []string
	for name, digest := range s.Variables {
		if digest != "" && os.Getenv(name) == "" {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// continues reports whether tasks that began under old can go on under s.
func (s Settings) continues(old Settings) bool {
	for name, model := range old.Models {
		if s.Models[name] != model {
			return false
		}
	}
	return s.Variables[DatabaseVariable] == old.Variables[DatabaseVariable] && s.ConfigPath == old.ConfigPath && slices.Equal(s.Extensions, old.Extensions)
}

func digestVariable(name string) string {
	if value := os.Getenv(name); value != "" {
		return fmt.Sprintf("%x", sha256.Sum256([]byte(name+"="+value)))
	}
	return ""
}

func ambientVariables() map[string]string {
	digests := map[string]string{}
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		network := slices.Contains([]string{"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR"}, strings.ToUpper(name))
		if value != "" && (network || name == "PI_HARNESS_PI" || name == "PI_HARNESS_NODE" || strings.HasPrefix(name, "OTEL_")) {
			digests[name] = digestVariable(name)
		}
	}
	return digests
}

// configDir holds the contracts, skills and extensions. With no file, they are in the data folder.
func (h Home) configDir(configPath string) string {
	if configPath == "" {
		return string(h)
	}
	return filepath.Dir(configPath)
}

// digestFiles covers the file and the folders that a server reads beside it.
func (h Home) digestFiles(configPath string, extensions []string) string {
	digest := sha256.New()
	// An unreadable file digests as empty, and loading it says what is wrong.
	text, _ := os.ReadFile(configPath)
	_, _ = digest.Write(text)
	if info, err := os.Stat(filepath.Join(h.configDir(configPath), config.CatalogueFile)); err == nil {
		_, _ = fmt.Fprintln(digest, config.CatalogueFile, info.Size(), info.ModTime().UnixNano())
	}
	// An extension's programs may write in its folder, so only its own file counts.
	for _, dir := range config.FindExtensions(h.configDir(configPath), extensions) {
		if info, err := os.Stat(filepath.Join(dir, config.ExtensionFile)); err == nil {
			_, _ = fmt.Fprintln(digest, info.Size(), info.ModTime().UnixNano())
		}
		_, _ = fmt.Fprintln(digest, dir)
	}
	for _, folder := range []string{"contracts", "skills"} {
		root := os.DirFS(filepath.Join(h.configDir(configPath), folder))
		_ = fs.WalkDir(root, ".", func(path string, _ fs.DirEntry, err error) error {
			if info, statErr := fs.Stat(root, path); errors.Join(err, statErr) == nil && !info.IsDir() {
				_, _ = fmt.Fprintln(digest, folder, path, info.Size(), info.ModTime().UnixNano())
			}
			return nil
		})
	}
	return fmt.Sprintf("%x", digest.Sum(nil))
}

func identifyBinary() string {
	path, err := os.Executable()
	if err != nil {
		return ""
	}
	info, err := os.Stat(path)
	if err != nil {
		return ""
	}
	return fmt.Sprint(info.Size(), "@", info.ModTime().UnixNano())
}
