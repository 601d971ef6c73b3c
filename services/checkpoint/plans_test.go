package checkpoint_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// The service's plans are made while its tables are empty, when a wrong index looks as cheap as the right one.

// awaitCounts stops the service, which makes Postgres publish what it has counted for a table.
func (r *rig) awaitCounts(table string, inserted int) {
	r.Stop()
	r.eventually(func() bool {
		return r.count(`SELECT n_tup_ins FROM pg_stat_user_tables WHERE relname = $1`, table) >= inserted
	}, "the counts are published")
}

func TestAnAppendReadsNoOtherTasksStreams(t *testing.T) {
	const appends = 300
	r := newRig(t)
	began, l := time.Now(), r.begin("t")
	for range appends {
		l.append("event")
	}
	r.awaitCounts("recent_events", appends)
	// Heartbeats and sweeps do list owned streams, a few times a second.
	allowed := appends/2 + 10*int(time.Since(began).Seconds())
	assert.Less(t, r.count(`SELECT idx_scan FROM pg_stat_user_indexes WHERE indexrelname = 'streams_owned'`), allowed)
}

func TestAClaimReadsNoneOfTheTasksEarlierCalls(t *testing.T) {
	const calls = 100
	r := newRig(t)
	l, executor := r.begin("t"), r.executor("a").Incarnation()
	for i := range calls {
		l.claimCall(fmt.Sprint("c", i), executor, nil)
		l.finishCall(fmt.Sprint("c", i), "done", false)
	}
	r.awaitCounts("calls", calls)
	assert.Less(t, r.count(`SELECT idx_tup_fetch FROM pg_stat_user_tables WHERE relname = 'calls'`), 5*calls)
}
