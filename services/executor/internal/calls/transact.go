package calls

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/platform/crashpoint"
	"github.com/piharness/pi-harness/internal/tools/tool"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/executor/internal/hooks"
	"github.com/piharness/pi-harness/services/executor/internal/replica"
	"github.com/piharness/pi-harness/services/executor/internal/tools"
	"github.com/piharness/pi-harness/services/executor/internal/workspace"
)

// Longer lists are cut, so that installing dependencies does not put every file's name in the journal.
const maxFilesListed = 1000

// transact runs a call that touches nothing but the workspace. Until it returns a result it has had no effect,
// since the next call starts from the snapshot that its request names.
func (a *attachment) transact(ctx context.Context, req *executorv1.CallRequest, checked *checkedCall) (*executorv1.CallResponse, error) {
	result, err := a.attempt(ctx, req, checked, false)
	if errors.Is(err, replica.ErrWorkspaceLost) || errors.Is(err, errTryAgain) {
		fullDisk := errors.Is(err, errFullDisk)
		result, err = a.attempt(ctx, req, checked, true)
		if err == nil && fullDisk {
			a.note(result, ranTwice)
		}
	}
	if refused, ok := errors.AsType[newPackages](err); ok {
		return refused.ask(), nil
	}
	if err == nil {
		if guidance := a.prompts.Guide(ctx, &a.guidance, req, result); guidance != "" {
			a.note(result, guidance)
		}
		err = a.afterTool(ctx, req, checked, result)
	}
	if err != nil {
		return nil, err
	}
	return reply(result), nil
}

func (a *attachment) attempt(ctx context.Context, req *executorv1.CallRequest, checked *checkedCall, last bool) (*harnessv1.ToolResult, error) {
	weight := int64(exclusive)
	if checked.effect == tool.Read {
		weight = shared
	}
	if err := a.lockFiles(ctx, req, weight); err != nil {
		return nil, err
	}
	defer a.filesLock.Release(weight)
	freeSlot := func() {}
	if !tools.NamesPath(req.Tool) {
		var err error
		freeSlot, err = a.replica.Slots.Acquire(ctx, req.Caller.Priority)
		if err != nil {
			return nil, err
		}
	}
	if weight == exclusive {
		a.dirty = true
	}
	began := time.Now()
	a.files.ApprovePackages(req.Environment.GetApprovedPackages())
	env := a.newEnv(req)
	produced, err := checked.tool.Run(ctx, env, checked.args)
	freeSlot()
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case (req.Tool != "read" || produced.IsError) && !a.files.Intact():
		return nil, replica.ErrWorkspaceLost
	case err != nil && (replica.EndsTask(err) || workspace.IsHostError(err)):
		return nil, a.replica.Status(ctx, err)
	case isExecutorFault(err) && !last:
		return nil, errTryAgain
	case len(env.NewPackages) > 0 && a.replica.Workspaces.AsksForPackages():
		return nil, newPackages(env.NewPackages)
	}
	a.recordHealth(req, err)
	if err != nil {
		return a.newResult(req, checked.effect, tool.Errorf("%s could not run: %v", req.Tool, err)), nil
	}
	result := a.newResult(req, checked.effect, produced)
	// What a failed file tool has left is not captured, so the next call's restore undoes it.
	if weight == exclusive && (!result.IsError || !tools.NamesPath(req.Tool)) {
		crashpoint.Reach("executor.ran")
		if err := a.capture(ctx, req, checked, result); err != nil {
			return nil, err
		}
		crashpoint.Reach("executor.captured")
		if !last && a.files != nil && reportedFullDisk(result) {
			return nil, errFullDisk
		}
	}
	result.Duration = durationpb.New(time.Since(began))
	return result, nil
}

func (a *attachment) newResult(req *executorv1.CallRequest, effect harnessv1.Effect, produced tool.Result) *harnessv1.ToolResult {
	return &harnessv1.ToolResult{
		CallId: req.CallId, Tool: req.Tool, Effect: effect,
		Output: a.clean(produced.Output), IsError: produced.IsError, Images: produced.Images, FilesRead: produced.FilesRead,
		Background: produced.Background,
	}
}

func (a *attachment) note(result *harnessv1.ToolResult, notes ...string) {
	for i := range notes {
		notes[i] = a.clean(notes[i])
	}
	result.Output = tool.WithNotes(result.Output, notes...)
}

// recordHealth tells the tool's circuit breaker how a run went.
func (a *attachment) recordHealth(req *executorv1.CallRequest, err error) {
	a.toolset.RecordHealth(req.Caller.Tenant, req.Tool, isExecutorFault(err))
}

// isExecutorFault is true of any error from a tool, unless it comes from one of the task's `services`, which an agent
// may have broken.
func isExecutorFault(err error) bool {
	var service *workspace.ServiceError
	return err != nil && !errors.As(err, &service)
}

