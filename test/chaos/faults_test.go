package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/scripted"
	"github.com/piharness/pi-harness/test/fleet"
)

// saboteur injects faults, and counts each once it has struck.
type saboteur struct {
	*world
	// points lists each service's crash points.
	points map[string][]string
	diary  *os.File
	all    *totals
	// killWorkers ends the outside workers that are running.
	killWorkers func()
	// births maps a process to how long its log was when its newest life began.
	births sync.Map

	mu     sync.Mutex
	struck map[string]int
	total  int
	// busy holds the names of what a fault is being done to.
	busy map[string]bool
}

// fault is drawn from the seed in full before it starts, so that the sequence of faults does not depend on timing.
type fault struct {
	kind string
	// victim is a process's name, "postgres", "nats", "model", "git" or "workers".
	victim string
	lasts  time.Duration
	dice   *rand.Rand
}

// These have each kind of fault as often as it should come.
var (
	faultsOfServices = strings.Fields(`kill kill kill kill term term stop stop wipe postgres nats model model
		cut cut lose-replies lose-replies slow partition crash crash crash crash crash crash fill fill git workers`)
	faultsOfOneProcess = strings.Fields(`kill kill kill term stop own-postgres crash fill fill model model git workers`)
)

func newSaboteur(w *world, all *totals) *saboteur {
	diary, err := os.Create(filepath.Join(w.Dir, "faults.log"))
	require.NoError(w, err)
	w.Cleanup(func() { _ = diary.Close() })
	s := &saboteur{world: w, all: all, points: crashPoints(w), diary: diary, killWorkers: w.startWorkers(), struck: map[string]int{}, busy: map[string]bool{}}
	w.Cleanup(func() { s.killWorkers() })
	return s
}

// crashPoints reads the names from the source, so that a new one joins the campaign by itself.
func crashPoints(w *world) map[string][]string {
	root, err := fleet.Root()
	require.NoError(w, err)
	reach, points := regexp.MustCompile(`crashpoint\.Reach\("(.*?)"\)`), map[string][]string{}
	for _, service := range fleet.Services {
		require.NoError(w, filepath.WalkDir(filepath.Join(root, "services", service), func(path string, _ fs.DirEntry, err error) error {
			if err != nil || filepath.Ext(path) != ".go" {
				return err
			}
			source, err := os.ReadFile(path)
			for _, match := range reach.FindAllSubmatch(source, -1) {
				points[service] = append(points[service], string(match[1]))
			}
			return err
		}))
	}
	if w.OneProcess {
		return map[string][]string{"serve": slices.Concat(points["checkpoint"], points["executor"], points["orchestrator"], points["gateway"])}
	}
	return points
}

func (s *saboteur) draw(dice *rand.Rand) fault {
	kinds := faultsOfServices
	if s.OneProcess {
		kinds = faultsOfOneProcess
	}
	if *onlyKinds != "" {
		kinds = strings.Fields(*onlyKinds)
	}
	f := fault{kind: pick(dice, kinds), dice: rand.New(rand.NewPCG(dice.Uint64(), 0)), lasts: time.Duration(dice.Int64N(int64(600 * time.Millisecond)))}
	victims := s.Processes
	switch f.kind {
	case "postgres", "nats", "model", "git", "workers":
		f.victim = f.kind
		return f
	case "stop", "partition":
		// Half of them last long enough for the victim to be given up for dead.
		f.lasts += pick(dice, []time.Duration{0, 5500 * time.Millisecond})
	case "wipe", "fill":
		victims = s.Of("executor")
	case "crash":
		victims = slices.Concat(s.Of("checkpoint"), s.Of("executor"), s.Of("executor"), s.Of("orchestrator"), s.Of("orchestrator"))
	}
	f.victim = pick(dice, victims).Name
	return f
}

func pick[T any](dice *rand.Rand, among []T) T { return among[dice.IntN(len(among))] }

// reserve reports whether the victim was free.
func (s *saboteur) reserve(victim string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	free := !s.busy[victim]
	s.busy[victim] = true
	return free
}

func (s *saboteur) release(victim string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.busy, victim)
}

// tend revives what has died between faults, until ctx ends.
func (s *saboteur) tend(ctx context.Context) {
	for pause(ctx, 100*time.Millisecond) {
		for _, p := range s.Processes {
			if !p.Running() && s.reserve(p.Name) {
				s.revive(p)
				s.release(p.Name)
			}
		}
	}
}

