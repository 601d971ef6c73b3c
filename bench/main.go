// Command bench measures Pi-Harness beside DBOS and Restate, and prints Markdown. See docs/performance.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/piharness/pi-harness/bench/internal/report"
	"github.com/piharness/pi-harness/bench/internal/systems"
	"github.com/piharness/pi-harness/bench/internal/workload"
	"github.com/piharness/pi-harness/test/fleet"
)

// A part is one measurement, which -parts selects by its name or its group's.
type part struct {
	name, group string
	run         func(*bench, context.Context) error
}

var parts = []part{
	{"read", "main", func(b *bench, ctx context.Context) error { return b.steps(ctx, readCalls) }},
	{"external", "main", func(b *bench, ctx context.Context) error { return b.steps(ctx, externalCalls) }},
	{"workspace", "main", func(b *bench, ctx context.Context) error { return b.steps(ctx, workspaceCalls) }},
	{"short", "main", func(b *bench, ctx context.Context) error { return b.steps(ctx, shortTasks) }},
	{"remote", "main", (*bench).remote},
	{"failover", "main", (*bench).failover},
	{"storage", "main", (*bench).storage},
	{"snapshot", "main", (*bench).snapshot},
	{"repositories", "main", (*bench).repositories},
	{"tokens", "main", (*bench).tokens},
	{"agents", "also", (*bench).agentOverhead},
	{"bash", "also", (*bench).bash},
	{"worker", "also", (*bench).outsideWorker},
	{"cli", "also", (*bench).cli},
	{"large", "also", (*bench).largeTasks},
	{"large-file", "also", (*bench).largeFile},
	{"sessions", "also", (*bench).sessions},
	{"idle", "also", (*bench).idle},
	{"pi", "also", (*bench).stockPi},
	{"interfaces", "also", (*bench).interfaces},
	{"soak", "soak", (*bench).soak},
}

var (
	chosenParts   = flag.String("parts", "main", "what to measure: groups or parts, with commas between")
	chosenSystems = flag.String("systems", "four,one,traced,dbos,restate,floor", "the systems whose steps are measured")
	rounds        = flag.Int("rounds", 3, "how many turns each system gets")
	turn          = flag.Duration("turn", 3*time.Second, "how long a turn goes on starting tasks")
	scale         = flag.Float64("scale", 1, "multiplies the counts of files, sessions and tasks and the soak's length")
	dbosPool      = flag.Int("dbos-pool", 20, "DBOS's connections to Postgres")
	partitions    = flag.Int("restate-partitions", 1, "Restate's partitions")
	docs          = flag.String("docs", "", "a page whose marked tables a whole run replaces, such as docs/performance.md")
	binaries      = flag.String("bin", "", "a folder with the product's binaries, instead of building them")
)

type bench struct {
	*systems.Site
	corpus *workload.Corpus
	out    io.Writer
	// running holds the systems that the parts about steps share.
	running []contestant
	// comparisons has those measured so far, by their keys in ratios.json.
	comparisons map[string]comparison
	// projects is the table of the part "repositories".
	projects report.Table
	targets  report.Table
}

func main() {
	log.SetFlags(log.Ltime)
	var err error
	switch args := os.Args[1:]; {
	case len(args) == 2 && args[0] == "mcp":
		err = workload.ServeMCP(args[1], os.Stdin, os.Stdout)
	case len(args) == 6 && args[0] == "agent":
		err = systems.ServeAgent(args[1], args[2], args[3], args[4], args[5])
	default:
		flag.Parse()
		err = run()
	}
	if err != nil {
		log.Fatal(err)
	}
}

func chooseParts() ([]part, error) {
	names := strings.Split(*chosenParts, ",")
	var known []string
	for _, p := range parts {
		known = append(known, p.name, p.group)
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no part %q: choose from %s", name, strings.Join(slices.Compact(slices.Sorted(slices.Values(known))), ", "))
		}
	}
	return slices.DeleteFunc(parts, func(p part) bool { return !slices.Contains(names, p.name) && !slices.Contains(names, p.group) }), nil
}

