package history

import (
	"iter"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// AtStep folds one session's events into what the model was sent in a step: the request that it answered, or else the
// last that was tried. It returns nil when the session has no such step, or the step asked no model.
func AtStep(events iter.Seq2[*harnessv1.Event, error], step int32) (*History, error) {
	var h History
	var tried *History
	// asking is set while the step's request may be under way.
	asking := false
	for event, err := range events {
		if err != nil {
			return nil, err
		}
		switch {
		case !asking:
		case event.GetModelReply() != nil:
			return &h, nil
		case event.GetErrorRaised() != nil, event.GetModelIncomplete() != nil:
			// A copy stays as it is, since Apply only appends to a list of messages or replaces it.
			tried = new(h)
		case event.GetStepEnd() != nil && tried != nil:
			return tried, nil
		case event.GetStepEnd() != nil:
			return &h, nil
		}
		if begin := event.GetStepBegin(); begin != nil && event.GetStep() == step {
			if begin.GetActionKey() != "" && h.actions[0].GetAskModel() == nil {
				return nil, nil
			}
			asking = true
		}
		h.Apply(event)
	}
	if tried != nil || !asking {
		return tried, nil
	}
	return &h, nil
}
