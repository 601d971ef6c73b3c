package checkpoint_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

// The service's plans are made while its tables are empty, when a wrong index looks as cheap as the right one.

// indexReads stops the service, which makes Postgres publish its counts, and adds up the entries read in a table's indexes.
func (r *rig) indexReads(table string, inserted int) int {
	r.Stop()
	r.eventually(func() bool {
		return r.count(`SELECT n_tup_ins FROM pg_stat_user_tables WHERE relname = $1`, table) >= inserted
	}, "the counts are published")
	return r.count(`SELECT sum(idx_tup_read)::bigint FROM pg_stat_user_indexes WHERE relname = $1`, table)
}

func TestAnAppendReadsNoOtherTasksStreams(t *testing.T) {
	const tasks = 100
	r := newRig(t)
	for i := range tasks {
		r.begin(fmt.Sprint("t", i)).append("event")
	}
	assert.Less(t, r.indexReads("streams", tasks), 20*tasks)
}

func TestAClaimReadsNoneOfTheTasksEarlierCalls(t *testing.T) {
	const calls = 100
	r := newRig(t)
	l, executor := r.begin("t"), r.executor("a").Incarnation()
	for i := range calls {
		l.claimCall(fmt.Sprint("c", i), executor, nil)
		l.finishCall(fmt.Sprint("c", i), "done", false)
	}
	assert.Less(t, r.indexReads("calls", calls), 20*calls)
}
