package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/piharness/pi-harness/bench/internal/report"
	"github.com/piharness/pi-harness/test/fleet"
)

// ratioKeys are those of ratios.json.
var ratioKeys = []string{
	"throughput", "latency", "remote_latency", "external", "short", "workspace", "failover", "storage", "snapshot", "snapshot_landlock",
}

// A comparison sets one of our figures beside the best peer's.
type comparison struct {
	key, measure string
	ours, peers  float64
	peer         string
	// moreIsBetter is true of rates, and false of times and sizes.
	moreIsBetter bool
	target       float64
}

func (c comparison) ratio() float64 {
	if c.moreIsBetter {
		return c.ours / c.peers
	}
	return c.peers / c.ours
}

func (b *bench) compare(c comparison) { b.comparisons[c.key] = c }

// judgeRatio adds a ratio that has no key to the table of other targets.
func (b *bench) judgeRatio(measure string, ratio, target float64) {
	b.targets.Add(measure, report.Number(ratio)+"×", fmt.Sprintf("%g×", target), report.Verdict(ratio >= target))
}

func (b *bench) comparisonTable() *report.Table {
	table := &report.Table{Title: "Beside the best peer", Columns: []string{"key", "measure", "Pi-Harness", "best peer", "times better", "target"}}
	for _, key := range ratioKeys {
		if c, measured := b.comparisons[key]; measured {
			table.Add("`"+key+"`", c.measure, report.Number(c.ours), report.Number(c.peers)+", "+c.peer, report.Number(c.ratio()),
				fmt.Sprintf("%g, %s", c.target, report.Verdict(c.ratio() >= c.target)))
		}
	}
	return table
}

// save writes this run's Markdown and, if it measured them all at full scale, its ratios.
func (b *bench) save(markdown string) error {
	root, err := fleet.Root()
	if err != nil {
		return err
	}
	dir := filepath.Join(root, "bench", "out")
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	err = os.WriteFile(filepath.Join(dir, *chosenParts+".md"), []byte(markdown), 0o644)
	if err != nil || len(b.comparisons) < len(ratioKeys) || *scale != 1 {
		return err
	}
	ratios := map[string]float64{}
	for key, c := range b.comparisons {
		ratios[key] = c.ratio()
	}
	text, err := json.MarshalIndent(ratios, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "ratios.json"), append(text, '\n'), 0o644)
}

// updateDocs replaces each part of the page that stands between <!-- bench:NAME --> and <!-- end -->.
func updateDocs(page string, figures map[string]string) error {
	content, err := os.ReadFile(page)
	if err != nil {
		return err
	}
	text := string(content)
	for name, figure := range figures {
		const end = "<!-- end -->"
		start := "<!-- bench:" + name + " -->"
		before, rest, _ := strings.Cut(text, start)
		_, after, found := strings.Cut(rest, end)
		if !found {
			return fmt.Errorf("%s lacks %s, or the %s after it", page, start, end)
		}
		text = before + start + "\n" + figure + end + after
	}
	return os.WriteFile(page, []byte(text), 0o644)
}