func (s *saboteur) count(what, victim string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.struck[what]++
	s.total++
	s.all.faults.Add(1)
	_, _ = fmt.Fprintln(s.diary, time.Now().Format(time.RFC3339Nano), victim, what)
}

func (s *saboteur) tally() (total int, byKind map[string]int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.total, maps.Clone(s.struck)
}

// inject does a fault to its reserved victim, and returns once the victim is well again.
func (s *saboteur) inject(ctx context.Context, f fault) {
	defer s.release(f.victim)
	switch f.kind {
	case "postgres":
		s.killPostgres()
	case "nats":
		s.nats.Kill()
		s.count("NATS killed, data deleted", f.victim)
		assert.NoError(s, os.RemoveAll(s.nats.DataDir))
		time.Sleep(f.lasts)
		assert.NoError(s, s.nats.Start())
	case "model":
		s.spoilReply(ctx, f)
	case "git":
		s.outside.gitDown.Store(true)
		s.count("git host down", f.victim)
		time.Sleep(2 * f.lasts)
		s.outside.gitDown.Store(false)
	case "workers":
		s.killWorkers()
		s.count("outside workers killed", f.victim)
		s.killWorkers = s.startWorkers()
	default:
		s.harm(ctx, f, s.process(f.victim))
		if s.OneProcess {
			s.awaitServer(ctx, s.process(f.victim))
			// With no replica to carry on, faults back to back would be a crash loop, which rightly fails tasks.
			pause(ctx, time.Second)
		}
	}
}

func (s *saboteur) killPostgres() {
	pid := s.Postgres.Pid()
	assert.NoError(s, syscall.Kill(pid, syscall.SIGKILL))
	s.count("Postgres killed", "postgres")
	assert.Eventually(s, func() bool { return s.Postgres.Pid() != pid }, patience, 20*time.Millisecond, "Postgres did not come back")
}

// awaitServer returns once the one-process server has started, which is later than it listens, or has ended.
func (s *saboteur) awaitServer(ctx context.Context, server *fleet.Process) {
	ready := func() bool {
		response, err := (&http.Client{Timeout: attemptTime}).Get("http://" + server.Address + "/readyz")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	}
	for began := time.Now(); server.Running() && !ready() && pause(ctx, 50*time.Millisecond); {
		if time.Since(began) > patience {
			s.Errorf("%s does not become ready", server.Name)
			return
		}
	}
}

// killOwnPostgres kills the Postgres of the one-process server, if it is up.
func (s *saboteur) killOwnPostgres(server *fleet.Process) {
	child, _ := exec.Command("pgrep", "-x", "-P", strconv.Itoa(server.Pid()), "postgres").Output() // It fails if there is none.
	pid, err := strconv.Atoi(strings.TrimSpace(string(child)))
	if err == nil && syscall.Kill(pid, syscall.SIGKILL) == nil {
		s.count("Postgres killed", server.Name)
	}
}

func (s *saboteur) fillDisk(p *fleet.Process, lasts time.Duration) {
	free, err := s.disks[p].fill()
	if errors.Is(err, errors.ErrUnsupported) || !assert.NoError(s, err) {
		return
	}
	s.count("full disk", p.Name)
	time.Sleep(lasts)
	assert.NoError(s, free())
}

func (s *saboteur) spoilReply(ctx context.Context, f fault) {
	spoil := pick(f.dice, []func(scripted.Reply) scripted.Reply{
		scripted.Reply.CutOff,
		func(reply scripted.Reply) scripted.Reply { return reply.Failing("overloaded") },
		func(scripted.Reply) scripted.Reply { return scripted.HTTPError(503, "overloaded") },
	})
	s.meddle.Store(&spoil)
	for s.meddle.Load() != nil {
		if !pause(ctx, 20*time.Millisecond) && s.meddle.Swap(nil) != nil {
			return
		}
	}
	s.count("model error", f.victim)
}

