// Package remoterun runs a procedure of this process as an ordinary task, through the public API alone.
//
// The task's configuration declares a pipeline of one stage, and the caller serves that stage as an outside worker.
// So its commands run in the sandbox, and they and its model requests are journalled and held to policy and limits.
// A procedure must be deterministic: one that is started again gets the recorded answers, in order.
package remoterun

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// cancelLimit bounds the wait for an abandoned task to stop.
const cancelLimit = 5 * time.Second

const pipelineConfig = `agents:
  %[2]s: {runtime: pi-harness, writes: false, tools: [bash]}
pipelines:
  %[1]s: {max_rounds: 1, stages: [{id: %[1]s, agent: %[2]s}]}
`

// Procedure is what Run runs.
type Procedure struct {
	// Pipeline names the task's pipeline and its stage.
	Pipeline string
	// Spec has the goal, source, model, limits and labels. Its request id, with all else, identifies the procedure.
	Spec *harnessv1.TaskSpec
	// Trees are snapshots that Session.Switch can put in the source's place. They never become the task's starting
	// tree, which is trusted with the network during setup.
	Trees []string
	// Files are put in Folder.
	Files map[string]string
	// Started, if set, is told the task's id.
	Started func(taskID string)
	// Do returns the procedure's answer.
	Do func(context.Context, *Session) (string, error)
}

// Outcome is a finished procedure.
type Outcome struct {
	Task   *harnessv1.Task
	Answer string
}

// Run returns the answer of a procedure, which is the recorded one if it has finished before. If ctx ends it cancels the task.
func Run(ctx context.Context, client *piharness.Client, store snapshot.Store, p Procedure) (Outcome, error) {
	spec := proto.CloneOf(p.Spec)
	var err error
	spec.Source.Snapshot, err = embedTrees(ctx, store, spec.GetSource().GetSnapshot(), p.Trees, p.Files)
	if err != nil {
		return Outcome{}, err
	}
	// With no check at all, the repository's tests would be run on the starting tree.
	spec.Pipeline, spec.Acceptance = p.Pipeline, []string{"true"}
	identity := Fingerprint(spec)
	for attempt := 1; ; attempt++ {
		// An agent of its own keeps other processes from claiming the handoff.
		agent := fmt.Sprintf("%s-%s-%d", p.Pipeline, identity, attempt)
		spec.RequestId, spec.Config = agent, fmt.Sprintf(pipelineConfig, p.Pipeline, agent)
		task, err := client.Submit(ctx, spec)
		if err != nil {
			return Outcome{}, err
		}
		earlier := task.GetEndTime() != nil
		if p.Started != nil {
			p.Started(task.GetId())
		}
		outcome, err := p.serve(ctx, client, store, task.GetId(), agent)
		if !earlier || !errors.Is(err, errUnfinished) {
			return outcome, err
		}
	}
}

var errUnfinished = errors.New("did not finish")

func (p Procedure) serve(ctx context.Context, client *piharness.Client, store snapshot.Store, id, agent string) (Outcome, error) {
	serving, stop := context.WithCancelCause(ctx)
	stopped := make(chan struct{})
	defer func() { stop(nil); <-stopped }()
	go func() {
		defer close(stopped)
		stop(client.Serve(serving, piharness.Worker{Agents: []string{agent}, Handle: func(ctx context.Context, job *piharness.Job) error {
			answer, err := p.Do(ctx, &Session{job: job, store: store})
			if err != nil {
				return err
			}
			return job.Done(ctx, answer)
		}}))
	}()

	// The operator's checks may yet fail the task. They are about the starting tree, so the answer stands.
	var done *harnessv1.SessionEnd
	for item, err := range client.Watch(serving, id, 0, false) {
		if err != nil {
			abandon(ctx, client, id)
			return Outcome{}, errors.Join(context.Cause(serving), err)
		}
		if end := item.GetEvent().GetSessionEnd(); end.GetOutcome() == harnessv1.Outcome_OUTCOME_DONE {
			done = end
		}
	}
	task, err := client.Wait(ctx, id)
	switch {
	case err != nil:
		return Outcome{}, err
	case done != nil:
		return Outcome{Task: task, Answer: done.GetSummary()}, nil
	case task.GetFailure() == nil:
		return Outcome{}, fmt.Errorf("task %s %w: it was cancelled", id, errUnfinished)
	}
	return Outcome{}, fmt.Errorf("task %s %w: %s", id, errUnfinished, task.GetFailure().GetMessage())
}

// abandon cancels a task that would otherwise wait for ever for its worker.
func abandon(ctx context.Context, client *piharness.Client, id string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelLimit)
	defer cancel()
	if _, err := client.Tasks.CancelTask(ctx, &harnessv1.CancelTaskRequest{Id: id}); err == nil {
		_, _ = client.Wait(ctx, id)
	}
}

// Fingerprint is the same for specs that the server takes as the same request.
func Fingerprint(spec *harnessv1.TaskSpec) string {
	spec = proto.CloneOf(spec)
	spec.Source.Local = nil
	// This fails only on text that is not UTF-8, which submitting reports.
	encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(spec)
	return fmt.Sprintf("%.12x", sha256.Sum256(encoded))
}
