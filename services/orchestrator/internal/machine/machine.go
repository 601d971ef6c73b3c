// Package machine holds what the pipeline and session state machines share: the output of a decision.
//
// A machine does no I/O and reads no clock. Apply folds one stored event into its state. Its other methods
// decide: each turns an input into events, applies them, and leaves them in an Output for the driver to commit.
package machine

import (
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	mailv1 "github.com/piharness/pi-harness/proto/piharness/mail/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// Pipeline names a task's own stream.
const Pipeline = "pipeline"

// Output is what must be committed together.
type Output struct {
	Events []*harnessv1.Event
	Mail   []Letter
	// Snapshots are named by the events and must outlive clean-up.
	Snapshots []string
	Spent     []*harnessv1.Usage
	// AnsweredCalls are the external calls whose outcomes the events give.
	AnsweredCalls []string
	// Offer, when set, is the "AGENT RUNTIME" whose outside workers may now claim the session, or empty for none.
	Offer *string
}

// Letter is mail to another stream of the task.
type Letter struct {
	Stream string
	Queue  string
	Mail   *mailv1.Mail
}

// Log numbers a stream's events and collects a machine's output.
type Log struct {
	Stream string
	// Now is the time of the input being decided.
	Now time.Time
	Out Output

	count int64
}

// Count notes one more applied event and returns its id.
func (l *Log) Count() string {
	l.count++
	return l.Stream + "/" + strconv.FormatInt(l.count-1, 10)
}

// Record stamps an event and adds it to the output.
func (l *Log) Record(event *harnessv1.Event) {
	event.Time = timestamppb.New(l.Now)
	l.Out.Events = append(l.Out.Events, event)
}

// Send adds mail to the output.
func (l *Log) Send(stream, queue string, mail *mailv1.Mail) {
	l.Out.Mail = append(l.Out.Mail, Letter{Stream: stream, Queue: queue, Mail: mail})
}

// Keep adds a snapshot to the output.
func (l *Log) Keep(snapshot string) {
	if snapshot != "" {
		l.Out.Snapshots = append(l.Out.Snapshots, snapshot)
	}
}

// Take returns the output so far and starts a new one.
func (l *Log) Take() Output {
	out := l.Out
	l.Out = Output{}
	return out
}

var payloadFields = func() map[protoreflect.FullName]protoreflect.FieldDescriptor {
	byType := map[protoreflect.FullName]protoreflect.FieldDescriptor{}
	fields := (&harnessv1.Event{}).ProtoReflect().Descriptor().Oneofs().ByName("payload").Fields()
	for i := fields.Len() - 1; i >= 0; i-- {
		byType[fields.Get(i).Message().FullName()] = fields.Get(i)
	}
	return byType
}()

// EventOf wraps a payload in the first kind of event that carries its type.
func EventOf(payload proto.Message) *harnessv1.Event {
	event, message := &harnessv1.Event{}, payload.ProtoReflect()
	event.ProtoReflect().Set(payloadFields[message.Descriptor().FullName()], protoreflect.ValueOfMessage(message))
	return event
}

// Fatal describes a failure that ends the task.
func Fatal(reason, message string) *harnessv1.Failure {
	return &harnessv1.Failure{Class: harnessv1.FailureClass_FAILURE_CLASS_FATAL, Reason: reason, Message: message}
}

// NoAnswer is the reason of a turn's failure when the agent's last reply was not in the form asked for.
const NoAnswer = "no_answer"

// Logic describes a failure that goes back to whoever asked for the work.
func Logic(reason, message string) *harnessv1.Failure {
	return &harnessv1.Failure{Class: harnessv1.FailureClass_FAILURE_CLASS_LOGIC, Reason: reason, Message: message}
}

// Resource describes something that ran out.
func Resource(reason, message string) *harnessv1.Failure {
	return &harnessv1.Failure{Class: harnessv1.FailureClass_FAILURE_CLASS_RESOURCE, Reason: reason, Message: message}
}
