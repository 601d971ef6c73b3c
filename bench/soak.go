package main

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/piharness/pi-harness/bench/internal/report"
	"github.com/piharness/pi-harness/bench/internal/systems"
	"github.com/piharness/pi-harness/bench/internal/usage"
	"github.com/piharness/pi-harness/bench/internal/workload"
)

const soakPeriods = 10

var holdings = []string{"memory MB", "goroutines", "descriptors", "executor disk MB"}

// soak keeps 64 tasks of all three kinds running, and takes stock whenever a period's tasks have ended.
// The journal is meant to grow, so Postgres is shown and not judged.
func (b *bench) soak(ctx context.Context) error {
	period := time.Duration(float64(time.Minute) * *scale)
	return b.withHarness(ctx, soakPeriods*period+patience, func(ctx context.Context, h *systems.Harness) error {
		table := report.Table{Title: "Soak", Columns: append([]string{"after", "steps/s", "Postgres MB"}, holdings...)}
		var stocks [][]float64
		for i := range soakPeriods {
			began := time.Now()
			steps, err := mixedLoad(ctx, h.System, period)
			if err != nil {
				return err
			}
			rate := float64(steps) / time.Since(began).Seconds()
			stock, err := takeStock(h)
			if err != nil {
				return err
			}
			stored, err := h.StoredBytes(ctx)
			if err != nil {
				return err
			}
			row := []string{(time.Duration(i+1) * period).String(), report.Number(rate), report.Number(float64(stored) / 1e6)}
			for _, amount := range stock {
				row = append(row, report.Number(amount))
			}
			table.Add(row...)
			stocks = append(stocks, stock)
		}
		table.Print(b.out)
		for i, name := range holdings {
			median := func(three [][]float64) float64 {
				return report.Median([]float64{three[0][i], three[1][i], three[2][i]})
			}
			early, late := median(stocks[2:]), median(stocks[soakPeriods-3:])
			b.targets.Add("soak: "+name+", periods 3-5 and 8-10", report.Number(early)+" and "+report.Number(late), "flat (within a fifth)", report.Verdict(late <= 1.2*early))
		}
		return nil
	})
}

func mixedLoad(ctx context.Context, system *systems.System, duration time.Duration) (int64, error) {
	group, ctx := errgroup.WithContext(ctx)
	var steps [3]int64
	for i, script := range []workload.Script{readCalls, externalCalls, workspaceCalls} {
		group.Go(func() (err error) {
			steps[i], err = load(ctx, system, script, []int{40, 16, 8}[i], duration, nil)
			return err
		})
	}
	err := group.Wait()
	return steps[0] + steps[1] + steps[2], err
}

// takeStock returns the four services' holdings.
func takeStock(h *systems.Harness) ([]float64, error) {
	var memory, goroutines, descriptors, disk float64
	for _, p := range usage.Trees(h.Roots()) {
		if p.Role != "postgres" {
			memory, descriptors = memory+float64(p.Memory()), descriptors+float64(p.Descriptors())
		}
	}
	for _, p := range h.Processes {
		count, err := metric(p.Metrics, "go_goroutines")
		if err != nil {
			return nil, err
		}
		goroutines += count
	}
	err := filepath.WalkDir(h.Fleet.Of("executor")[0].DataDir, func(_ string, entry fs.DirEntry, err error) error {
		// Workspaces are being removed meanwhile.
		if err == nil {
			if info, err := entry.Info(); err == nil {
				disk += float64(info.Size())
			}
		}
		return nil
	})
	return []float64{memory / 1e6, goroutines, descriptors, disk / 1e6}, err
}

func metric(address, name string) (float64, error) {
	response, err := http.Get("http://" + address + "/metrics")
	if err != nil {
		return 0, err
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(string(text)) {
		if value, found := strings.CutPrefix(line, name+" "); found {
			return strconv.ParseFloat(strings.TrimSpace(value), 64)
		}
	}
	return 0, fmt.Errorf("%s has no metric %s", address, name)
}
