// Package systems starts what is compared: Pi-Harness, DBOS, Restate, and the same loop with no durability.
//
// Each runs as processes of its own on loopback, with fsync on and telemetry off.
package systems

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/piharness/pi-harness/bench/internal/workload"
	"github.com/piharness/pi-harness/test/fleet"
)

// Site is what all the systems of one run share.
type Site struct {
	// Dir is for everything that they store, and Files holds the corpus.
	Dir, Files string
	// Bin holds the product's binaries, and Self is this program.
	Bin, Self string
	Model     *workload.Model
	// DBOSPool and RestatePartitions are the settings that most change those peers' speed.
	DBOSPool, RestatePartitions int
	// RoundTrip, if set, is added between the systems that start and their durable stores.
	RoundTrip time.Duration
}

// NewDir makes a folder that a Postgres running as another user can reach.
func (s *Site) NewDir(name string) (string, error) {
	dir := filepath.Join(s.Dir, name+"-"+rand.Text()[:4])
	return dir, os.Mkdir(dir, 0o755)
}

// Config is harness.yaml, which the peers' model client reads too. No limit or compaction cuts a task short.
func (s *Site) Config() string {
	return fmt.Sprintf(`models:
  default:
    base_url: %s
    model: scripted
    context_window: 100000000
    headers: {%s: "${%s:-none}"}
limits: {tokens: 0, calls_per_tool: 0}
mcp:
  files: {command: [%q, mcp, %q]}
`, s.Model.URL(), workload.ReplicaHeader, replicaVariable, s.Self, s.Files)
}

const replicaVariable = "BENCH_REPLICA"

// System is one running installation.
type System struct {
	Name string
	// Submit creates a task and returns when it has succeeded.
	Submit func(ctx context.Context, goal string) error
	// Processes are all of its own but Postgres.
	Processes []*fleet.Process
	// DatabaseURL is empty for a system with no Postgres.
	DatabaseURL string

	site        *Site
	postgresPid int
	stops       []func()
}

// Run takes one task from its creation to its end, and returns the model's record of it.
func (s *System) Run(ctx context.Context, script workload.Script) (*workload.Task, error) {
	task := s.site.Model.Expect(script)
	defer s.site.Model.Forget(task)
	err := s.Submit(ctx, task.Goal())
	if err == nil {
		err = task.Check()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.Name, err)
	}
	return task, nil
}

// Roots maps the top of each of its process trees to its role.
func (s *System) Roots() map[int]string {
	roots := map[int]string{}
	for _, p := range s.Processes {
		roots[p.Pid()] = p.Service
	}
	if s.postgresPid != 0 {
		roots[s.postgresPid] = "postgres"
	}
	return roots
}

// StoredBytes is the size of its tables, with their indexes and TOAST data.
func (s *System) StoredBytes(ctx context.Context) (size int64, err error) {
	conn, err := pgx.Connect(ctx, s.DatabaseURL)
	if err != nil {
		return 0, err
	}
	defer func() { _ = conn.Close(ctx) }()
	return size, conn.QueryRow(ctx, `SELECT sum(pg_total_relation_size(relid))::bigint FROM pg_stat_user_tables`).Scan(&size)
}

// Vacuum does at once what Postgres's autovacuum does some time after a burst of writes.
func (s *System) Vacuum(ctx context.Context) error {
	conn, err := pgx.Connect(ctx, s.DatabaseURL)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	_, err = conn.Exec(ctx, `VACUUM ANALYZE`)
	return err
}

// Stop ends its processes.
func (s *System) Stop() {
	for _, stop := range slices.Backward(s.stops) {
		stop()
	}
	s.stops = nil
}

// spawn starts a process that listens at address.
func (s *System) spawn(role, address string, args ...string) (*fleet.Process, error) {
	name := fmt.Sprintf("%s-%d", role, len(s.Processes))
	p := &fleet.Process{
		Service: role, Name: name, Address: address, Args: args,
		LogPath: filepath.Join(s.site.Dir, name+"-"+rand.Text()[:4]+".log"), Env: append(fleet.CleanEnv(), replicaVariable+"="+name),
	}
	s.Processes, s.stops = append(s.Processes, p), append(s.stops, p.Kill)
	return p, p.Start()
}

// ready stops a system that did not start.
func (s *System) ready(err error) (*System, error) {
	if err != nil {
		s.Stop()
		return nil, fmt.Errorf("start %s: %w", s.Name, err)
	}
	return s, nil
}
