// Package alert exports failed steps, broken invariants and failed tasks, and notifies people of tasks that end or need
// them, at least once.
//
// An alert is mail in the same commit as the event that raises it. Each destination has a stream of its own in the
// task, which consumes a letter only after delivering it, so a crash repeats an alert and never loses one.
package alert

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/protobuf/proto"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/platform/crashpoint"
	mailv1 "github.com/piharness/pi-harness/proto/piharness/mail/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/lease"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
	"github.com/piharness/pi-harness/services/orchestrator/internal/replica"
)

const (
	// No session has these names, since a session's ends in its number.
	fileStream, webhookStream = "alerts.file", "alerts.webhook"
	queue                     = "alerts"

	// A failed delivery is tried again after half of the alert's age, within these bounds.
	soonestRetry, latestRetry = time.Second, 5 * time.Minute
)

var exports = promauto.NewCounterVec(prometheus.CounterOpts{
	Name: "pi_harness_alert_exports_total", Help: "Tries to export an alert, by outcome.",
}, []string{"outcome"})

var delivered, undelivered = exports.WithLabelValues("delivered"), exports.WithLabelValues("failed")

// Raise adds to a stream's output a letter to each destination for each event that is an alert.
// step is the session's newest after all of those events. For the pipeline, session is empty and step is zero.
func Raise(to config.AlertExport, out *machine.Output, session string, step int32) {
	for i, event := range out.Events {
		if kindOf(event) == "" {
			continue
		}
		alert := &mailv1.Alert{Id: strings.ToLower(rand.Text()), Event: proto.CloneOf(event), Step: step}
		alert.Event.Session = session
		if next := slices.IndexFunc(out.Events[i:], beginsStep); next >= 0 {
			alert.Step = out.Events[i+next].GetStep() - 1
		}
		for stream, destination := range map[string]string{fileStream: to.File, webhookStream: to.Webhook} {
			if destination != "" {
				out.Mail = append(out.Mail, machine.Letter{Stream: stream, Queue: queue, Mail: &mailv1.Mail{Body: &mailv1.Mail_Alert{Alert: alert}}})
			}
		}
	}
}

func beginsStep(event *harnessv1.Event) bool { return event.GetStepBegin() != nil }

func kindOf(event *harnessv1.Event) string {
	switch {
	case event.GetSessionEnd().GetOutcome() == harnessv1.Outcome_OUTCOME_FAILED:
		return "step_failed"
	case event.GetInvariantCheck() != nil && !event.GetInvariantCheck().GetPassed():
		return "invariant_broken"
	case event.GetTaskEnd().GetState() == harnessv1.TaskState_TASK_STATE_FAILED:
		return "task_failed"
	}
	return ""
}

// Exports reports whether a stream is one for Drive.
func Exports(stream string) bool {
	_, notifies := destinationOf(stream)
	return notifies || stream == fileStream || stream == webhookStream
}

// Drive delivers a stream's alerts in order, and parks it.
func Drive(r *replica.Replica, held *lease.Lease) error {
	letters := held.Mail()
	for i, letter := range letters {
		alert := letter.GetAlert()
		if alert == nil {
			continue
		}
		if err := export(r, held, alert); err != nil {
			undelivered.Inc()
			r.Log.Warn("alert not exported; it will be tried again", append(replica.About(held), "error", err)...)
			held.PutBack(len(letters) - i)
			held.Write(machine.Output{}, nil)
			age := time.Since(alert.GetEvent().GetTime().AsTime())
			return held.Snooze(time.Now().Add(min(max(age/2, soonestRetry), latestRetry)))
		}
		delivered.Inc()
		crashpoint.Reach("alert.after_delivery")
	}
	held.Write(machine.Output{}, nil)
	return held.Park(time.Time{})
}

// export drops an alert whose destination has been taken out of the configuration.
func export(r *replica.Replica, held *lease.Lease, alert *mailv1.Alert) error {
	if name, notifies := destinationOf(held.Stream.GetName()); notifies {
		return notify(r, held, name, alert)
	}
	body, err := describe(r, held, alert)
	if err != nil {
		return fmt.Errorf("gather its context: %w", err)
	}
	switch to, stream := r.Harness.Observability.ExportOnAlert, held.Stream.GetName(); {
	case stream == fileStream && to.File != "":
		return appendLine(to.File, body)
	case stream == webhookStream && to.Webhook != "":
		return post(r.Stopping, to, body)
	}
	return nil
}
