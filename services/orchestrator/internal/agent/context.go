package agent

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/piharness/pi-harness/internal/platform/journal"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
)

// contextBytes matches the limit on the output of the other tools.
const contextBytes = 50 << 10

// fetchContext answers the context tool from the task's own journal.
func (d *driver) fetchContext(ctx context.Context, ref string) error {
	refs := d.session.Assignment.GetContract().GetContextRefs()
	if !slices.Contains(refs, ref) {
		d.answer(&harnessv1.ToolResult{IsError: true, Output: fmt.Sprintf("Your handoff has no reference %q. It has: %s.", ref, strings.Join(refs, ", "))})
		return nil
	}
	stream, render := journal.Pipeline, handoffText(ref)
	if name, number, isStep := strings.Cut(ref, ":"); isStep {
		stream, render = name, stepText(number)
	}
	var text strings.Builder
	for event, err := range d.Journal.Events(ctx, d.lease.GetTenant(), d.lease.Stream.GetTaskId(), stream, 0) {
		if err != nil {
			return err
		}
		text.WriteString(render(event))
	}
	result := &harnessv1.ToolResult{Effect: harnessv1.Effect_EFFECT_READ, Output: machine.Clip(text.String(), contextBytes)}
	if text.Len() == 0 {
		result.IsError, result.Output = true, fmt.Sprintf("%q names no step and no finished handoff of this task.", ref)
	}
	d.answer(result)
	return nil
}

func stepText(number string) func(*harnessv1.Event) string {
	return func(event *harnessv1.Event) string {
		if strconv.Itoa(int(event.GetStep())) != number {
			return ""
		}
		if result := event.GetToolResult(); result != nil {
			return fmt.Sprintf("[result of %s]\n%s\n", result.GetTool(), result.GetOutput())
		}
		message := event.GetModelReply().GetMessage()
		text := message.GetText()
		for _, use := range message.GetToolUses() {
			text += fmt.Sprintf("\n[call] %s %s\n", use.GetName(), use.GetArguments())
		}
		return text
	}
}

func handoffText(id string) func(*harnessv1.Event) string {
	return func(event *harnessv1.Event) string {
		if report := event.GetHandoffReport(); report.GetHandoffId() == id && report.GetEnd().GetSummary() != "" {
			return fmt.Sprintf("[%s said]\n%s\n", report.GetSession(), report.GetEnd().GetSummary())
		}
		return ""
	}
}
