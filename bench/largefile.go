package main

import (
	"context"
	"fmt"
	"time"

	"github.com/piharness/pi-harness/bench/internal/report"
	"github.com/piharness/pi-harness/bench/internal/workload"
)

// largeFile times a first task on a repository with one file that does not compress, and with one ten times its size.
func (b *bench) largeFile(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*patience)
	defer cancel()
	for _, megabytes := range []int{scaled(30), scaled(300)} {
		repository, err := b.NewDir("large-file")
		if err != nil {
			return err
		}
		if err := b.withHome(ctx, func(h *home) error {
			// The server is started beforehand, and git has not packed the file yet.
			if _, err := shell(ctx, repository, h.env, fmt.Sprintf("git init -q && head -c %d /dev/urandom >large.bin && git add -A && "+
				"git -c user.name=bench -c user.email=bench@example.invalid commit -qm large && pi-harness list", megabytes<<20)); err != nil {
				return err
			}
			began := time.Now()
			if _, err := h.run(ctx, repository, workload.Script{Kind: workload.Nothing, Steps: 1}); err != nil {
				return err
			}
			b.targets.Add(fmt.Sprintf("the whole first task on a repository with a file of %d MB", megabytes), report.Millis(time.Since(began))+" ms", "", "")
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}
