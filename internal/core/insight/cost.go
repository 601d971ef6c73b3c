package insight

import (
	"cmp"
	"slices"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// wastefulRepeats is how often the same thing must be done to count as waste. Twice is often just checking.
const wastefulRepeats = 3

// Cost is where a task's tokens went.
type Cost struct {
	Total  *harnessv1.Usage `json:"total"`
	Agents []AgentCost      `json:"agents"`
	// Steps are ordered from the dearest.
	Steps []StepCost `json:"steps"`
	Waste []Waste    `json:"waste"`
}

// AgentCost is what all of one agent's sessions spent.
type AgentCost struct {
	Agent string           `json:"agent"`
	Usage *harnessv1.Usage `json:"usage"`
}

// StepCost is what one step spent.
type StepCost struct {
	Session string           `json:"session"`
	Step    int32            `json:"step"`
	Intent  string           `json:"intent"`
	Usage   *harnessv1.Usage `json:"usage"`
}

// The kinds of waste.
const (
	RepeatedRead    = "read again, unchanged"
	RepeatedFailure = "failed the same way"
)

// Waste is something that one session did again and again to no effect.
type Waste struct {
	Kind    string  `json:"kind"`
	Session string  `json:"session"`
	Subject string  `json:"subject"`
	Steps   []int32 `json:"steps"`
	// Bytes is the output that the repeats added to the conversation.
	Bytes int `json:"bytes"`
}

// Cost breaks the task's spending down by agent and by step.
func (t *Trace) Cost() Cost {
	cost := Cost{Total: &harnessv1.Usage{}, Waste: t.Waste()}
	for _, session := range t.Sessions {
		i := slices.IndexFunc(cost.Agents, func(a AgentCost) bool { return a.Agent == session.Agent })
		if i < 0 {
			i, cost.Agents = len(cost.Agents), append(cost.Agents, AgentCost{session.Agent, &harnessv1.Usage{}})
		}
		AddUsage(cost.Agents[i].Usage, session.Usage)
		AddUsage(cost.Total, session.Usage)
	}
	for _, step := range t.Steps {
		cost.Steps = append(cost.Steps, StepCost{step.Session, step.Number, step.Intent(), step.Usage})
	}
	slices.SortStableFunc(cost.Steps, func(a, b StepCost) int {
		return cmp.Or(cmp.Compare(b.Usage.GetCostUsd(), a.Usage.GetCostUsd()), cmp.Compare(Tokens(b.Usage), Tokens(a.Usage)))
	})
	return cost
}

// Waste lists what sessions did again and again to no effect, from what cost the most.
func (t *Trace) Waste() []Waste {
	var found []Waste
	for _, session := range t.Sessions {
		for _, waste := range session.wasted {
			found = append(found, *waste)
		}
	}
	slices.SortStableFunc(found, func(a, b Waste) int { return cmp.Compare(b.Bytes, a.Bytes) })
	return found
}

type answer struct{ tool, subject, output string }

// countRepeat looks for calls that give the same answer many times. Reading a long file a part at a time is not one.
func (s *Session) countRepeat(step *Step, call *Call) {
	kind := RepeatedFailure
	if call.Outcome == OK && len(call.FilesRead) > 0 && len(call.FilesChanged) == 0 {
		kind = RepeatedRead
	} else if call.Outcome != Failed && call.Outcome != Denied {
		return
	}
	key := answer{call.Tool, Subject(call.Arguments), call.Output}
	waste := s.repeats[key]
	if waste == nil {
		waste = &Waste{Kind: kind, Session: s.Name, Subject: call.Tool + " " + key.subject}
		s.repeats[key] = waste
	} else {
		waste.Bytes += len(call.Output)
	}
	waste.Steps = append(waste.Steps, step.Number)
	if len(waste.Steps) == wastefulRepeats {
		s.wasted = append(s.wasted, waste)
	}
}
