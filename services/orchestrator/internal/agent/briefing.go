package agent

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/segmentio/encoding/json"

	"github.com/piharness/pi-harness/internal/core/insight"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
	"github.com/piharness/pi-harness/services/orchestrator/internal/session"
)

// A briefing is sent with every request until the first compaction, so it has to stay small.
const (
	mostBriefedFiles = 12
	mostBriefedBytes = 32 << 10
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

// targetFiles uses the read tool, so that policy, hooks and masking apply as they would to the agent's own call.
func (d *driver) targetFiles(ctx context.Context, start *harnessv1.SessionStart) (string, error) {
	if start.GetEffects()["read"] != harnessv1.Effect_EFFECT_READ {
		return "", nil
	}
	s := d.session
	targets := s.Assignment.GetContract().GetTargets()
	// That is at most an eighth of the window, at four bytes to a token.
	room := int(min(mostBriefedBytes, start.GetModel().GetContextWindow()/2))
	var text strings.Builder
	for i, path := range targets[:min(len(targets), mostBriefedFiles)] {
		arguments, _ := json.Marshal(map[string]string{"path": path}) // Strings always encode.
		call := &session.Call{ID: s.CallID(i), Use: &harnessv1.ToolUse{Name: "read", Arguments: string(arguments)}}
		reply, err := d.send(ctx, d.place(), d.request(call))
		if err != nil {
			return "", err
		}
		// A file that is new, too long or not to be read without approval is left to the agent.
		if result := reply.GetResult(); result != nil && !result.GetIsError() && len(result.GetImages()) == 0 && len(result.GetOutput()) <= room {
			room -= len(result.GetOutput())
			fmt.Fprintf(&text, "\n\n<file path=%q>\n%s\n</file>", path, strings.TrimSuffix(result.GetOutput(), "\n"))
		}
	}
	if text.Len() == 0 {
		return "", nil
	}
	return "\n\n# Files as they are now\n\nThis is what `read` gives for them, so there is no need to read them before you edit." + text.String(), nil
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
