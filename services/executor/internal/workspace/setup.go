package workspace

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/tools/sandbox"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
)

// SetupError says that the setup command failed.
type SetupError struct {
	Command string
	Result  sandbox.Result
	Output  string
}

func (e *SetupError) Error() string {
	return strings.TrimSpace(fmt.Sprintf("The setup command `%s` ended with status %d. %s\n%s", e.Command, e.Result.ExitCode, e.Result.Note, e.Output))
}

// dependencyFile matches the names of lock files and of the manifests beside them.
var dependencyFile = regexp.MustCompile(`^(go\.(mod|sum|work)|package(-lock)?\.json|npm-shrinkwrap\.json|pnpm-.*\.yaml|.*\.lockb?|` +
	`pyproject\.toml|setup\.(py|cfg)|(requirements|constraints).*\.txt|Pipfile|environment\.ya?ml|Cargo\.toml|Gemfile|composer\.json|` +
	`pom\.xml|.*\.gradle(\.kts)?|\.python-version|\.nvmrc|\.tool-versions)$`)

// setupRecord is written once a setup has succeeded.
type setupRecord struct {
	Origin string
	Layers []string
}

// setUp returns the layers that the setup command makes, running it unless that has been done. It runs on the task's
// starting tree, so no agent has a say in the dependencies.
func (w *Workspace) setUp(ctx context.Context) ([]*layer, error) {
	environment := w.spec.Environment
	start := cmp.Or(environment.GetBaseSnapshot(), w.spec.Snapshot)
	key, err := w.setupKey(ctx, start)
	if err != nil {
		return nil, err
	}
	dir, err := w.m.disk.shared("setup", w.spec.Tenant, key, string(w.m.tier), w.checkout(), environment.GetLocal().GetEnv()["PATH"])
	if err != nil {
		return nil, err
	}
	unlock, err := lockShared(ctx, dir)
	if err != nil {
		return nil, err
	}
	defer unlock()
	var record setupRecord
	file, made := filepath.Join(dir, "record.json"), filepath.Join(dir, "made")
	if text, err := os.ReadFile(file); err != nil || json.Unmarshal(text, &record) != nil || !exists(made) {
		if err := errors.Join(os.RemoveAll(file), removeTree(made)); err != nil {
			return nil, err
		}
		if record, err = w.runSetup(ctx, start, made); err != nil {
			return nil, errors.Join(err, removeTree(made))
		}
		text, err := json.Marshal(record)
		if err := errors.Join(err, os.WriteFile(file, text, 0o600)); err != nil {
			return nil, err
		}
	}
	w.installed = filepath.Join(made, "installed")
	var layers []*layer
	for _, name := range record.Layers {
		layers = append(layers, &layer{name: name, source: filepath.Join(made, "tree", name), origin: record.Origin})
	}
	return layers, nil
}

// setupKey covers the command, the dependency files, and any file that the command names.
func (w *Workspace) setupKey(ctx context.Context, start string) (string, error) {
	command := w.spec.Environment.GetSetup()
	if key, ok := w.base.setupKeys.Load(start + command); ok {
		return key.(string), nil
	}
	files, err := snapshot.Diff(ctx, w.store, "", start)
	if err != nil {
		return "", err
	}
	words := strings.FieldsFunc(command, func(r rune) bool { return strings.ContainsRune(" \t\n;&|<>()'\"=", r) })
	parts := []string{command}
	for _, file := range files {
		if dependencyFile.MatchString(path.Base(file.Path)) || slices.Contains(words, file.Path) || slices.Contains(words, "./"+file.Path) {
			parts = append(parts, fmt.Sprintf("%s %x %x", file.Path, file.New.GetBlobs(), file.New.GetTarget()))
		}
	}
	if len(parts) == 1 {
		parts = append(parts, start) // Nothing says what the command depends on, so it depends on everything.
	}
	key := digest(parts...)
	w.base.setupKeys.Store(start+command, key)
	return key, nil
}

func (w *Workspace) runSetup(ctx context.Context, start, dir string) (setupRecord, error) {
	environment := w.spec.Environment
	s, err := w.m.newWorkspace(ctx, Spec{Tenant: w.spec.Tenant, Snapshot: start, Environment: &executorv1.Environment{Local: environment.GetLocal()}})
	if err != nil {
		return setupRecord{}, err
	}
	defer func() { _ = s.Close() }()
	s.overlay, s.setupDir, s.installed = false, dir, filepath.Join(dir, "installed")
	var output tail
	result, err := s.Run(ctx, Command{Script: environment.GetSetup(), Output: &output, Network: w.m.options.Sandbox.SetupNetwork})
	if err != nil {
		return setupRecord{}, err
	}
	if !result.OK() {
		if len(w.m.options.Sandbox.SetupNetwork) == 0 {
			result.Note = strings.TrimSpace(result.Note + " It had no network, because sandbox.setup_network is empty.")
		}
		return setupRecord{}, &SetupError{environment.GetSetup(), result, output.String()}
	}
	record := setupRecord{Origin: s.Path()}
	err = fs.WalkDir(os.DirFS(s.tree()), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || !entry.IsDir():
			return err
		case entry.Name() == ".git" || slices.Contains(toolCaches, entry.Name()):
			return fs.SkipDir
		case !exists(filepath.Join(s.base.dir, name)):
			record.Layers = append(record.Layers, name)
			return fs.SkipDir
		}
		return nil
	})
	return record, errors.Join(err, s.checkIntact())
}
