package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/piharness/pi-harness/internal/core/yamlfile"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// Names end up in ids, paths and message subjects.
var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$`)

const nameRule = "use up to 64 letters, digits, - and _"

// CheckGraph checks a set of sibling handoffs: their ids, dependencies, timeouts and budgets.
// An id in done can be waited for without being in the set. Whether the agents exist is left to the caller.
func CheckGraph(handoffs []*harnessv1.Handoff, done []string) error {
	byID := map[string]*harnessv1.Handoff{}
	for _, h := range handoffs {
		if !validName.MatchString(h.GetId()) {
			return fmt.Errorf("the id %q is not valid; %s", h.GetId(), nameRule)
		}
		if byID[h.Id] != nil {
			return fmt.Errorf("the id %q is used twice; give each its own", h.Id)
		}
		byID[h.Id] = h
	}
	for _, h := range handoffs {
		if err := checkTerms(h); err != nil {
			return fmt.Errorf("%q: %w", h.Id, err)
		}
		for _, id := range h.After {
			if byID[id] == nil && !slices.Contains(done, id) {
				return fmt.Errorf("%q comes after %q, which does not exist; %s", h.Id, id, yamlfile.Suggest(id, append(names(byID), done...)))
			}
		}
	}
	cleared := map[string]bool{}
	var visit func(trail []string, id string) error
	visit = func(trail []string, id string) error {
		if cleared[id] {
			return nil
		}
		if i := slices.Index(trail, id); i >= 0 {
			return fmt.Errorf("%s -> %s is a cycle; remove one `after`", strings.Join(trail[i:], " -> "), id)
		}
		trail = append(trail, id)
		for _, next := range byID[id].GetAfter() {
			if err := visit(trail, next); err != nil {
				return err
			}
		}
		cleared[id] = true
		return nil
	}
	for _, h := range handoffs {
		if err := visit(nil, h.Id); err != nil {
			return err
		}
	}
	return nil
}

func checkTerms(h *harnessv1.Handoff) error {
	if h.Timeout != "" {
		if d, err := time.ParseDuration(h.Timeout); err != nil || d <= 0 {
			return wrong("timeout", "is %q; write a duration such as 90s or 10m", h.Timeout)
		}
	}
	if !slices.Contains([]string{"", "retry", "return"}, h.OnTimeout) && !validName.MatchString(reassignee(h.OnTimeout)) {
		return wrong("on_timeout", "is %q; use retry, return or reassign:AGENT", h.OnTimeout)
	}
	if err := checkCommands("acceptance", h.Acceptance); err != nil {
		return err
	}
	_, err := limitsFrom("budget", h.Budget)
	return err
}

// reassignee is the agent in "reassign:AGENT", or empty.
func reassignee(onTimeout string) string {
	if agent, ok := strings.CutPrefix(onTimeout, "reassign:"); ok {
		return agent
	}
	return ""
}

// handoffs gives each stage an id and explicit dependencies.
func (p Pipeline) handoffs() []*harnessv1.Handoff {
	taken := map[string]bool{}
	for _, s := range p.Stages {
		taken[s.ID] = true
	}
	handoffs := make([]*harnessv1.Handoff, len(p.Stages))
	for i, s := range p.Stages {
		h := &harnessv1.Handoff{
			Id: s.ID, To: s.Agent, Spec: s.Spec, Budget: s.Budget.proto(), Timeout: s.Timeout, OnTimeout: s.OnTimeout,
			Targets: slices.Clone(s.Targets), Acceptance: slices.Clone(s.Acceptance), Artifacts: slices.Clone(s.Artifacts),
		}
		if h.Id == "" {
			h.Id = s.Agent
			for n := 2; taken[h.Id]; n++ {
				h.Id = fmt.Sprintf("%s-%d", s.Agent, n)
			}
			taken[h.Id] = true
		}
		if s.After != nil {
			h.After = slices.Clone(*s.After)
		} else if i > 0 {
			h.After = []string{handoffs[i-1].Id}
		}
		handoffs[i] = h
	}
	return handoffs
}
