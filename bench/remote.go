package main

import (
	"context"
	"fmt"
	"time"

	"github.com/piharness/pi-harness/bench/internal/report"
)

// remoteRoundTrip is about that to a managed database in another zone.
const remoteRoundTrip = 2 * time.Millisecond

// remote times the steps of a lone task when each system's durable store is far from the process that runs the agent.
func (b *bench) remote(ctx context.Context) error {
	b.stopContestants()
	b.RoundTrip = remoteRoundTrip
	defer func() { b.RoundTrip = 0 }()
	defer b.stopContestants()
	scores := map[string]*score{}
	for _, key := range []string{"four", "dbos", "restate"} {
		system, err := b.start(ctx, key)
		if err != nil {
			return err
		}
		b.running, scores[key] = append(b.running, contestant{key, system}), &score{}
		if _, err := system.Run(ctx, readCalls); err != nil {
			return err
		}
	}
	for range 2 * *rounds {
		for _, c := range b.running {
			if err := scores[c.key].runAlone(ctx, c.System, readCalls); err != nil {
				return err
			}
		}
	}
	table := report.Table{
		Title:   fmt.Sprintf("`read` calls, with the durable store %s away", remoteRoundTrip),
		Columns: []string{"system", stepTimeColumn},
	}
	for _, c := range b.running {
		table.Add(c.Name, scores[c.key].stepTimeCell())
	}
	table.Print(b.out)
	b.compareLatency("remote_latency", "ms a step, with the store 2 ms away", scores, 5)
	return nil
}
