package main

import (
	"context"
	"errors"
	"time"

	"github.com/piharness/pi-harness/bench/internal/report"
	"github.com/piharness/pi-harness/bench/internal/systems"
	"github.com/piharness/pi-harness/bench/internal/workload"
)

// storage measures what a step adds to a new database, with no help from outside. Tables grow by whole pages, so ten tasks
// of 200 steps share that error. No text is used twice in a database.
func (b *bench) storage(ctx context.Context) error {
	b.stopContestants()
	const payload = workload.ReplyBytes + workload.ResultBytes
	table := report.Table{Title: "Storage", Columns: []string{"system", "bytes a step, 200 steps", "÷ payload", "bytes a step, 2,000 steps", "the same at its last step, before the task ends"}}
	perStep := map[string][]float64{}
	for _, key := range []string{"four", "dbos"} {
		var name string
		var running int64
		for _, steps := range []int{200, workload.Texts} {
			system, err := b.start(ctx, key)
			if err != nil {
				return err
			}
			var ended int64
			running, ended, err = growth(ctx, system, steps)
			system.Stop()
			if err != nil {
				return err
			}
			name, perStep[key] = system.Name, append(perStep[key], float64(ended)/workload.Texts)
		}
		table.Add(name, report.Number(perStep[key][0]), report.Number(perStep[key][0]/payload), report.Number(perStep[key][1]),
			report.Number(float64(running)/workload.Texts))
	}
	table.Print(b.out)
	b.compare(comparison{key: "storage", measure: "bytes stored a step", ours: perStep["four"][0], peers: perStep["dbos"][0], peer: "DBOS", target: 2})
	linearity := perStep["four"][1] / perStep["four"][0]
	b.targets.Add("bytes a step at 2,000 steps ÷ at 200", report.Number(linearity), "linear (1.1 at most)", report.Verdict(linearity <= 1.1))
	return nil
}

// growth runs the whole corpus through tasks of that many steps, and returns the bytes that they had added at the very
// last step, and once they have all ended.
func growth(ctx context.Context, system *systems.System, steps int) (running, ended int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var errRunning error
	script := workload.Script{Kind: workload.Read, Steps: steps, Before: func(step int) {
		if step == steps {
			running, errRunning = system.StoredBytes(ctx)
		}
	}}
	before, err := system.StoredBytes(ctx)
	for i := 0; i < workload.Texts/steps && err == nil; i++ {
		_, err = system.Run(ctx, script)
	}
	err = errors.Join(err, errRunning)
	if err != nil {
		return 0, 0, err
	}
	time.Sleep(2 * settle)
	ended, err = system.StoredBytes(ctx)
	return running - before, ended - before, err
}
