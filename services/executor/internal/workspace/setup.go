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
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/tools/ecosystem"
	"github.com/piharness/pi-harness/internal/tools/packages/manifest"
	"github.com/piharness/pi-harness/internal/tools/sandbox"
	"github.com/piharness/pi-harness/internal/tools/tool"
	"github.com/piharness/pi-harness/services/executor/internal/install"
	"github.com/piharness/pi-harness/services/executor/internal/snapshotfs"
)

// SetupError says that the setup command failed.
type SetupError struct {
	Command string
	Result  sandbox.Result
	Output  string
}

func (e *SetupError) Error() string {
	return fmt.Sprintf("The setup command `%s` %s", e.Command, e.outcome())
}

func (e *SetupError) outcome() string {
	return strings.TrimSpace(fmt.Sprintf("ended with status %d. %s\n%s", e.Result.ExitCode, e.Result.Note, e.Output))
}

// dependencyFile matches the names of lock files and of the manifests beside them.
var dependencyFile = regexp.MustCompile(`^(go\.(mod|sum|work)|package(-lock)?\.json|npm-shrinkwrap\.json|pnpm-.*\.yaml|.*\.lockb?|` +
	`pyproject\.toml|setup\.(py|cfg)|(requirements|constraints).*\.txt|Pipfile|environment\.ya?ml|Cargo\.toml|Gemfile|composer\.json|` +
	`pom\.xml|.*\.gradle(\.kts)?|\.python-version|\.nvmrc|\.tool-versions)$`)

// retryDerivedSetup is how long the failure of a derived setup is remembered, so that not every workspace waits for it.
const retryDerivedSetup = 5 * time.Minute

// dependencies is what a workspace knows of its installed packages, and of the way to more.
type dependencies struct {
	packages packages
	// setupFailure says why a derived setup failed, if it did.
	setupFailure string
	// installsResult marks the workspace in which a result's dependencies are installed.
	installsResult bool
	// reinstalled keeps the sweep from deleting the folder of such an install. installFailure is set if the install for a
	// check failed.
	reinstalled    *os.File
	installFailure *SetupError
}

// installation is one run of a script that installs dependencies.
type installation struct {
	script, snapshot string
	// plan is set if the script was derived from the tree. Only what it installs into is then kept.
	plan *install.Plan
	// forResult says that snapshot is an agent's work, and layers are those of the starting tree to begin with.
	forResult bool
	layers    []*layer
}

// setupRecord is written once an installation has ended.
type setupRecord struct {
	Origin        string
	Layers, Files []string
	// Failure is set if a derived setup failed, at Time.
	Failure string
	Time    time.Time
}

func (w *Workspace) startingTree() string {
	return cmp.Or(w.spec.Environment.GetBaseSnapshot(), w.spec.Snapshot)
}

// isSetup reports whether this is the workspace in which the starting tree's dependencies are installed.
func (w *Workspace) isSetup() bool { return w.setupDir != "" && !w.installsResult }

// setUp returns the layers that hold the starting tree's dependencies, installing them unless that has been done.
// With no setup command and no checkout to borrow from, it derives a command from the tree.
func (w *Workspace) setUp(ctx context.Context) ([]*layer, error) {
	environment := w.spec.Environment
	job := installation{script: environment.GetSetup(), snapshot: w.startingTree()}
	if job.script == "" && environment.GetLocal() == nil && w.m.installsPackages() {
		plan, err := w.derivedSetup(ctx)
		if err != nil {
			return nil, err
		}
		job.script, job.plan = plan.Script, plan
	}
	if job.script == "" {
		return nil, nil
	}
	key, err := w.setupKey(ctx, job.snapshot, job.script)
	if err != nil {
		return nil, err
	}
	dir, err := w.m.disk.shared("setup", w.spec.Tenant, key, string(w.m.tier), w.checkout(), environment.GetLocal().GetEnv()["PATH"])
	if err != nil {
		return nil, err
	}
	record, err := w.installOnce(ctx, dir, job)
	w.setupFailure = record.Failure
	if err != nil || record.Failure != "" {
		return nil, err
	}
	w.installed = filepath.Join(dir, "made", "installed")
	return record.layers(dir), nil
}

func (w *Workspace) derivedSetup(ctx context.Context) (*install.Plan, error) {
	if plan, ok := w.base.setupPlans.Load(w.startingTree()); ok {
		return plan.(*install.Plan), nil
	}
	files := snapshotfs.New(ctx, w.store, w.startingTree())
	plan := install.ForStart(files)
	if files.Err() != nil {
		return nil, files.Err()
	}
	w.base.setupPlans.Store(w.startingTree(), &plan)
	return &plan, nil
}

func (r setupRecord) layers(dir string) (layers []*layer) {
	for i, name := range slices.Concat(r.Layers, r.Files) {
		layers = append(layers, &layer{name: name, source: filepath.Join(dir, "made", "tree", name), origin: r.Origin, file: i >= len(r.Layers), installed: true})
	}
	return layers
}

