package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/piharness/pi-harness/bench/internal/report"
	"github.com/piharness/pi-harness/bench/internal/systems"
	"github.com/piharness/pi-harness/bench/internal/workload"
	"github.com/piharness/pi-harness/clients/go/repository"
	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// The small input. The large one has largeInput times as much of each.
const (
	inputSteps, inputTasks, inputFiles, inputChanges = 200, 100, 1000, 50
	largeInput                                       = 10
)

// An input is what the features are timed on.
type input struct {
	steps, tasks, files, changes int
	// long has taken the steps, and edited has made the changes in repository. followed is there for follow-ups.
	long, edited, followed *harnessv1.Task
	repository             string
	// label is on the tasks, of which oldest was the first.
	label, oldest string
}

// interfaces times each feature through each interface of a local server.
func (b *bench) interfaces(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*patience)
	defer cancel()
	editor, err := scripted.Start(edit)
	if err != nil {
		return err
	}
	defer editor.Close()
	return b.withHome(ctx, func(h *home) error {
		config := strings.Replace(b.Config(), "models:\n", fmt.Sprintf("models:\n  editor: {model: scripted, base_url: %q}\n", editor.BaseURL(scripted.Chat)), 1)
		if err := os.WriteFile(filepath.Join(h.dir, "harness.yaml"), []byte(config), 0o600); err != nil {
			return err
		}
		u, err := h.connect(ctx)
		defer u.close()
		if err != nil {
			return err
		}
		var rows [2][]feature
		for i, size := range []int{1, largeInput} {
			in := &input{steps: scaled(size * inputSteps), tasks: scaled(size * inputTasks), files: scaled(size * inputFiles), changes: scaled(size * inputChanges)}
			if err := in.make(ctx, u); err != nil {
				return err
			}
			rows[i] = slices.Concat(features(u, in), stepFeatures(u, in), followUps(u, in))
		}
		table := report.Table{
			Title:   fmt.Sprintf("Interfaces: ms for an input → for %d times as much, in bold if the time grows more", largeInput),
			Columns: []string{"feature", "small input", "CLI", "REST", "Go client", "Python client", "MCP"},
		}
		for i, small := range rows[0] {
			cells, large := []string{small.name, small.size}, rows[1][i]
			for j, ask := range small.through {
				cells = append(cells, "")
				if ask == nil {
					continue
				}
				cells[len(cells)-1], err = timeBoth(ctx, [2]probe{ask, large.through[j]}, [2]string{small.proof, large.proof})
				if err != nil {
					return fmt.Errorf("%s through %s: %w", small.name, table.Columns[len(cells)-1], err)
				}
			}
			table.Add(cells...)
		}
		table.Print(b.out)
		return nil
	})
}

func timeBoth(ctx context.Context, probes [2]probe, proofs [2]string) (string, error) {
	var times [2][]time.Duration
	for range *rounds {
		for i, ask := range probes {
			began := time.Now()
			answer, err := ask(ctx)
			times[i] = append(times[i], time.Since(began))
			if err != nil {
				return "", err
			}
			if !strings.Contains(answer, proofs[i]) {
				return "", fmt.Errorf("the answer lacks %q: %.500s", proofs[i], answer)
			}
		}
	}
	small, large := report.Median(times[0]), report.Median(times[1])
	cell := report.Millis(small) + " → " + report.Millis(large)
	if large > largeInput*small {
		cell = "**" + cell + "**"
	}
	return cell, nil
}

const (
	// idleGoal has the editor finish at once, and editGoal has it rewrite that many files first.
	idleGoal, editGoal = "Change nothing.", "Rewrite %d files."
	lastWords          = "All done."
)

func edit(r *scripted.Request) scripted.Reply {
	_, rest, found := strings.Cut(r.Brief(), "Rewrite ")
	if !found || r.Step() > 0 {
		return scripted.Text(lastWords)
	}
	count, _, _ := strings.Cut(rest, " ")
	return scripted.Bash("find src -type f | sort | head -n " + count + " | xargs sed -i 's/^/> /'")
}

func (in *input) make(ctx context.Context, u *user) (err error) {
	in.repository, err = u.repository(ctx, in.files)
	if err != nil {
		return err
	}
	source, err := repository.Upload(ctx, u.client, in.repository)
	if err != nil {
		return err
	}
	in.edited, err = systems.Succeed(ctx, u.client, &harnessv1.TaskSpec{Goal: fmt.Sprintf(editGoal, in.changes), Pipeline: "solo", Model: "editor", Source: source})
	if err != nil {
		return err
	}
	in.followed, err = systems.Succeed(ctx, u.client, &harnessv1.TaskSpec{Goal: fmt.Sprintf(editGoal, 1), Pipeline: "solo", Model: "editor", Source: source})
	if err != nil {
		return err
	}
	corpus, err := u.repository(ctx, workload.Texts)
	if err != nil {
		return err
	}
	source, err = repository.Upload(ctx, u.client, corpus)
	if err != nil {
		return err
	}
	// The model keeps the script, for the forks.
	script := u.Model.Expect(workload.Script{Kind: workload.Read, Steps: in.steps})
	in.long, err = systems.Succeed(ctx, u.client, &harnessv1.TaskSpec{Goal: script.Goal(), Pipeline: "solo", Source: source})
	if err != nil {
		return err
	}
	in.label = fmt.Sprint("tasks=", in.tasks)
	brief := &harnessv1.TaskSpec{Goal: idleGoal + " " + in.label + ".", Pipeline: "solo", Model: "editor", Labels: map[string]string{"tasks": fmt.Sprint(in.tasks)}}
	oldest, err := systems.Succeed(ctx, u.client, brief)
	in.oldest = oldest.GetId()
	if err != nil {
		return err
	}
	return repeat(ctx, in.tasks-1, func(ctx context.Context) error {
		_, err := systems.Succeed(ctx, u.client, brief)
		return err
	})
}
