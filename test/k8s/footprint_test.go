//go:build k8s

package k8s

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// A footprint adds up every process in the pods of one service.
type footprint struct{ memoryKB, cpuMS, processes, threads float64 }

func footprintOf(t *testing.T, service string) (sum footprint) {
	const script = `cd /proc
		cat [0-9]*/status 2>/dev/null | awk '/^RssAnon/ {kb += $2} /^Threads/ {n++; threads += $2} END {print kb, n, threads}'
		cat [0-9]*/stat 2>/dev/null | awk '{sub(/.*\) /, ""); ticks += $12 + $13 + $14 + $15} END {print ticks * 10}'`
	for _, pod := range pods(t, service) {
		var f footprint
		_, err := fmt.Sscan(kubectl(t, "exec", pod, "--", "sh", "-c", script), &f.memoryKB, &f.processes, &f.threads, &f.cpuMS)
		require.NoError(t, err)
		sum = footprint{sum.memoryKB + f.memoryKB, sum.cpuMS + f.cpuMS, sum.processes + f.processes, sum.threads + f.threads}
	}
	return sum
}

func databaseKB(t *testing.T) (size float64) {
	_, err := fmt.Sscan(kubectl(t, "exec", "postgres-0", "--", "sh", "-c",
		`PGPASSWORD=$PASSWORD psql -h 127.0.0.1 -U postgres -Atc "SELECT pg_database_size('postgres') / 1024"`), &size)
	require.NoError(t, err)
	return size
}

// testFootprint prints the figures of docs/operations.md. Each session runs ten commands that print 10 KB, and then
// waits for a model that does not answer.
func (in *installation) testFootprint(t *testing.T) {
	const sessions, steps = 500, 10
	measured := append([]string{"postgres"}, services...)
	before, stored := map[string]footprint{}, databaseKB(t)
	for _, service := range measured {
		before[service] = footprintOf(t, service)
	}
	var ids []string
	for range sessions {
		task, err := in.Submit(t.Context(), &harnessv1.TaskSpec{Goal: fmt.Sprintf("[footprint hold %d]", steps), Pipeline: "solo"})
		require.NoError(t, err)
		ids = append(ids, task.GetId())
	}
	eventually(t, func(c *assert.CollectT) { assert.Equal(c, sessions, countEffects(t.Context(), c)["footprint/waiting"]) })

	for _, service := range measured {
		was, is := before[service], footprintOf(t, service)
		t.Logf("%-12s %4.0f MB before; a session: %5.0f KB, %.1f processes, %.1f threads; a step: %.2f ms of CPU", service, was.memoryKB/1024,
			(is.memoryKB-was.memoryKB)/sessions, (is.processes-was.processes)/sessions, (is.threads-was.threads)/sessions, (is.cpuMS-was.cpuMS)/(sessions*steps))
	}
	t.Logf("the database grew by %.1f KB a step", (databaseKB(t)-stored)/(sessions*steps))

	for _, id := range ids {
		_, err := in.Tasks.CancelTask(t.Context(), &harnessv1.CancelTaskRequest{Id: id})
		require.NoError(t, err)
	}
	for _, id := range ids {
		task, err := in.Wait(t.Context(), id)
		require.NoError(t, err)
		require.Equal(t, harnessv1.TaskState_TASK_STATE_CANCELLED, task.GetState())
	}
}