// installOnce runs an installation in a shared folder, unless it has the outcome of one.
func (w *Workspace) installOnce(ctx context.Context, dir string, job installation) (record setupRecord, err error) {
	unlock, err := lockShared(ctx, dir)
	if err != nil {
		return record, err
	}
	defer unlock()
	file, made := filepath.Join(dir, "record.json"), filepath.Join(dir, "made")
	if text, err := os.ReadFile(file); err == nil && json.Unmarshal(text, &record) == nil {
		if record.Failure == "" && exists(made) || record.Failure != "" && time.Since(record.Time) < retryDerivedSetup {
			return record, nil
		}
	}
	if err := errors.Join(os.RemoveAll(file), removeTree(made)); err != nil {
		return setupRecord{}, err
	}
	record, err = w.runInstallation(ctx, made, job)
	if failed, ok := errors.AsType[*SetupError](err); ok && job.plan != nil && !job.forResult {
		// No one asked for it, and the image may have all that the task needs.
		record = setupRecord{Failure: failed.outcome(), Time: time.Now()}
		w.m.options.Log.Warn("a repository's dependencies could not be installed", "task", w.spec.Task, "status", failed.Result.ExitCode, "note", failed.Result.Note)
		err = removeTree(made)
	}
	if err != nil {
		return setupRecord{}, errors.Join(err, removeTree(made))
	}
	text, err := json.Marshal(record)
	return record, errors.Join(err, os.WriteFile(file, text, 0o600))
}

// setupKey covers the command, the dependency files, and any file that the command names.
func (w *Workspace) setupKey(ctx context.Context, start, command string) (string, error) {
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
		if dependencyFile.MatchString(path.Base(file.Path)) || manifest.Known(file.Path) || slices.Contains(words, file.Path) || slices.Contains(words, "./"+file.Path) {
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

func (w *Workspace) runInstallation(ctx context.Context, dir string, job installation) (setupRecord, error) {
	environment := proto.CloneOf(w.spec.Environment)
	if environment != nil {
		environment.Services = nil
	}
	s, err := w.m.newWorkspace(ctx, Spec{Tenant: w.spec.Tenant, Snapshot: job.snapshot, Environment: environment})
	if err != nil {
		return setupRecord{}, err
	}
	defer func() { _ = s.Close() }()
	s.overlay, s.setupDir, s.installed = false, dir, filepath.Join(dir, "installed")
	var output tool.Tail
	command := Command{Script: job.script, Output: &output, Network: w.m.options.Sandbox.SetupNetwork, ownProxy: true}
	if job.forResult {
		// An agent's scripts run here, so it reaches nothing that the agent could not.
		s.installsResult, s.installed, s.layers, command.Network = true, w.installed, job.layers, nil
	}
	if job.plan != nil {
		command.Env = map[string]string{"CI": "true"}
	}
	result, err := s.Run(ctx, command)
	if err != nil {
		return setupRecord{}, err
	}
	// A derived setup goes on after some failures, and must not be kept if an outage caused them.
	if !result.OK() || job.plan != nil && !job.forResult && s.packages.troubled.Load() {
		if len(command.Network) == 0 && !w.m.installsPackages() {
			result.Note = strings.TrimSpace(result.Note + " It had no network, because sandbox.packages is off and sandbox.setup_network is empty.")
		}
		return setupRecord{}, &SetupError{job.script, result, strings.TrimSpace(output.Last(tailSize))}
	}
	record := setupRecord{Origin: s.Path()}
	before := snapshotfs.New(ctx, w.store, job.snapshot)
	isNew := func(name string) bool {
		_, err := fs.Stat(before, name)
		return err != nil
	}
	err = fs.WalkDir(os.DirFS(s.tree()), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case !entry.IsDir():
			if job.plan != nil && entry.Type().IsRegular() && job.plan.Generates(name) && isNew(name) {
				record.Files = append(record.Files, name)
			}
		case entry.Name() == ".git" || slices.Contains(toolCaches, entry.Name()):
			return fs.SkipDir
		case isNew(name):
			if job.plan == nil || job.plan.Installs(name) {
				record.Layers = append(record.Layers, name)
			}
			return fs.SkipDir
		}
		return nil
	})
	return record, errors.Join(err, before.Err(), s.checkIntact())
}

// installedMount gives commands what a setup put outside the tree, and sets the variables that lead to it.
func (w *Workspace) installedMount(env map[string]string) sandbox.Mount {
	mount := w.scratch("installed", w.installed)
	if w.overlay {
		mount = overlay(mount.Source, mount.Target, filepath.Join(w.dir, "installed"))
	} else {
		mount.ReadOnly = !w.isSetup()
	}
	for _, name := range installVariables {
		if w.isSetup() || exists(filepath.Join(w.installed, name)) {
			env[name] = filepath.Join(mount.Target, name)
		}
	}
	env["PATH"] = filepath.Join(mount.Target, "PYTHONUSERBASE/bin") + ":" + filepath.Join(mount.Target, install.ToolsVariable, "bin") + ":" + env["PATH"]
	return mount
}

// installedCache reports whether a setup has filled a cache, which then takes the place of the user's. It returns the
// folder to copy from when a command has to write there, or "" if there is no need or it is not safe to.
func (w *Workspace) installedCache(cache ecosystem.Cache) (source string, filled bool) {
	if w.installed == "" || cache.Variable == "" || !exists(filepath.Join(w.installed, cache.Variable)) {
		return "", false
	}
	// The setup was the repository's code, and may have left links.
	hasLink := func(part string) bool { return !onlyFoldersAbove(w.installed, path.Join(cache.Variable, part, "file")) }
	if w.overlay || w.setupDir != "" || cache.Fetch == nil || slices.ContainsFunc(slices.Concat(cache.Parts, cache.Downloads), hasLink) {
		return "", true
	}
	return filepath.Join(w.installed, cache.Variable), true
}
