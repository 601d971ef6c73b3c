package differential

import (
	"context"
	"fmt"
	"slices"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/remoterun"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// search is the work of the pipeline's stage.
type search struct {
	Check
	store     snapshot.Store
	session   *remoterun.Session
	languages []language
	patch     string
	// changed has the paths that differ, in order.
	changed []string
	targets []target
}

func (s *search) run(ctx context.Context, report *Report) error {
	var all []target
	for _, language := range s.languages {
		versions, shared, err := s.index(ctx, language)
		if err != nil {
			return err
		}
		all = append(all, onChangedPaths(language, versions, shared)...)
	}
	slices.SortStableFunc(all, func(a, b target) int { return a.distance - b.distance })
	s.targets = all[:min(len(all), maxTargets)]
	report.MoreTargets, report.Model = len(all)-len(s.targets), s.session.Model()

	for i, t := range s.targets {
		s.Progress(fmt.Sprintf("[%d/%d] %s in %s", i+1, len(s.targets), t.name, t.path()))
		if err := s.examine(ctx, t, report); err != nil {
			return err
		}
	}
	return nil
}

// index reads the files that the versions share only once.
func (s *search) index(ctx context.Context, language language) (versions [2][]symbol, shared sharedSymbols, err error) {
	shared, err = language.shared(ctx, s)
	if err != nil {
		return versions, nil, fmt.Errorf("read the functions that the versions share: %w", err)
	}
	for side := range versions {
		versions[side], err = language.index(ctx, s, side)
		if err != nil {
			return versions, nil, fmt.Errorf("read the functions of version %s: %w", sideNames[side], err)
		}
	}
	return versions, shared, nil
}

// examine has tests written for one target, and tries each.
func (s *search) examine(ctx context.Context, t target, report *Report) error {
	request, err := s.request(ctx, t)
	if err != nil {
		return err
	}
	conversation, tests, err := s.ask(ctx, nil, request)
	if err != nil {
		return err
	}
	result := Target{Name: t.name, Path: snapshot.QuotePath(t.path()), Tests: map[Disposition]int{}}
	if len(tests) == 0 {
		// A reply with no test gets the same second chances as a broken one.
		tests = []string{""}
	}
	for _, test := range tests[:min(len(tests), maxTests)] {
		trial, err := s.try(ctx, t, test)
		for repairs, mending := 0, conversation; err == nil && trial.disposition == Broken && repairs < maxRepairs; repairs++ {
			var mended []string
			mending, mended, err = s.ask(ctx, mending, repairRequest(test, trial.output))
			if err == nil && len(mended) > 0 {
				test = mended[0]
				trial, err = s.try(ctx, t, test)
			}
		}
		if err != nil {
			return err
		}
		result.Tests[trial.disposition]++
		switch trial.disposition {
		case Broken:
			result.Problem = trial.output
		case Differs:
			report.Findings = append(report.Findings, Finding{
				Target: result.Name, Path: result.Path, Input: describedInput(test), Test: test, Fails: sideNames[trial.fails], Output: trial.output,
			})
		}
	}
	report.Targets = append(report.Targets, result)
	return nil
}

// ask returns the conversation with the question and its answer, and the tests in that answer.
func (s *search) ask(ctx context.Context, earlier []*harnessv1.Message, question string) ([]*harnessv1.Message, []string, error) {
	messages := append(slices.Clip(earlier), &harnessv1.Message{Role: harnessv1.Role_ROLE_USER, Text: question})
	reply, err := s.session.Ask(ctx, systemPrompt, messages)
	return append(messages, reply), codeBlocks(reply.GetText()), err
}
