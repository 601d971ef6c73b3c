package alert

import (
	"cmp"
	"encoding/json"
	"strings"
	"time"

	"github.com/piharness/pi-harness/internal/core/insight"
	"github.com/piharness/pi-harness/internal/platform/telemetry"
	mailv1 "github.com/piharness/pi-harness/proto/piharness/mail/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/lease"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
	"github.com/piharness/pi-harness/services/orchestrator/internal/replica"
)

// textBytes keeps an alert within what receivers commonly take. The journal has the whole of each text.
const textBytes = 4000

// report is an alert as it is exported. docs/observability.md lists its fields.
type report struct {
	ID        string            `json:"id"`
	Kind      string            `json:"kind"`
	Time      time.Time         `json:"time"`
	Tenant    string            `json:"tenant"`
	TaskID    string            `json:"task_id"`
	TraceID   string            `json:"trace_id,omitempty"`
	Session   string            `json:"session,omitempty"`
	Reason    string            `json:"reason,omitempty"`
	Message   string            `json:"message"`
	Intent    string            `json:"intent,omitempty"`
	LockFiles map[string]string `json:"lock_files,omitempty"`
	Step      *insight.Step     `json:"step,omitempty"`
}

func describe(shared *replica.Replica, held *lease.Lease, alert *mailv1.Alert) ([]byte, error) {
	event := alert.GetEvent()
	cause := cmp.Or(event.GetSessionEnd().GetFailure(), event.GetTaskEnd().GetFailure())
	r := report{
		ID: alert.GetId(), Kind: kindOf(event), Time: event.GetTime().AsTime(), Session: event.GetSession(),
		Tenant: held.GetTenant(), TaskID: held.Stream.GetTaskId(), TraceID: telemetry.TraceID(held.GetTraceparent()),
		Reason: cause.GetReason(), Message: clip(strings.TrimSpace(cause.GetMessage() + machine.FailedChecks(event.GetInvariantCheck().GetChecks()))),
	}
	if alert.GetStep() == 0 {
		return json.Marshal(r)
	}
	trace := insight.NewTrace(&harnessv1.Task{})
	for event, err := range shared.Journal.Events(held.Context(), r.Tenant, r.TaskID, r.Session, 0) {
		if err != nil {
			return nil, err
		}
		if event.GetStep() > alert.GetStep() {
			break
		}
		trace.Add(event)
	}
	if n := len(trace.Steps); n > 0 {
		r.Step, r.LockFiles = trace.Steps[n-1], trace.Session(r.Session).LockFiles
		r.Intent = clip(r.Step.Intent())
		shorten(r.Step)
	}
	return json.Marshal(r)
}

func shorten(step *insight.Step) {
	step.Words, step.Reasoning = clip(step.Words), clip(step.Reasoning)
	for i, told := range step.Told {
		step.Told[i] = clip(told)
	}
	for _, call := range step.Calls {
		call.Arguments, call.Output = clip(call.Arguments), clip(call.Output)
	}
}

func clip(text string) string { return machine.Clip(text, textBytes) }
