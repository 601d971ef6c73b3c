package alert

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/core/insight"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	mailv1 "github.com/piharness/pi-harness/proto/piharness/mail/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/lease"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
	"github.com/piharness/pi-harness/services/orchestrator/internal/replica"
)

// A destination's stream has its name between these.
const notifyPrefix, notifySuffix = "notify.", ".webhook"

// slackTextBytes leaves room, in the 4,000 characters that Slack advises, for the rest of a message.
const slackTextBytes = 1500

func destinationOf(stream string) (name string, ok bool) {
	name, hasPrefix := strings.CutPrefix(stream, notifyPrefix)
	name, hasSuffix := strings.CutSuffix(name, notifySuffix)
	return name, hasPrefix && hasSuffix
}

// Notify adds to a pipeline's output a letter to each destination for each event that it wants to hear of.
func Notify(destinations map[string]config.Notify, tenant string, out *machine.Output) {
	for _, event := range out.Events {
		kind := noticeKind(event)
		for name, to := range destinations {
			if to.Wants(tenant, kind) {
				alert := &mailv1.Alert{Id: strings.ToLower(rand.Text()), Event: proto.CloneOf(event)}
				out.Mail = append(out.Mail, machine.Letter{
					Stream: notifyPrefix + name + notifySuffix, Queue: queue, Mail: &mailv1.Mail{Body: &mailv1.Mail_Alert{Alert: alert}},
				})
			}
		}
	}
}

// approvalIn returns the request for approval that an event reports, or nil. A session has one wait at a time.
func approvalIn(event *harnessv1.Event) *harnessv1.Wait {
	return cmp.Or(insight.Approvals(event.GetTaskWaits().GetWaits())...)
}

func noticeKind(event *harnessv1.Event) string {
	if approvalIn(event) != nil {
		return config.NeedsApproval
	}
	switch event.GetTaskEnd().GetState() {
	case harnessv1.TaskState_TASK_STATE_SUCCEEDED:
		return config.TaskSucceeded
	case harnessv1.TaskState_TASK_STATE_FAILED:
		return config.TaskFailed
	case harnessv1.TaskState_TASK_STATE_CANCELLED:
		return config.TaskCancelled
	}
	return ""
}

// notice is a notification as it is sent. docs/observability.md lists its fields.
type notice struct {
	ID           string            `json:"id"`
	Kind         string            `json:"kind"`
	Time         time.Time         `json:"time"`
	Tenant       string            `json:"tenant"`
	TaskID       string            `json:"task_id"`
	Title        string            `json:"title"`
	SubmittedBy  string            `json:"submitted_by"`
	Labels       map[string]string `json:"labels,omitempty"`
	CostUSD      float64           `json:"cost_usd"`
	Message      string            `json:"message"`
	Verified     bool              `json:"verified"`
	PushedBranch string            `json:"pushed_branch,omitempty"`
	Reason       string            `json:"reason,omitempty"`
	WaitID       string            `json:"wait_id,omitempty"`
	URL          string            `json:"url,omitempty"`
}

// notify drops a notification whose destination has been taken out of the configuration, and a request for approval
// that has been answered meanwhile.
func notify(r *replica.Replica, held *lease.Lease, name string, alert *mailv1.Alert) error {
	to, configured := r.Harness.Notify[name]
	if !configured {
		return nil
	}
	found, err := r.Journal.Journal.GetTask(held.Context(), &checkpointv1.GetTaskRequest{Tenant: held.GetTenant(), Id: held.Stream.GetTaskId()})
	if err != nil {
		return fmt.Errorf("read its task: %w", err)
	}
	task, end, wait := found.GetTask(), alert.GetEvent().GetTaskEnd(), approvalIn(alert.GetEvent())
	if wait != nil && !slices.ContainsFunc(task.GetWaits(), func(open *harnessv1.Wait) bool { return open.GetId() == wait.GetId() }) {
		return nil
	}
	n := notice{
		ID: alert.GetId(), Kind: noticeKind(alert.GetEvent()), Time: alert.GetEvent().GetTime().AsTime(), Tenant: held.GetTenant(), TaskID: task.GetId(),
		Title: machine.Title(task.GetSpec().GetGoal()), SubmittedBy: task.GetSubmittedBy(), Labels: task.GetSpec().GetLabels(), CostUSD: task.GetUsage().GetCostUsd(),
		Message:  clip(cmp.Or(wait.GetMessage(), end.GetFailure().GetMessage(), end.GetResult().GetSummary())),
		Verified: end.GetResult().GetVerified(), PushedBranch: end.GetResult().GetPushedBranch(), Reason: end.GetFailure().GetReason(), WaitID: wait.GetId(),
	}
	if to.ConsoleURL != "" {
		n.URL = strings.TrimSuffix(to.ConsoleURL, "/") + "/#/tasks/" + n.TaskID
	}
	var payload any = n
	if to.Format == "slack" {
		payload = map[string]any{"text": n.slackText(), "unfurl_links": false, "unfurl_media": false}
	}
	body, err := json.Marshal(payload)
	if err != nil {
		return err
	}
	address := cmp.Or(to.Webhook, strings.TrimSpace(os.Getenv(to.WebhookEnv)))
	if address == "" {
		return fmt.Errorf("the webhook's address is in %s, which is not set: export it where the orchestrator runs", to.WebhookEnv)
	}
	return post(r.Stopping, config.AlertExport{Webhook: address, SecretEnv: to.SecretEnv}, body)
}

// slackEscapes keeps text from becoming a link or a mention, or from ending the code block that it is shown in.
// Mattermost and Discord take a bare @ for a mention, which a zero-width space prevents.
var slackEscapes = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "`", "'", "@", "@\u200b")

func (n notice) slackText() string {
	task, what := n.TaskID, strings.TrimPrefix(n.Kind, "task_")
	if n.URL != "" {
		task = "<" + n.URL + "|" + n.TaskID + ">"
	}
	switch {
	case n.Kind == config.NeedsApproval:
		what = "needs approval"
	case n.Kind == config.TaskCancelled:
		what = "was cancelled"
	case n.Verified:
		what = "succeeded and is verified"
	case n.Kind == config.TaskSucceeded:
		what = "finished, and is not verified"
	}
	quoted := strings.TrimSpace(n.Title + "\n\n" + machine.Clip(n.Message, slackTextBytes))
	text := fmt.Sprintf("Task %s %s ($%.2f).\n```\n%s\n```", task, what, n.CostUSD, slackEscapes.Replace(quoted))
	if n.WaitID != "" {
		text += fmt.Sprintf("\nAnswer with `pi-harness approve %s --wait %s`, or `reject`.", n.TaskID, n.WaitID)
	}
	return text
}