// capture stores what the call changed and puts it in the result, or undoes it all and says why.
func (a *attachment) capture(ctx context.Context, req *executorv1.CallRequest, checked *checkedCall, result *harnessv1.ToolResult) error {
	if full := a.replica.Workspaces.CheckRoom(); full != nil && checked.effect == tool.External {
		return full
	} else if full != nil {
		return a.abandonOnFullDisk(ctx, req, result, full)
	}
	captured, err := a.files.Capture(ctx)
	var undo string
	switch {
	case err != nil && !a.files.Intact():
		return replica.ErrWorkspaceLost
	case errors.Is(err, workspace.ErrTooLarge), errors.Is(err, snapshot.ErrTooLarge):
		undo, err = "the workspace grew past its size limit", nil
	case err == nil && checked.policy.LimitsPaths():
		undo, err = a.pathViolation(ctx, req, checked, captured)
		if undo != "" {
			result.Denied = checked.effect != tool.External
			denials.WithLabelValues("paths").Inc()
		}
	}
	if err != nil {
		return a.replica.Status(ctx, err)
	}
	if undo != "" {
		result.IsError = true
		if tools.NamesPath(req.Tool) {
			result.Output = ""
		}
		a.note(result, "Every change that this call made to the workspace was undone: "+undo+".")
		return a.restore(ctx, req)
	}
	a.dirty = false
	if captured.Snapshot != req.Snapshot {
		result.Snapshot = &captured.Snapshot
	}
	changed := slices.DeleteFunc(slices.Clone(captured.Changed), inGitFolder)
	for _, name := range changed[:min(len(changed), maxFilesListed)] {
		result.FilesChanged = append(result.FilesChanged, snapshot.QuotePath(name))
	}
	notes := tools.BrokenFiles(a.files.FS(), changed)
	if len(captured.Unsaved) > 0 {
		notes = append(notes, fmt.Sprintf("What was written under %s is outside the checkpoint: it can be lost at any time, and checks will not see it. They install what the manifests name.",
			strings.Join(captured.Unsaved, ", ")))
	}
	a.note(result, notes...)
	return nil
}

func inGitFolder(name string) bool { return strings.HasPrefix(name, ".git/") }

// pathViolation says why the agent may not keep a change, or returns "". Only files that would be delivered count.
// Otherwise running a protected test would be undone because of the cache files that it writes.
func (a *attachment) pathViolation(ctx context.Context, req *executorv1.CallRequest, checked *checkedCall, captured workspace.Capture) (string, error) {
	changesIgnores := slices.ContainsFunc(captured.Changed, func(name string) bool { return path.Base(name) == ".gitignore" })
	if !changesIgnores && checked.policy.CheckChanges(captured.Changed) == "" {
		return "", nil
	}
	if tools.NamesPath(req.Tool) {
		if why := checked.policy.CheckChanges(captured.Changed); why != "" {
			return why, nil
		}
	}
	store, base := snapshot.Staged(a.replica.Store(req.Caller.Tenant)), req.Environment.GetBaseSnapshot()
	before, err := snapshot.Deliverable(ctx, store, base, req.Snapshot)
	if err != nil {
		return "", err
	}
	after, err := snapshot.Deliverable(ctx, store, base, captured.Snapshot)
	if err != nil {
		return "", err
	}
	changes, err := snapshot.DiffContent(ctx, store, before.Snapshot, after.Snapshot)
	if err != nil {
		return "", err
	}
	return checked.policy.CheckChanges(snapshot.Paths(changes)), nil
}

// afterTool lets hooks rewrite a result. One that blocks withholds the output, and takes back a call that only
// changed files.
func (a *attachment) afterTool(ctx context.Context, req *executorv1.CallRequest, checked *checkedCall, result *harnessv1.ToolResult) error {
	if !a.replica.Hooks.Has(hooks.AfterTool, req.Tool) {
		return nil
	}
	event := toolEvent(hooks.AfterTool, req, checked.args.JSON())
	event.Output, event.IsError, event.FilesChanged = &result.Output, &result.IsError, result.FilesChanged
	blocked, err := a.replica.Hooks.Run(ctx, event)
	if err != nil {
		return err
	}
	if blocked == "" {
		result.Output, result.IsError = a.clean(*event.Output), *event.IsError
		return nil
	}
	denials.WithLabelValues("hook").Inc()
	result.IsError, result.Images = true, nil
	if checked.effect == tool.External {
		result.Output = a.clean("The call ran, and its output is withheld: " + blocked)
	} else {
		result.Output, result.Denied, result.Snapshot, result.FilesChanged = a.clean("Denied, and nothing was changed: "+blocked), true, nil, nil
	}
	return nil
}
