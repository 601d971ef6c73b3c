package server

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/piharness/pi-harness/internal/core/failure"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/platform/crashpoint"
	"github.com/piharness/pi-harness/internal/tools/tool"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/executor/internal/hooks"
	"github.com/piharness/pi-harness/services/executor/internal/tools"
	"github.com/piharness/pi-harness/services/executor/internal/workspace"
)

// Longer lists are cut, so that installing dependencies does not put every file's name in the journal.
const maxFilesListed = 1000

var errWiped = failure.New(failure.Transient, failure.ExecutorFault, "the executor lost the workspace during the call").Status()

// transact runs a call that touches nothing but the workspace. Until it returns a result it has had no effect,
// since the next call starts from the snapshot that its request names.
func (a *attachment) transact(ctx context.Context, req *executorv1.CallRequest, j *judgement) (*executorv1.CallResponse, error) {
	result, err := a.attempt(ctx, req, j, false)
	if errors.Is(err, errWiped) || errors.Is(err, errTryAgain) {
		outOfRoom := errors.Is(err, errRanOutOfRoom)
		result, err = a.attempt(ctx, req, j, true)
		if err == nil && outOfRoom {
			a.note(result, ranTwice)
		}
	}
	if refused, ok := errors.AsType[newPackages](err); ok {
		return refused.ask(), nil
	}
	if err == nil {
		a.guide(ctx, req, result)
		err = a.afterTool(ctx, req, j, result)
	}
	if err != nil {
		return nil, err
	}
	return reply(result), nil
}

func (a *attachment) attempt(ctx context.Context, req *executorv1.CallRequest, j *judgement, last bool) (*harnessv1.ToolResult, error) {
	weight := int64(alone)
	if j.effect == tool.Read {
		weight = shared
	}
	if err := a.takeTurn(ctx, req, weight); err != nil {
		return nil, err
	}
	defer a.turn.Release(weight)
	freeSlot := func() {}
	if !tools.NamesPath(req.Tool) {
		var err error
		if freeSlot, err = a.slots.Acquire(ctx, req.Caller.Priority); err != nil {
			return nil, err
		}
	}
	if weight == alone {
		a.dirty = true
	}
	began := time.Now()
	a.files.ApprovePackages(req.Environment.GetApprovedPackages())
	env := a.newEnv(req)
	produced, err := j.tool.Run(ctx, env, j.args)
	freeSlot()
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case (req.Tool != "read" || produced.IsError) && !a.files.Intact():
		return nil, errWiped
	case err != nil && (endsTask(err) || workspace.IsMachineTrouble(err)):
		return nil, a.toStatus(ctx, err)
	case isOurFault(err) && !last:
		return nil, errTryAgain
	case len(env.NewPackages) > 0 && a.workspaces.AsksForPackages():
		return nil, newPackages(env.NewPackages)
	}
	a.recordHealth(req, err)
	if err != nil {
		return a.newResult(req, j.effect, tool.Errorf("%s could not run: %v", req.Tool, err)), nil
	}
	result := a.newResult(req, j.effect, produced)
	// What a failed file tool has left is not captured, so the next call's restore undoes it.
	if weight == alone && (!result.IsError || !tools.NamesPath(req.Tool)) {
		crashpoint.Reach("executor.ran")
		if err := a.capture(ctx, req, j, result); err != nil {
			return nil, err
		}
		crashpoint.Reach("executor.captured")
		if !last && a.files != nil && ranOutOfRoom(result) {
			return nil, errRanOutOfRoom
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

// recordHealth tells the tool's breaker how a run went.
func (s *Server) recordHealth(req *executorv1.CallRequest, err error) {
	s.circuits.Record(circuit{req.Caller.Tenant, req.Tool}, isOurFault(err))
}

// isOurFault is true of any error from a tool but a service's, which an agent may have broken.
func isOurFault(err error) bool {
	var service *workspace.ServiceError
	return err != nil && !errors.As(err, &service)
}

// capture stores what the call changed and puts it in the result, or undoes it all and says why.
func (a *attachment) capture(ctx context.Context, req *executorv1.CallRequest, j *judgement, result *harnessv1.ToolResult) error {
	if full := a.workspaces.CheckRoom(); full != nil && j.effect == tool.External {
		return full
	} else if full != nil {
		return a.abandonOnFullDisk(ctx, req, result, full)
	}
	captured, err := a.files.Capture(ctx)
	var undo string
	switch {
	case err != nil && !a.files.Intact():
		return errWiped
	case errors.Is(err, workspace.ErrTooLarge), errors.Is(err, snapshot.ErrTooLarge):
		undo, err = "the workspace grew past its size limit", nil
	case err == nil && j.policy.LimitsPaths():
		if undo, err = a.trespass(ctx, req, j, captured); undo != "" {
			result.Denied = j.effect != tool.External
			denials.WithLabelValues("paths").Inc()
		}
	}
	if err != nil {
		return a.toStatus(ctx, err)
	}
	if undo != "" {
		if result.IsError = true; tools.NamesPath(req.Tool) {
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

// trespass says why the agent may not keep a change, or returns "". Only what would be delivered counts,
// or running a protected test would be undone for the cache that it leaves beside itself.
func (a *attachment) trespass(ctx context.Context, req *executorv1.CallRequest, j *judgement, captured workspace.Capture) (string, error) {
	changesIgnores := slices.ContainsFunc(captured.Changed, func(name string) bool { return path.Base(name) == ".gitignore" })
	if !changesIgnores && j.policy.CheckChanges(captured.Changed) == "" {
		return "", nil
	}
	if tools.NamesPath(req.Tool) {
		if why := j.policy.CheckChanges(captured.Changed); why != "" {
			return why, nil
		}
	}
	store, base := snapshot.Staged(a.store(req.Caller.Tenant)), req.Environment.GetBaseSnapshot()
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
	paths := make([]string, len(changes))
	for i, change := range changes {
		paths[i] = change.Path
	}
	return j.policy.CheckChanges(paths), nil
}

// afterTool lets hooks rewrite a result. One that blocks withholds the output, and takes back a call that only
// changed files.
func (a *attachment) afterTool(ctx context.Context, req *executorv1.CallRequest, j *judgement, result *harnessv1.ToolResult) error {
	if !a.hooks.Has(hooks.AfterTool, req.Tool) {
		return nil
	}
	event := toolEvent(hooks.AfterTool, req, j.args.JSON())
	event.Output, event.IsError, event.FilesChanged = &result.Output, &result.IsError, result.FilesChanged
	blocked, err := a.hooks.Run(ctx, event)
	if err != nil {
		return err
	}
	if blocked == "" {
		result.Output, result.IsError = a.clean(*event.Output), *event.IsError
		return nil
	}
	denials.WithLabelValues("hook").Inc()
	result.IsError, result.Images = true, nil
	if j.effect == tool.External {
		result.Output = a.clean("The call ran, and its output is withheld: " + blocked)
	} else {
		result.Output, result.Denied, result.Snapshot, result.FilesChanged = a.clean("Denied, and nothing was changed: "+blocked), true, nil, nil
	}
	return nil
}
