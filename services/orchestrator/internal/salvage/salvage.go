// Package salvage stops a stream whose state machine cannot run, as when replaying its events panics, so that its task
// can still be cancelled and deleted.
//
// It reads the stream's mail without consuming it. A release that can replay the stream later finds every letter.
package salvage

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	mailv1 "github.com/piharness/pi-harness/proto/piharness/mail/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/lease"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
	"github.com/piharness/pi-harness/services/orchestrator/internal/replica"
)

const cancelled = harnessv1.TaskState_TASK_STATE_CANCELLED

// Stop carries out a stop that the stream's unread mail asks for, and releases the stream until its next letter.
// It reports false, and keeps the lease, if no stop is asked for.
func Stop(r *replica.Replica, held *lease.Lease) (bool, error) {
	mail, err := held.Rewind()
	if err != nil || !endsInStop(mail) {
		return false, err
	}
	found, err := r.Journal.Journal.GetTask(held.Context(), &checkpointv1.GetTaskRequest{Tenant: held.GetTenant(), Id: held.Stream.GetTaskId()})
	if err != nil {
		return false, fmt.Errorf("read the task: %w", err)
	}
	task := found.GetTask()
	if err := r.Fleet.Release(held.Context(), task.GetSpec().GetPool(), replica.Caller(held, task.GetSpec(), "", "")); err != nil {
		return false, fmt.Errorf("stop the stream's processes: %w", err)
	}
	if held.Stream.GetName() == machine.Pipeline {
		cancelTask(held, task)
	} else {
		reportHalted(r, held, mail)
	}
	// A stream with unread mail can only be snoozed, and a snooze needs an end.
	return true, held.Snooze(time.Now().AddDate(100, 0, 0))
}

// endsInStop reports whether a stop was asked for and no later letter starts the work again.
func endsInStop(mail []*mailv1.Mail) (stop bool) {
	for _, letter := range mail {
		switch {
		case letter.GetHaltTask().GetState() == cancelled, letter.GetHaltSession() != nil:
			stop = true
		case letter.GetResume() != nil, letter.GetAssign() != nil:
			stop = false
		}
	}
	return stop
}

// cancelTask ends the task and tells its sessions to stop. It cannot wait for them as the pipeline's machine does.
func cancelTask(held *lease.Lease, task *harnessv1.Task) {
	if task.GetEndTime() != nil {
		return
	}
	log := machine.Log{Stream: machine.Pipeline, Now: time.Now()}
	log.Record(machine.EventOf(&harnessv1.TaskEnd{State: cancelled}))
	for _, handoff := range task.GetHandoffs() {
		if handoff.GetSession() != "" {
			log.Send(handoff.GetSession(), handoff.GetAgent(), &mailv1.Mail{Body: &mailv1.Mail_HaltSession{HaltSession: &harnessv1.SessionHalt{Abort: true}}})
		}
	}
	task.State, task.Waits, task.EndTime = cancelled, nil, timestamppb.New(log.Now)
	held.Write(log.Take(), task)
}

// reportHalted tells the pipeline, which waits for that, that the session's newest assignment has stopped.
func reportHalted(r *replica.Replica, held *lease.Lease, mail []*mailv1.Mail) {
	var assignment *harnessv1.Assignment
	end := &harnessv1.SessionEnd{}
	// An event that cannot be read is nil, and may be the very reason why the stream is stuck.
	for event := range r.Journal.Events(held.Context(), held.GetTenant(), held.Stream.GetTaskId(), held.Stream.GetName(), 0) {
		if accept := event.GetHandoffAccept(); accept != nil {
			assignment = accept.GetAssignment()
		} else if earlier := event.GetSessionEnd(); earlier != nil {
			end = proto.CloneOf(earlier)
		}
	}
	for _, letter := range mail {
		if assign := letter.GetAssign(); assign != nil {
			assignment = assign.GetAssignment()
		}
	}
	end.Outcome, end.Failure, end.Turn, end.Dispatch = harnessv1.Outcome_OUTCOME_HALTED, nil, assignment.GetTurn(), assignment.GetDispatch()
	report := &harnessv1.HandoffReport{HandoffId: assignment.GetHandoffId(), Session: held.Stream.GetName(), End: end}
	var log machine.Log
	log.Send(machine.Pipeline, "", &mailv1.Mail{Body: &mailv1.Mail_Report{Report: report}})
	held.Write(log.Take(), nil)
}
