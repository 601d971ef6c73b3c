package chat

import (
	"context"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// say sends a message, whatever has become of the task. With it go the images that it names, the output of the user's
// own commands, and the edits that the agent has not seen.
func (j *job) say(ctx context.Context, said *harnessv1.SteerTaskRequest) (err error) {
	said.Images, err = mentionedImages(j.Repository, said.GetText())
	if err != nil {
		return err
	}
	said.Text += j.shellOutput
	if j.task == nil {
		return j.sayFirst(ctx, said)
	}
	if err := j.refresh(ctx); err != nil {
		return err
	}
	finished, merged := j.task.GetResult() != nil, j.merged
	if finished {
		merged = merged[:j.mergedByLastStep]
	}
	// A follow-up must not disturb the work that is going on.
	if said.GetMode() != followUp {
		said.Edits, err = j.unsentEdits(ctx, merged, j.protect)
		if err != nil {
			j.out.Printf("%s\n", terminal.Yellow.Of("The agent will not see your edits: "+j.Explain(err)))
		}
	}
	if finished {
		if err := j.fork(ctx, &harnessv1.ForkTaskRequest{Step: j.lastStep}); err != nil {
			return err
		}
	}
	err = j.steer(ctx, said)
	if err == nil {
		j.shellOutput = ""
	}
	return err
}

// sayFirst starts the conversation. A goal is only text, so its images follow it and stop the first reply.
func (j *job) sayFirst(ctx context.Context, said *harnessv1.SteerTaskRequest) error {
	if err := j.begin(ctx, said.GetText(), j.out); err != nil || len(said.GetImages()) == 0 {
		return err
	}
	if err := j.await(ctx, hasSessionOrEnded); err != nil {
		return err
	}
	return j.steer(ctx, &harnessv1.SteerTaskRequest{Text: "Here are the images.", Images: said.GetImages(), Mode: harnessv1.SteeringMode_STEERING_MODE_INTERRUPT})
}
