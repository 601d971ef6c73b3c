package pisession

import (
	"errors"
	"io"
	"iter"
	"slices"

	"github.com/piharness/pi-harness/internal/core/history"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// ErrEmpty means that a session has no conversation. Nothing was written.
var ErrEmpty = errors.New("the session has no conversation")

// Export writes one session's events as a file that Pi opens in cwd and continues. Its last branch is what the
// session's model would be sent now. Whatever a compaction replaced stays in the file as an earlier branch.
// Reasoning loses its signature, and malformed arguments become {}.
func Export(out io.Writer, cwd string, events iter.Seq2[*harnessv1.Event, error]) error {
	var (
		sent    history.History
		f       *file
		written []*harnessv1.Message
		edition int
		last    *harnessv1.Event
		unsent  = workerResults{calls: map[string]*harnessv1.ToolUse{}}
	)
	for event, err := range events {
		if err != nil {
			return err
		}
		sent.Apply(event)
		unsent.apply(event)
		last = event
		if len(sent.Messages) == 0 {
			continue
		}
		if f == nil {
			f = newFile(out, event.GetTaskId()+"/"+event.GetSession(), cwd, event.GetTime().AsTime())
		}
		if sent.Edition != edition {
			f.path, edition = f.path[:SharedPrefix(written, sent.Messages)], sent.Edition
		}
		for _, message := range sent.Messages[len(f.path):] {
			f.add(message, event.GetModelReply(), sent.Model.GetModel(), event.GetTime().AsTime())
		}
		written = sent.Messages
	}
	if f == nil {
		return ErrEmpty
	}
	for _, result := range unsent.results {
		f.add(result, nil, "", last.GetTime().AsTime())
	}
	return f.err
}

// workerResults are the results of an outside worker's calls that it has not yet put into a question.
type workerResults struct {
	asked   []*harnessv1.ToolUse
	calls   map[string]*harnessv1.ToolUse
	running string
	results []*harnessv1.Message
}

func (w *workerResults) apply(event *harnessv1.Event) {
	switch p := event.GetPayload().(type) {
	case *harnessv1.Event_ModelReply:
		w.asked = p.ModelReply.GetMessage().GetToolUses()
	case *harnessv1.Event_WorkerAction:
		w.calls[p.WorkerAction.GetKey()] = p.WorkerAction.GetCallTool()
	case *harnessv1.Event_StepBegin:
		call := w.calls[p.StepBegin.GetActionKey()]
		w.running = call.GetId()
		if call == nil {
			w.asked, w.results = nil, nil
		}
	case *harnessv1.Event_ToolResult:
		if slices.ContainsFunc(w.asked, func(use *harnessv1.ToolUse) bool { return use.GetId() == w.running }) {
			result := p.ToolResult
			w.results = append(w.results, &harnessv1.Message{
				Role: harnessv1.Role_ROLE_TOOL, ToolUseId: w.running, Text: result.GetOutput(), Images: result.GetImages(), IsError: result.GetIsError(),
			})
		}
	}
}
