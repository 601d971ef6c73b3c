package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/piharness/pi-harness/bench/internal/report"
	"github.com/piharness/pi-harness/bench/internal/systems"
	"github.com/piharness/pi-harness/bench/internal/workload"
	"github.com/piharness/pi-harness/test/fleet"
)

const largeFiles = 50000

// repository makes one with that many files, once. Git has the settings that it recommends for many files.
func (b *bench) repository(ctx context.Context, files int) (string, error) {
	dir := filepath.Join(b.Dir, fmt.Sprintf("repository-%d", files))
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	if err := b.corpus.Write(dir, files); err != nil {
		return "", err
	}
	// With a low threshold the files go straight into one pack, as in a clone. They are a second old by the refresh,
	// so git need not read them again.
	_, err := shell(ctx, dir, nil, `git init -q -b main && git config feature.manyFiles true && git config gc.auto 0 &&
		git -c core.bigFileThreshold=1 add -A && git -c user.name=bench -c user.email=bench@example.com commit -q -m start &&
		sleep 1 && git update-index --refresh`)
	return dir, err
}

// shell times a script.
func shell(ctx context.Context, dir string, env []string, script string) (time.Duration, error) {
	command := exec.CommandContext(ctx, "sh", "-c", script)
	command.Dir, command.Env = dir, env
	began := time.Now()
	if output, err := command.CombinedOutput(); err != nil {
		return 0, fmt.Errorf("%s: %w\n%s", script, err, output)
	}
	return time.Since(began), nil
}

// snapshot sets a whole step, with its model request, sandboxed command and commits, against git's two commands alone.
func (b *bench) snapshot(ctx context.Context) error {
	b.stopContestants()
	ctx, cancel := context.WithTimeout(ctx, 3*patience)
	defer cancel()
	dir, err := b.repository(ctx, scaled(largeFiles))
	if err != nil {
		return err
	}
	table := report.Table{Title: fmt.Sprintf("One file changed among %d", scaled(largeFiles)), Columns: []string{"what is timed", "ms (range)"}}
	for _, tier := range []struct {
		name string
		comparison
	}{
		{"namespaces", comparison{key: "snapshot", measure: "ms to store one changed file of 50,000", target: 20}},
		{"landlock", comparison{key: "snapshot_landlock", measure: "the same without overlays, as in a pod", target: 5}},
	} {
		ours, gits, err := b.timeChanges(ctx, dir, tier.name)
		if err != nil {
			return fmt.Errorf("the %s tier: %w", tier.name, err)
		}
		table.Add("Pi-Harness in the "+tier.name+" tier: the whole step, with the model request, the command, the snapshot and its commit", spread(ours))
		table.Add("`git add -A; git write-tree` alone, which syncs nothing to disk", spread(gits))
		tier.ours, tier.peers, tier.peer = millis(report.Median(ours)), millis(report.Median(gits)), "git"
		b.compare(tier.comparison)
	}
	table.Print(b.out)
	return nil
}

// timeChanges changes one file of the repository again and again, in a task and with git by turns.
func (b *bench) timeChanges(ctx context.Context, dir, tier string) (ours, gits []time.Duration, err error) {
	h, err := systems.StartHarness(ctx, b.Site, fleet.Options{Config: "sandbox: {tier: " + tier + "}\n"})
	if err != nil {
		return nil, nil, err
	}
	defer h.Stop()
	if err := h.Upload(ctx, dir); err != nil {
		return nil, nil, err
	}
	const changes = 10
	for round := range *rounds {
		task, err := h.Run(ctx, workload.Script{Kind: workload.Workspace, Steps: changes})
		if err != nil {
			return nil, nil, err
		}
		ours = append(ours, task.StepTimes()...)
		for i := range changes {
			if _, err := shell(ctx, dir, nil, "tee out.txt <"+workload.Path(round*changes+i)); err != nil {
				return nil, nil, err
			}
			took, err := shell(ctx, dir, nil, "git add -A && git write-tree")
			if err != nil {
				return nil, nil, err
			}
			gits = append(gits, took)
		}
	}
	_, err = shell(ctx, dir, nil, "git rm -q -f out.txt")
	return ours, gits, err
}
