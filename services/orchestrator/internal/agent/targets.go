package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/segmentio/encoding/json"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/orchestrator/internal/excerpt"
	"github.com/piharness/pi-harness/services/orchestrator/internal/machine"
	"github.com/piharness/pi-harness/services/orchestrator/internal/session"
)

// A briefing is sent with every request until the first compaction, so it has to stay small.
const (
	mostBriefedFiles = 12
	mostBriefedBytes = 32 << 10
	// Each part of a file costs a call before the session can start.
	mostPartsOfFile = 6
)

// A targetReader shows a new agent the files that its handoff is expected to change.
// It uses the read tool, so that policy, hooks and masking apply as they would to the agent's own call.
type targetReader struct {
	*driver
	calls int
	// room is how many more bytes may be shown.
	room int
	// senderRead is loaded when a file first turns out to be too long.
	senderRead *excerpt.Seen
}

// A reading is what the read tool gave for a file, or for a part of one.
type reading struct{ path, output string }

// targetFiles returns the targets whole where they fit, and otherwise the parts that the handoff's sender read.
func (d *driver) targetFiles(ctx context.Context, start *harnessv1.SessionStart) (string, error) {
	if start.GetEffects()["read"] != harnessv1.Effect_EFFECT_READ {
		return "", nil
	}
	// That is at most an eighth of the window, at four bytes to a token.
	r := &targetReader{driver: d, room: int(min(mostBriefedBytes, start.GetModel().GetContextWindow()/2))}
	targets := d.session.Assignment.GetContract().GetTargets()
	var files []*reading
	for _, path := range targets[:min(len(targets), mostBriefedFiles)] {
		file, err := r.read(ctx, path, map[string]any{})
		if err != nil {
			return "", err
		}
		if file != nil {
			files = append(files, file)
		}
	}
	if len(files) == 0 {
		return "", nil
	}
	// Short files go first, and leave what they do not need of their share to the long ones.
	slices.SortStableFunc(files, func(a, b *reading) int { return cmp.Compare(len(a.output), len(b.output)) })
	text := "\n\n# Files as they are now\n\nThis is what `read` gives for them, so there is no need to read it again before you edit."
	for i, file := range files {
		shown, err := r.show(ctx, file, r.room/(len(files)-i))
		if err != nil {
			return "", err
		}
		text += shown
	}
	return text, nil
}

func (r *targetReader) show(ctx context.Context, file *reading, share int) (string, error) {
	var parts string
	if len(file.output) > share {
		var err error
		if parts, err = r.showParts(ctx, file.path); err != nil {
			return "", err
		}
	}
	if parts == "" && len(file.output) <= r.room {
		return r.quote(file, ""), nil
	}
	instructions, err := r.folderInstructions(ctx, file)
	return cmp.Or(parts, fmt.Sprintf("\n\n%q is too long to show here.", file.path)) + instructions, err
}

// folderInstructions rescues the AGENTS.md that came with a reading which is not shown. The executor appends it only to
// the first result from a folder, so it is what a second reading lacks.
func (r *targetReader) folderInstructions(ctx context.Context, file *reading) (string, error) {
	again, err := r.read(ctx, file.path, map[string]any{})
	if again == nil {
		return "", err
	}
	instructions, isAppended := strings.CutPrefix(file.output, strings.TrimSuffix(again.output, "\n"))
	if !isAppended {
		return "", nil
	}
	return instructions, nil
}

func (r *targetReader) showParts(ctx context.Context, path string) (text string, err error) {
	if r.senderRead == nil {
		if r.senderRead, err = r.readBySender(ctx); err != nil {
			return "", err
		}
	}
	for _, lines := range r.senderRead.Ranges(path, mostPartsOfFile) {
		part, err := r.read(ctx, path, map[string]any{"offset": lines.First, "limit": lines.Count()})
		if err != nil {
			return "", err
		}
		if part != nil && len(part.output) <= r.room {
			text += r.quote(part, fmt.Sprintf(` from_line="%d"`, lines.First))
		}
	}
	return text, nil
}

func (r *targetReader) quote(file *reading, attributes string) string {
	r.room -= len(file.output)
	return fmt.Sprintf("\n\n<file path=%q%s>\n%s\n</file>", file.path, attributes, strings.TrimSuffix(file.output, "\n"))
}

// read returns nil for a file that is new, is an image or needs approval. Those are left to the agent.
func (r *targetReader) read(ctx context.Context, path string, arguments map[string]any) (*reading, error) {
	arguments["path"] = path
	encoded, _ := json.Marshal(arguments) // Strings and numbers always encode.
	call := &session.Call{ID: r.session.CallID(r.calls), Use: &harnessv1.ToolUse{Name: "read", Arguments: string(encoded)}}
	r.calls++
	reply, err := r.send(ctx, r.place(), r.request(call))
	result := reply.GetResult()
	if err != nil || result == nil || result.GetIsError() || len(result.GetImages()) > 0 {
		return nil, err
	}
	return &reading{path: path, output: result.GetOutput()}, nil
}

// readBySender finds the session that wrote this handoff, if an agent did, and collects the lines that it looked at.
func (d *driver) readBySender(ctx context.Context) (*excerpt.Seen, error) {
	tenant, task, assigned := d.lease.GetTenant(), d.lease.Stream.GetTaskId(), d.session.Assignment.GetContract()
	isContract := func(handoff *harnessv1.Handoff) bool {
		return handoff.GetSpec() == assigned.GetSpec() && slices.Equal(handoff.GetTargets(), assigned.GetTargets())
	}
	var sender string
	for event, err := range d.Journal.Events(ctx, tenant, task, machine.Pipeline, 0) {
		if err != nil {
			return nil, err
		}
		if report := event.GetHandoffReport(); slices.ContainsFunc(report.GetEnd().GetHandoffs(), isContract) {
			sender = report.GetSession()
		}
	}
	seen := &excerpt.Seen{}
	if sender == "" {
		return seen, nil
	}
	for event, err := range d.Journal.Events(ctx, tenant, task, sender, 0) {
		if err != nil {
			return nil, err
		}
		seen.Add(event)
	}
	return seen, nil
}