func run() error {
	chosen, err := chooseParts()
	if err != nil {
		return err
	}
	if *docs != "" && (*chosenParts != "main" || *scale != 1) {
		return errors.New("-docs needs a whole run: leave out -parts and -scale")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if bin := os.Getenv(isolatedVariable); bin != "" {
		return measure(ctx, chosen, &systems.Site{Bin: bin, Self: self, DBOSPool: *dbosPool, RestatePartitions: *partitions})
	}
	bin := *binaries
	if bin == "" {
		log.Print("building")
		bin, err = fleet.Build("release")
		if err != nil {
			return err
		}
	}
	bin, err = filepath.Abs(bin)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(chosen, func(p part) bool { return p.name == "repositories" }) {
		if err := fetchMavenPlugins(ctx); err != nil {
			log.Printf("Maven cannot fetch its plugins, so its project will fail: %v", err)
		}
	}
	return runIsolated(ctx, self, bin)
}

// isolatedVariable is set, to the folder of the product's binaries, once the program is in its network namespace.
const isolatedVariable = "BENCH_ISOLATED"

func measure(ctx context.Context, chosen []part, site *systems.Site) (err error) {
	if err := raiseLoopback(); err != nil {
		return err
	}
	site.Dir, err = os.MkdirTemp("", "bench")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(site.Dir) }()
	var markdown strings.Builder
	b := &bench{Site: site, out: io.MultiWriter(os.Stdout, &markdown), comparisons: map[string]comparison{}}
	b.targets = report.Table{Title: "Other targets", Columns: []string{"measure", "result", "target", ""}}
	if err := b.prepare(); err != nil {
		return err
	}
	defer b.Model.Close()
	defer b.stopContestants()
	host := machine()
	_, _ = fmt.Fprintf(b.out, "`%s` on %s.\n\n", strings.Join(append([]string{"bench"}, os.Args[1:]...), " "), host)
	// One part's failure does not waste the others.
	var failures []error
	for _, p := range chosen {
		log.Printf("measuring %s", p.name)
		if err := p.run(b, ctx); ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			log.Printf("%s failed: %v", p.name, err)
			failures = append(failures, fmt.Errorf("%s: %w", p.name, err))
			b.targets.Add(p.name, "not measured: it failed", "", "")
		}
	}
	b.comparisonTable().Print(b.out)
	b.targets.Print(b.out)
	if *docs != "" && len(b.comparisons) == len(ratioKeys) && len(b.projects.Rows) > 0 {
		failures = append(failures, updateDocs(*docs, map[string]string{
			"machine": "Measured on " + host + ".\n", "projects": b.projects.Markdown(), "peers": b.comparisonTable().Markdown(),
		}))
	}
	return errors.Join(append(failures, b.save(markdown.String()))...)
}

func (b *bench) prepare() (err error) {
	// Postgres runs as another user when this is root.
	if err := os.Chmod(b.Dir, 0o755); err != nil {
		return err
	}
	b.corpus, err = workload.LoadCorpus()
	if err != nil {
		return err
	}
	b.Files = filepath.Join(b.Dir, "files")
	if err := b.corpus.Write(b.Files, workload.Texts); err != nil {
		return err
	}
	b.Model, err = workload.StartModel(b.corpus)
	return err
}

func machine() string {
	field := func(path, name string) string {
		text, _ := os.ReadFile(path) // What cannot be read is left blank.
		_, rest, _ := strings.Cut(string(text), name)
		line, _, _ := strings.Cut(rest, "\n")
		return strings.Trim(line, " \t:")
	}
	load, _, _ := strings.Cut(field("/proc/loadavg", ""), " ")
	return fmt.Sprintf("%d cores (%s), Linux %s, %s; load average %s at the start",
		runtime.NumCPU(), field("/proc/cpuinfo", "model name"), field("/proc/sys/kernel/osrelease", ""), runtime.Version(), load)
}
