package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/piharness/pi-harness/bench/internal/report"
	"github.com/piharness/pi-harness/bench/internal/systems"
	"github.com/piharness/pi-harness/bench/internal/usage"
	"github.com/piharness/pi-harness/bench/internal/workload"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/test/fleet"
)

const (
	// The steps that are measured lie around step 500, where steps of 1,000 bytes have made 500 KB.
	firstLateStep, lastLateStep = 450, 550
	lateReplyBytes              = 333
	lateFileBytes               = 667
	lateGoal                    = "Study the source files."
)

// lateSteps is a scripted model that meters its caller's processes from firstLateStep to lastLateStep.
type lateSteps struct {
	*scripted.Server
	corpus *workload.Corpus
	files  string

	mu            sync.Mutex
	roots         map[int]string
	before, after map[usage.Process]time.Duration
}

func (l *lateSteps) file(step int) string { return l.corpus.Files[step][:lateFileBytes-1] + "." }

func (l *lateSteps) reply(r *scripted.Request) scripted.Reply {
	l.mu.Lock()
	defer l.mu.Unlock()
	step := r.Step()
	if step > 0 && (!strings.Contains(r.LastResult(), l.file(step-1)) || len(r.Body) < step*(lateReplyBytes+lateFileBytes)) {
		return scripted.HTTPError(400, fmt.Sprintf("step %d lacks its result or its history", step))
	}
	switch step {
	case firstLateStep:
		l.before = cpuClocks(l.roots)
	case lastLateStep:
		l.after = cpuClocks(l.roots)
		return scripted.Text("Done.")
	}
	return scripted.Call("read", scripted.Args{"path": workload.Path(step)}).Saying(l.corpus.Replies[step][:lateReplyBytes])
}

// cpuClocks reads each process's own clock, since /proc's ticks of 10 ms are longer than many steps.
func cpuClocks(roots map[int]string) map[usage.Process]time.Duration {
	clocks := map[usage.Process]time.Duration{}
	for _, p := range usage.Trees(roots) {
		var spent unix.Timespec
		// The id is what clock_getcpuclockid(3) gives.
		if unix.ClockGettime(int32(^p.Pid<<3|2), &spent) == nil {
			clocks[usage.Process{Pid: p.Pid, Role: p.Role}] = time.Duration(spent.Nano())
		}
	}
	return clocks
}

func (l *lateSteps) watch(roots map[int]string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.roots, l.before, l.after = roots, nil, nil
}

// spent is the CPU of one step, by role.
func (l *lateSteps) spent() (usage.CPU, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.before) == 0 || len(l.after) == 0 {
		return nil, fmt.Errorf("the conversation did not reach step %d", lastLateStep)
	}
	cpu := usage.CPU{}
	for p, clock := range l.after {
		cpu[p.Role] += (clock - l.before[p]) / (lastLateStep - firstLateStep)
	}
	return cpu, nil
}

