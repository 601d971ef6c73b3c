// Package piworker serves agents with `runtime: pi` by running the unmodified Pi coding agent, through the public API alone.
//
// Pi gets no key, token or files. Its extension (clients/pi) turns each model request and tool call into a request to
// this package, which passes it on under a key that any worker would choose again. Nothing is kept on the worker: a
// new Pi is given the conversation of the journal's last question, and goes through that step's recorded answers.
package piworker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	piharness "github.com/piharness/pi-harness/clients/go"
)

const (
	// Runtime is the value of an agent's `runtime` that this worker serves.
	Runtime = "pi"
	// DefaultSlots Pi processes take about 1 GB.
	DefaultSlots = 8
	// mostCrashes bounds the restarts of a Pi that gets no further.
	mostCrashes = 5
)

// Worker runs one Pi for each handoff that it claims.
type Worker struct {
	Client *piharness.Client
	Pi     Installation
	Log    *slog.Logger
	Name   string
	// Agents, if not empty, are the only ones served.
	Agents []string
	Slots  int
}

// Serve works until ctx ends or the server refuses the worker, and returns once every Pi has gone.
func (w Worker) Serve(ctx context.Context) error {
	return w.Client.Serve(ctx, piharness.Worker{Name: w.Name, Agents: w.Agents, Runtime: Runtime, Slots: w.Slots, Handle: w.handle})
}

func (w Worker) handle(ctx context.Context, job *piharness.Job) error {
	log := w.Log.With("task", job.Claim.GetTaskId(), "session", job.Claim.GetSession())
	err := w.keepPiRunning(ctx, job, log)
	if err != nil && ctx.Err() == nil {
		log.Warn("giving the handoff up", "cause", err.Error())
	}
	return err
}

func (w Worker) keepPiRunning(ctx context.Context, job *piharness.Job, log *slog.Logger) error {
	journal := newJournal(w.Client, job.Claim)
	for crashes := 1; ; crashes++ {
		if err := journal.awaitIdle(ctx); err != nil {
			return err
		}
		asked := journal.last.number
		err := w.runPi(ctx, newTurn(job, journal), log)
		if !errors.Is(err, errRestart) || ctx.Err() != nil {
			return err
		}
		if journal.last.number > asked {
			crashes = 1
		}
		if crashes == mostCrashes {
			return fmt.Errorf("%d times with no progress: %w", crashes, err)
		}
		log.Warn("starting Pi again", "cause", err.Error())
	}
}

// runPi answers one Pi's requests until the turn has ended.
func (w Worker) runPi(ctx context.Context, turn *turn, log *slog.Logger) error {
	pi, err := w.Pi.start(ctx, turn.job.Claim, turn.journal)
	if err != nil {
		return err
	}
	defer pi.stop()
	log.Info("started Pi", "pid", pi.cmd.Process.Pid)
	for !turn.ended {
		request, err := pi.receive()
		if err != nil {
			return err
		}
		answer, err := turn.answer(ctx, request)
		if piharness.Reason(err) == "id_reused" {
			// The last worker's request reached the journal after this one had read it.
			return errors.Join(errRestart, err)
		}
		if err == nil && !turn.ended {
			err = pi.send(answer)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
