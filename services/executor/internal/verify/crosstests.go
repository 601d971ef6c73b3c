package verify

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/tools/testreport"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/executor/internal/verify/testfiles"
)

const (
	// authorsAtOnce bounds the copies that one comparison has open.
	authorsAtOnce = 3
	mostFailing   = 20
)

// Compare runs the tests that each of the request's candidates changed on the code of all the others.
func Compare(ctx context.Context, store snapshot.Store, open Opener, req *executorv1.VerifyRequest) (*harnessv1.AttemptsCompare, error) {
	store = snapshot.Cached(store)
	found := make([][]*harnessv1.CrossTest, len(req.Candidates))
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(authorsAtOnce)
	for i, author := range req.Candidates {
		group.Go(func() error {
			j, err := newJudge(running, store, open, req)
			if err != nil {
				return err
			}
			defer j.close()
			found[i], err = j.crossTests(author)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	comparison := &harnessv1.AttemptsCompare{CrossTests: slices.Concat(found...)}
	return comparison, addPatches(ctx, store, req, comparison)
}

// crossTests runs one author's tests on its own code, and then on each rival's.
func (j *judge) crossTests(author *harnessv1.Candidate) ([]*harnessv1.CrossTest, error) {
	var err error
	j.result = author.Snapshot
	j.split, err = j.splitFrom(j.base)
	if err != nil || !j.testsChanged() || len(j.evidenceCommands()) == 0 {
		return nil, err
	}
	var only []string
	if j.split.OnlyCases() {
		only = j.split.Paths(func(file testfiles.File) bool { return file.Role == testfiles.Case && file.New != nil })
	}
	for _, c := range j.evidenceCommands() {
		c.after = j.on(j.result, c, only)
	}

	var found []*harnessv1.CrossTest
	for _, rival := range j.req.Candidates {
		if rival.Number == author.Number {
			continue
		}
		split, err := j.splitFrom(rival.Snapshot)
		if err != nil {
			return nil, err
		}
		tree, err := split.WithNewTests(j.ctx)
		if err != nil {
			return nil, err
		}
		cross := j.crossTest(tree, only)
		cross.TestsOf, cross.CodeOf = author.Number, rival.Number
		found = append(found, cross)
	}
	return found, context.Cause(j.ctx)
}

// splitFrom sorts the differences between a tree and the result into code and tests.
func (j *judge) splitFrom(tree string) (*testfiles.Split, error) {
	changes, err := snapshot.DiffContent(j.ctx, j.store, tree, j.result)
	if err != nil {
		return nil, err
	}
	var traces []*testfiles.Trace
	for _, c := range j.evidenceCommands() {
		traces = append(traces, c.trace)
	}
	return testfiles.New(j.ctx, j.store, tree, j.result, changes, traces)
}

// crossTest finds what passes on the result and fails twice on a tree that has the same tests.
func (j *judge) crossTest(tree string, only []string) *harnessv1.CrossTest {
	cross := &harnessv1.CrossTest{}
	var failing []string
	for _, c := range j.evidenceCommands() {
		run := j.on(tree, c, only)
		broken := brokenIn(run, c.after)
		if len(broken) > 0 {
			again := brokenIn(j.again(tree, c, only), c.after)
			broken = slices.DeleteFunc(broken, func(name string) bool { return !slices.Contains(again, name) })
		}
		for _, name := range broken {
			failing = append(failing, c.label(name))
		}
		missing := slices.ContainsFunc(c.after.Passing(), func(name string) bool {
			return name != testreport.WholeCommand && run.Tests[name].Outcome == absent
		})
		cross.NotLoaded = cross.NotLoaded || missing && run.ExitCode != 0
	}
	slices.Sort(failing)
	failing = slices.Compact(failing)
	cross.Failed, cross.Failing = int32(len(failing)), failing[:min(len(failing), mostFailing)]
	return cross
}

// brokenIn returns the tests that pass in own and fail in run.
func brokenIn(run, own *testreport.Run) []string {
	return slices.DeleteFunc(own.Passing(), func(name string) bool {
		return run.Tests[name].Outcome != failed || run.Tests[name].Group && name != testreport.WholeCommand
	})
}

// addPatches gives each candidate the start of its patch, and stores the whole ones beside the starting tree.
func addPatches(ctx context.Context, store snapshot.Store, req *executorv1.VerifyRequest, comparison *harnessv1.AttemptsCompare) error {
	base := req.GetEnvironment().GetBaseSnapshot()
	files := snapshot.NewEditor(store, base)
	for _, asked := range req.Candidates {
		candidate := proto.CloneOf(asked)
		changes, err := snapshot.DiffContent(ctx, store, base, candidate.Snapshot)
		if err != nil {
			return err
		}
		v := &harnessv1.Verification{Snapshot: candidate.Snapshot}
		v.Changes, err = snapshot.Describe(ctx, store, changes)
		if err != nil {
			return err
		}
		candidate.Patch, err = Patch(ctx, store, base, v)
		if err != nil {
			return err
		}
		var whole bytes.Buffer
		if err := snapshot.Patch(ctx, store, base, candidate.Snapshot, &whole); errors.Is(err, snapshot.ErrTooLarge) {
			whole.WriteString("[the rest is too large for a patch]\n")
		} else if err != nil {
			return err
		}
		files.SetFile(".candidates/"+candidate.Letter+".patch", 0o644, whole.Bytes())
		comparison.Candidates = append(comparison.Candidates, candidate)
	}
	var err error
	comparison.Snapshot, err = files.Commit(ctx)
	return err
}
