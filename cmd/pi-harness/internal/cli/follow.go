package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/cli/render"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// follower shows a task's progress until the task ends, and puts its questions to the person at the terminal.
type follower struct {
	*app
	server *server
	task   *harnessv1.Task
	// seq is the last event shown.
	seq int64
	// patient makes it stay when the task needs a person and there is no terminal.
	patient bool

	progress *render.Progress
	// asked is the wait whose question is on the screen, and answered lists those that are done with.
	asked    *harnessv1.Wait
	answered []string
	typed    chan string
	noInput  bool
	away     bool
}

type watched struct {
	*harnessv1.WatchEventsResponse
	err error
}

// follow returns once f.task has ended, or with the reason for leaving early.
func (f *follower) follow(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	f.progress, f.asked = render.NewProgress(f.out), nil
	f.noInput = f.noInput || !terminal.IsTerminal(f.stdin) || !f.notes.IsTerminal()
	// An outage from before now is over.
	if len(f.server.outages) > 0 {
		<-f.server.outages
	}
	items, ticks, stalls := f.watch(ctx), time.Tick(time.Second), f.server.watchStalls(ctx, f.task.GetId())
	// The task is looked at only when the events have caught up with it, since history has ends and waits of its own.
	for stale := true; ; {
		if stale && f.seq >= f.task.GetLastSeq() {
			task, err := f.server.current(ctx, f.task.GetId())
			if err != nil {
				return err
			}
			f.task = task
			if !task.GetState().Ended() || f.seq >= task.GetLastSeq() {
				if err := f.attend(); err != nil || task.GetState().Ended() {
					return err
				}
				stale = false
			}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case err := <-f.server.outages:
			if !f.away {
				f.warn("Lost the server (" + plainMessage(err) + "). The task is safe; reconnecting.")
			}
			f.away = true
		case cause := <-stalls:
			f.warn("The task is waiting, because " + cause + ".")
		case now := <-ticks:
			f.progress.Tick(now)
		case line, open := <-f.typed:
			f.answer(ctx, line, open)
			stale = true
		case item, open := <-items:
			if !open {
				// The stream ends with the task, but someone may have resumed it since.
				items, stale = f.watch(ctx), true
				continue
			}
			if item.err != nil {
				return item.err
			}
			if err := f.show(item.WatchEventsResponse); err != nil {
				return err
			}
			event := item.GetEvent()
			stale = stale || event.GetTaskEnd() != nil || event.GetTaskWaits() != nil || event != nil && f.asked != nil
		}
	}
}

func (f *follower) warn(message string) {
	f.out.Status("")
	f.notes.Printf("%s\n", terminal.Yellow.Of(message))
}

func (f *follower) watch(ctx context.Context) <-chan watched {
	items := make(chan watched)
	stream := f.server.Watch(ctx, f.task.GetId(), f.seq, !f.json && f.out.IsTerminal())
	go func() {
		defer close(items)
		for item, err := range stream {
			select {
			case items <- watched{item, err}:
			case <-ctx.Done():
				return
			}
		}
	}()
	return items
}

func (f *follower) show(item *harnessv1.WatchEventsResponse) error {
	f.away = false
	event := item.GetEvent()
	if event == nil {
		if f.asked == nil && item.GetPreview() != nil {
			f.progress.Preview(item.GetPreview())
		}
		return nil
	}
	f.seq = event.GetSeq()
	if f.json {
		return f.printJSON(event)
	}
	f.progress.Event(event)
	if f.asked != nil {
		f.out.Status("")
	}
	return f.out.Err()
}

// attend asks the next question, or gives up if the task needs a person and there is no way to ask.
func (f *follower) attend() error {
	waits := slices.DeleteFunc(slices.Clone(f.task.GetWaits()), func(wait *harnessv1.Wait) bool {
		return render.NextStep(f.task, wait) == "" || slices.Contains(f.answered, wait.GetId())
	})
	if f.asked != nil && slices.ContainsFunc(waits, func(wait *harnessv1.Wait) bool { return wait.GetId() == f.asked.GetId() }) {
		return nil
	}
	f.asked = nil
	id := f.task.GetId()
	switch paused := f.task.GetState() == harnessv1.TaskState_TASK_STATE_PAUSED; {
	case f.task.GetState().Ended():
	case paused:
		return f.leaveToOthers(strings.TrimSpace(fmt.Sprintf("task %s is paused: go on with `pi-harness resume %[1]s`. %s", id, f.task.GetFailure().GetMessage())))
	case len(waits) > 0:
		f.out.Status("")
		render.Wait(f.notes, waits[0])
		if f.noInput {
			return f.leaveToOthers(fmt.Sprintf("task %s is waiting for a person: %s, then `pi-harness attach %[1]s`", id, render.NextStep(f.task, waits[0])))
		}
		f.asked = waits[0]
		f.prompt()
	}
	return nil
}

func (f *follower) leaveToOthers(message string) error {
	if f.noInput && !f.patient {
		return exitWith(exitNeedsPerson, errors.New(message))
	}
	f.notes.Block("", terminal.Yellow.Of(message))
	return nil
}

func (f *follower) prompt() {
	if f.typed == nil {
		typed := make(chan string)
		f.typed = typed
		// Reading a terminal cannot be interrupted, so this ends with the process.
		go func() {
			defer close(typed)
			for lines := bufio.NewScanner(f.stdin); lines.Scan(); {
				typed <- lines.Text()
			}
		}()
	}
	if f.asked.GetKind() == harnessv1.WaitKind_WAIT_KIND_APPROVAL {
		f.notes.Printf("%s ", terminal.Bold.Of("Approve? y or n, and a comment if you like:"))
	} else {
		f.notes.Printf("%s ", terminal.Bold.Of("Your message:"))
	}
}

// answer acts on a typed line. One that was typed with no question showing answers nothing.
func (f *follower) answer(ctx context.Context, line string, open bool) {
	if !open {
		f.typed, f.noInput, f.asked = nil, true, nil
	}
	if f.asked == nil {
		return
	}
	word, comment, _ := strings.Cut(strings.TrimSpace(line), " ")
	decision := &harnessv1.DecideRequest{Id: f.task.GetId(), WaitId: f.asked.GetId(), Comment: strings.TrimSpace(comment)}
	var err error
	word = strings.ToLower(strings.TrimRight(word, ",:"))
	switch {
	case word != "" && f.asked.GetKind() == harnessv1.WaitKind_WAIT_KIND_INPUT:
		_, err = f.server.Tasks.SteerTask(ctx, &harnessv1.SteerTaskRequest{Id: f.task.GetId(), Text: line, Session: f.asked.GetSession()})
	case word == "y" || word == "yes":
		_, err = f.server.Tasks.ApproveTask(ctx, decision)
	case word == "n" || word == "no":
		_, err = f.server.Tasks.RejectTask(ctx, decision)
	default:
		f.prompt()
		return
	}
	if err != nil {
		f.notes.Printf("%s\n", terminal.Red.Of(plainMessage(err)))
	} else {
		f.answered = append(f.answered, f.asked.GetId())
	}
	f.asked = nil
}