// stockPi gives Pi and Pi-Harness the same conversation, in turns.
func (b *bench) stockPi(ctx context.Context) (err error) {
	b.stopContestants()
	ctx, cancel := context.WithTimeout(ctx, 2*patience)
	defer cancel()
	l := &lateSteps{corpus: b.corpus}
	l.files, err = b.NewDir("short-files")
	if err != nil {
		return err
	}
	for step := range lastLateStep {
		if err := writeFile(filepath.Join(l.files, workload.Path(step)), l.file(step)); err != nil {
			return err
		}
	}
	l.Server, err = scripted.Start(l.reply)
	if err != nil {
		return err
	}
	defer l.Close()
	entrants := []struct {
		name  string
		run   func(context.Context, *lateSteps, string) error
		turns []usage.CPU
	}{
		{name: "stock Pi, `pi -p`", run: conversePi},
		{name: "Pi-Harness, one process", run: b.converse(true)},
		{name: "Pi-Harness, four processes, less NATS", run: b.converse(false)},
	}
	for range *rounds {
		for i, e := range entrants {
			dir, err := b.NewDir("late")
			if err != nil {
				return err
			}
			err = e.run(ctx, l, dir)
			cpu, unfinished := l.spent()
			if err := errors.Join(err, unfinished); err != nil {
				return fmt.Errorf("%s: %w", e.name, err)
			}
			entrants[i].turns = append(e.turns, cpu)
		}
	}
	table := report.Table{
		Title:   fmt.Sprintf("Steps %d to %d of a conversation that grows by 1 KB a step", firstLateStep, lastLateStep),
		Columns: []string{"system", "CPU ms a step (range)", "of which, in µs"},
	}
	var medians []time.Duration
	for _, e := range entrants {
		var totals []time.Duration
		for _, cpu := range e.turns {
			totals = append(totals, cpu.Total())
		}
		median := e.turns[slices.Index(totals, report.Median(totals))]
		var shares []string
		for _, role := range slices.Sorted(maps.Keys(median)) {
			shares = append(shares, fmt.Sprintf("%s %d", role, median[role].Microseconds()))
		}
		table.Add(e.name, spread(totals), strings.Join(shares, ", "))
		medians = append(medians, median.Total())
	}
	table.Print(b.out)
	b.judgeRatio("stock Pi's CPU for step 500 of a 500 KB conversation ÷ ours, one process", float64(medians[0])/float64(medians[1]), 10)
	b.judgeRatio("the same in four processes, less NATS", float64(medians[0])/float64(medians[2]), 10)
	return nil
}

// conversePi runs Pi in its cheapest mode, which draws nothing and prints only the last reply. It keeps its session file.
func conversePi(ctx context.Context, l *lateSteps, dir string) error {
	root, err := fleet.Root()
	if err != nil {
		return err
	}
	models := fmt.Sprintf(`{"providers": {"bench": {"baseUrl": %q, "api": "openai-completions", "apiKey": "none",
		"models": [{"id": "scripted", "contextWindow": 100000000}]}}}`, l.BaseURL(scripted.Chat))
	if err := writeFile(filepath.Join(dir, "models.json"), models); err != nil {
		return err
	}
	var output strings.Builder
	pi := exec.CommandContext(ctx, filepath.Join(root, ".tools/node22/bin/node"), filepath.Join(root, "clients/pi/node_modules/.bin/pi"),
		"-p", "--offline", "--agent-dir", dir, "--provider", "bench", "--model", "scripted", lateGoal)
	pi.Dir, pi.Env, pi.Stdout, pi.Stderr = l.files, []string{"HOME=" + dir, "PATH=" + os.Getenv("PATH")}, &output, &output
	if err := pi.Start(); err != nil {
		return fmt.Errorf("%w: run `scripts/need-clients pi`", err)
	}
	l.watch(map[int]string{pi.Process.Pid: "node"})
	if err := pi.Wait(); err != nil {
		return fmt.Errorf("%w\n%s", err, &output)
	}
	return nil
}

func (b *bench) converse(oneProcess bool) func(context.Context, *lateSteps, string) error {
	return func(ctx context.Context, l *lateSteps, dir string) error {
		config := l.Config(scripted.Chat) + "    context_window: 100000000\nlimits: {tokens: 0, calls_per_tool: 0}\n"
		f, err := fleet.Start(ctx, fleet.Options{Bin: b.Bin, Dir: dir, Config: config, OneProcess: oneProcess})
		if err != nil {
			return err
		}
		defer f.Stop()
		roots := map[int]string{}
		for _, p := range f.Processes {
			roots[p.Pid()] = p.Service
		}
		if !oneProcess {
			roots[f.Postgres.Pid()] = "postgres"
		}
		l.watch(roots)
		tree, err := snapshot.Capture(ctx, f.Client.BlobStore(), l.files, snapshot.Options{})
		if err != nil {
			return err
		}
		_, err = systems.Succeed(ctx, f.Client, &harnessv1.TaskSpec{Goal: lateGoal, Pipeline: "solo", Source: &harnessv1.Source{Snapshot: tree}})
		return err
	}
}

func writeFile(path, text string) error {
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644))
}
