package main

import (
	"context"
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
	table := report.Table{Title: "Storage", Columns: []string{"system", "bytes a step, 200 steps", "÷ payload", "bytes a step, 2,000 steps"}}
	perStep := map[string][]float64{}
	for _, key := range []string{"four", "dbos"} {
		var name string
		for _, steps := range []int{200, workload.Texts} {
			system, err := b.start(ctx, key)
			if err != nil {
				return err
			}
			grown, err := growth(ctx, system, steps)
			if system.Stop(); err != nil {
				return err
			}
			name, perStep[key] = system.Name, append(perStep[key], float64(grown)/workload.Texts)
		}
		table.Add(name, report.Number(perStep[key][0]), report.Number(perStep[key][0]/payload), report.Number(perStep[key][1]))
	}
	table.Print(b.out)
	b.compare("storage", "Postgres bytes for 200 steps, against DBOS", perStep["dbos"][0]/perStep["four"][0], 2)
	linearity := perStep["four"][1] / perStep["four"][0]
	b.targets.Add("bytes a step at 2,000 steps ÷ at 200", report.Number(linearity), "linear (1.1 at most)", report.Verdict(linearity <= 1.1))
	return nil
}

// growth runs the whole corpus through tasks of that many steps, and returns the bytes that they added.
func growth(ctx context.Context, system *systems.System, steps int) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	before, err := system.StoredBytes(ctx)
	for i := 0; i < workload.Texts/steps && err == nil; i++ {
		_, err = system.Run(ctx, workload.Script{Kind: workload.Read, Steps: steps})
	}
	if err != nil {
		return 0, err
	}
	// A system may still be at work on what it stored.
	time.Sleep(3 * time.Second)
	after, err := system.StoredBytes(ctx)
	return after - before, err
}
