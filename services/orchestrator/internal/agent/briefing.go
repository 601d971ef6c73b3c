package agent

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/piharness/pi-harness/internal/core/insight"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
)

// briefing gathers what a new agent would spend its first request on: its target files, and what its references are.
func (d *driver) briefing(ctx context.Context, start *harnessv1.SessionStart) (string, error) {
	if d.session.Outside() || d.session.Agent.GetAcp() {
		return "", nil
	}
	files, err := d.targetFiles(ctx, start)
	if err != nil {
		return "", err
	}
	refs, err := d.describeRefs(ctx)
	return refs + files, err
}

// describeRefs names the calls of each step that the handoff refers to.
func (d *driver) describeRefs(ctx context.Context) (string, error) {
	refs := d.session.Assignment.GetContract().GetContextRefs()
	var streams, lines []string
	for _, ref := range refs {
		if stream, _, isStep := strings.Cut(ref, ":"); isStep && !slices.Contains(streams, stream) {
			streams = append(streams, stream)
		}
	}
	for _, stream := range streams {
		for event, err := range d.Journal.Events(ctx, d.lease.GetTenant(), d.lease.Stream.GetTaskId(), stream, 0) {
			if err != nil {
				return "", err
			}
			ref := stream + ":" + strconv.Itoa(int(event.GetStep()))
			var calls []string
			for _, use := range event.GetModelReply().GetMessage().GetToolUses() {
				calls = append(calls, use.GetName()+" "+insight.Subject(use.GetArguments()))
			}
			if len(calls) > 0 && slices.Contains(refs, ref) {
				lines = append(lines, "- "+ref+": "+machine.Title(strings.Join(calls, "; ")))
			}
		}
	}
	if len(lines) == 0 {
		return "", nil
	}
	return "\n\n# The calls whose results those references hold\n\n" + strings.Join(lines, "\n"), nil
}