func (s *saboteur) harm(ctx context.Context, f fault, p *fleet.Process) {
	s.revive(p)
	if s.OneProcess {
		s.awaitServer(ctx, p)
	}
	storm := func(what string, proxies []*proxy, w weather) {
		setWeather(proxies, w)
		s.count(what, p.Name)
		time.Sleep(f.lasts)
		setWeather(proxies, weather{})
	}
	switch f.kind {
	case "fill":
		s.fillDisk(p, 2*f.lasts)
	case "own-postgres":
		s.killOwnPostgres(p)
	case "cut":
		storm("connections cut", s.links[p], weather{refusing: true})
	case "slow":
		storm("connections slow", s.links[p], weather{delay: 100 * time.Millisecond})
	case "partition":
		storm("silent partition", s.links[p], weather{silent: true})
	case "lose-replies":
		storm("commit replies lost", s.stores[p], weather{losingReplies: true})
	case "stop":
		p.Signal(syscall.SIGSTOP)
		s.count("SIGSTOP "+p.Service, p.Name)
		time.Sleep(f.lasts)
		p.Signal(syscall.SIGCONT)
	case "term":
		p.Signal(syscall.SIGTERM)
		s.count("SIGTERM "+p.Service, p.Name)
		select {
		case <-p.Exited():
		case <-time.After(patience):
			s.Errorf("%s does not end on SIGTERM", p.Name)
			p.Signal(syscall.SIGQUIT) // It leaves its stacks in its log.
			<-p.Exited()
		}
		s.restart(p)
	case "wipe":
		p.Kill()
		s.count("executor killed, disk wiped", p.Name)
		assert.NoError(s, wipe(p.DataDir))
		s.restart(p)
	default:
		p.Kill()
		s.count("SIGKILL "+p.Service, p.Name)
		if f.kind == "crash" {
			s.crash(ctx, f, p)
		} else {
			time.Sleep(f.lasts)
		}
		s.restart(p)
	}
}

// revive starts a process that has ended, which only a crash point may make it do.
func (s *saboteur) revive(p *fleet.Process) {
	if !p.Running() {
		s.explain(p)
		s.restart(p)
	}
}

var reached = regexp.MustCompile(`crashpoint (\S+) reached`)

// explain counts the crash point that ended a process's newest life, and fails the test if none did.
func (s *saboteur) explain(p *fleet.Process) {
	born, _ := s.births.Load(p)
	offset, _ := born.(int)
	log := p.Log()[offset:]
	if match := reached.FindStringSubmatch(log); match != nil {
		s.count("crash at "+match[1], p.Name)
	} else {
		s.Errorf("%s ended by itself:\n%s", p.Name, log)
	}
}

// restart starts a process. Late in a campaign it is armed with the points that have yet to strike, since some lie on
// paths that only another fault leads to.
func (s *saboteur) restart(p *fleet.Process) {
	var armed []string
	if total, struck := s.tally(); total >= fullSize/4 {
		for _, point := range s.points[p.Service] {
			if struck["crash at "+point] == 0 {
				armed = append(armed, point+":1")
			}
		}
	}
	s.start(p, armed...)
}

func (s *saboteur) start(p *fleet.Process, points ...string) {
	s.births.Store(p, len(p.Log()))
	if err := p.Start("PI_HARNESS_CRASH_AT=" + strings.Join(points, ",")); p.Running() {
		assert.NoError(s, err) // If it has ended already, explain says why.
	}
}

// wipe deletes all that is in a folder, read-only folders too. The folder stays, since it may be a mount point.
func wipe(dir string) error {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700) // RemoveAll reports what stays.
		}
		return nil
	})
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
	}
	return err
}

// crash runs a process until it dies at a crash point. It arms the two that have struck least, and one more by chance.
func (s *saboteur) crash(ctx context.Context, f fault, p *fleet.Process) {
	const longest = 5 * time.Second
	_, struck := s.tally()
	points := slices.Clone(s.points[p.Service])
	f.dice.Shuffle(len(points), func(i, j int) { points[i], points[j] = points[j], points[i] })
	byChance := fmt.Sprintf("%s:%d", points[0], 1+f.dice.IntN(4))
	slices.SortStableFunc(points, func(a, b string) int { return cmp.Compare(struck["crash at "+a], struck["crash at "+b]) })
	s.start(p, byChance, points[0]+":1", fmt.Sprintf("%s:%d", points[1], 1+f.dice.IntN(2)))
	select {
	case <-p.Exited():
		s.explain(p)
		return
	case <-time.After(longest):
	case <-ctx.Done():
	}
	p.Kill()
	s.count("SIGKILL "+p.Service, p.Name)
}
