package main

import (
	"context"
	"errors"
	"time"

	"github.com/piharness/pi-harness/bench/internal/report"
	"github.com/piharness/pi-harness/bench/internal/systems"
	"github.com/piharness/pi-harness/bench/internal/workload"
)

// storage measures what a step adds to a new database. Tables grow by whole pages, so ten tasks of 200 steps share that
// error. No text is used twice in a database.
func (b *bench) storage(ctx context.Context) error {
	b.stopContestants()
	const payload = workload.ReplyBytes + workload.ResultBytes
	table := report.Table{Title: "Storage", Columns: []string{"system", "bytes a step, 200 steps", "÷ payload", "bytes a step, 2,000 steps", "200 steps, before any vacuum"}}
	perStep := map[string][]float64{}
	for _, key := range []string{"four", "dbos"} {
		var name string
		var unswept []float64
		for _, steps := range []int{200, workload.Texts} {
			system, err := b.start(ctx, key)
			if err != nil {
				return err
			}
			written, kept, err := growth(ctx, system, steps)
			if system.Stop(); err != nil {
				return err
			}
			name, perStep[key], unswept = system.Name, append(perStep[key], float64(kept)/workload.Texts), append(unswept, float64(written)/workload.Texts)
		}
		table.Add(name, report.Number(perStep[key][0]), report.Number(perStep[key][0]/payload), report.Number(perStep[key][1]), report.Number(unswept[0]))
	}
	table.Print(b.out)
	b.compare("storage", "Postgres bytes for 200 steps, against DBOS, once vacuumed", perStep["dbos"][0]/perStep["four"][0], 2)
	linearity := perStep["four"][1] / perStep["four"][0]
	b.targets.Add("bytes a step at 2,000 steps ÷ at 200", report.Number(linearity), "linear (1.1 at most)", report.Verdict(linearity <= 1.1))
	return nil
}

// growth runs the whole corpus through tasks of that many steps, and returns the bytes that they added: at first, and
// after a vacuum.
func growth(ctx context.Context, system *systems.System, steps int) (written, kept int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := system.Vacuum(ctx); err != nil {
		return 0, 0, err
	}
	before, err := system.StoredBytes(ctx)
	for i := 0; i < workload.Texts/steps && err == nil; i++ {
		_, err = system.Run(ctx, workload.Script{Kind: workload.Read, Steps: steps})
	}
	if err != nil {
		return 0, 0, err
	}
	// A system may still be at work on what it stored.
	time.Sleep(time.Second)
	written, errWritten := system.StoredBytes(ctx)
	errVacuum := system.Vacuum(ctx)
	kept, errKept := system.StoredBytes(ctx)
	return written - before, kept - before, errors.Join(errWritten, errVacuum, errKept)
}
