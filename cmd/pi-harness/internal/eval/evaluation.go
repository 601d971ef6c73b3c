package eval

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/internal/files/checkout"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// MaxRuns bounds tasks times repeats.
const MaxRuns = 100_000

// Evaluation is one sample of runs. Its callbacks are called one at a time.
type Evaluation struct {
	// ID tells it from another sample of the same suite and variants.
	ID       string
	Suite    *Suite
	Variants []*Variant
	Pool     string
	// Parallel is how many runs are under way at once.
	Parallel int
	// Output is the folder that will hold the results, which agents must not see.
	Output string

	Client *piharness.Client
	Store  snapshot.Store
	// Import uploads a repository at a ref, or its working tree.
	Import func(ctx context.Context, repo, ref string) (*harnessv1.Source, error)

	OnRun  func(Run)
	OnWait func(taskID string, wait *harnessv1.Wait)

	callbacks sync.Mutex
}

// Run does every run that is not done yet, and reports on all. If ctx ends, the agents' tasks go on.
func (e *Evaluation) Run(ctx context.Context) (*Report, error) {
	sources, err := e.upload(ctx)
	if err != nil {
		return nil, err
	}
	var runs []*Run
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(e.Parallel)
	for repeat := range e.Suite.Repeats {
		for t := range e.Suite.Tasks {
			for v := range e.Variants {
				if ctx.Err() != nil {
					break
				}
				// Variants run side by side and take turns to go first, so a slow hour or a cold cache favours none.
				task, variant := &e.Suite.Tasks[t], e.Variants[(v+t+repeat)%len(e.Variants)]
				run := &Run{Task: task.ID, Variant: variant.Name, Repeat: repeat + 1}
				runs = append(runs, run)
				group.Go(func() error {
					if err := e.do(ctx, run, task, variant, sources[t]); err != nil {
						return fmt.Errorf("%s with %s: %w", task.ID, variant.Name, err)
					}
					e.tell(func() { e.OnRun(*run) })
					return nil
				})
			}
		}
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if len(runs) < e.Suite.Repeats*len(e.Suite.Tasks)*len(e.Variants) {
		return nil, ctx.Err()
	}
	return newReport(e.ID, e.Suite, e.Variants, runs), nil
}

func (e *Evaluation) tell(callback func()) {
	e.callbacks.Lock()
	defer e.callbacks.Unlock()
	callback()
}

// upload returns each task's starting tree. It comes first, so that a mistake in the suite costs no tokens.
func (e *Evaluation) upload(ctx context.Context) ([]*harnessv1.Source, error) {
	secrets := []string{e.Suite.file, e.Output}
	for _, task := range e.Suite.Tasks {
		secrets = append(secrets, task.Hidden.Dir, task.Solution.Dir)
	}
	secrets = slices.DeleteFunc(secrets, func(path string) bool { return path == "" })
	for i, path := range secrets {
		secrets[i] = realPath(path)
	}
	for _, variant := range e.Variants {
		tree, err := variant.Files.over(ctx, e.Store, "")
		if err == nil {
			err = e.refuseLeaks(ctx, tree, variant.Files.Dir, secrets)
		}
		if err != nil {
			return nil, fmt.Errorf("variant %s: %w", variant.Name, err)
		}
	}
	sources := make([]*harnessv1.Source, len(e.Suite.Tasks))
	imported := map[[2]string]*harnessv1.Source{}
	for i, task := range e.Suite.Tasks {
		var err error
		sources[i], err = e.source(ctx, task, secrets, imported)
		if err != nil {
			return nil, fmt.Errorf("task %s: %w", task.ID, err)
		}
	}
	return sources, nil
}

// source takes a repository from imported, by its folder and ref, if another task has started from it.
func (e *Evaluation) source(ctx context.Context, task Task, secrets []string, imported map[[2]string]*harnessv1.Source) (source *harnessv1.Source, err error) {
	source = &harnessv1.Source{}
	if key := [2]string{task.Repo, task.Ref}; task.Repo != "" {
		if imported[key] == nil {
			// An import takes the whole of the repository that a folder is in.
			if root, err := checkout.Root(ctx, task.Repo); err != nil || realPath(root) != realPath(task.Repo) {
				return nil, cmp.Or(ctx.Err(), fmt.Errorf("%s is not the top folder of a git repository; clone it there, or give a plain folder as `files`", task.Repo))
			}
			imported[key], err = e.Import(ctx, task.Repo, task.Ref)
			if err != nil {
				return nil, err
			}
		}
		source = proto.CloneOf(imported[key])
	}
	source.Snapshot, err = task.Files.over(ctx, e.Store, source.GetSnapshot())
	if err != nil {
		return nil, err
	}
	for _, folder := range []string{task.Repo, task.Files.Dir} {
		if err := e.refuseLeaks(ctx, source.GetSnapshot(), folder, secrets); err != nil {
			return nil, err
		}
	}
	return source, nil
}

// refuseLeaks looks for the secrets in a tree that was taken from folder.
func (e *Evaluation) refuseLeaks(ctx context.Context, tree, folder string, secrets []string) error {
	if folder == "" {
		return nil
	}
	folder = realPath(folder)
	for _, secret := range secrets {
		inside, err := filepath.Rel(folder, secret)
		if err != nil || !filepath.IsLocal(inside) {
			continue
		}
		if inside == "." {
			inside = ""
		}
		if entry, err := snapshot.Lookup(ctx, e.Store, tree, inside); err != nil {
			return err
		} else if entry != nil {
			return fmt.Errorf("the agents would see %s, because it is among the starting files; move it out of %s", secret, folder)
		}
	}
	return nil
}

func realPath(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if real, err := filepath.EvalSymlinks(path); err == nil {
		return real
	}
	return path
}
