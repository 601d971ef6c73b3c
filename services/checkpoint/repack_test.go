package checkpoint_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
)

func (r *rig) awaitRepack() {
	r.eventually(func() bool { return r.count(`SELECT count(*) FROM repacks`) == 0 }, "ended tasks are repacked")
}

// places lists a task's events with all that a reader learns of each.
func (r *rig) places(task string, limit int32) (places []string) {
	for _, event := range r.read(task, limit) {
		places = append(places, fmt.Sprint(event.Seq, event.Stream, event.Index, string(event.Data)))
	}
	return places
}

func TestRepackingChangesNothingThatAReaderSees(t *testing.T) {
	r := newRig(t)
	random := rand.New(rand.NewPCG(1, 2))
	pipeline := r.begin("t")
	writers := []*lease{pipeline, pipeline.session("a"), pipeline.session("b")}
	const appends = 120
	for i, writer := 0, pipeline; i < appends; i++ {
		if random.IntN(12) == 0 {
			writer = writers[random.IntN(len(writers))]
		}
		events := make([]string, 1+random.IntN(4))
		for j := range events {
			events[j] = strings.Repeat(fmt.Sprint(i, j), random.IntN(10)*random.IntN(500))
		}
		writer.append(events...)
	}
	before := r.places("t", 0)
	r.fork("early", "t", 100)

	pipeline.end()
	for r.count(`SELECT count(*) FROM repacks`) > 0 {
		require.Equal(t, before, r.places("t", 50), "while it is repacked")
	}
	assert.Zero(t, r.count(`SELECT count(*) FROM recent_events`))
	assert.Less(t, r.count(`SELECT count(*) FROM packed_events`), appends/4)
	assert.Equal(t, before, r.places("t", 7))
	r.fork("late", "t", 100)
	for _, fork := range []string{"early", "late"} {
		assert.Equal(t, before[:100], r.places(fork, 0))
		session := r.claim(pipelineOf(fork)).session("a")
		assert.Len(t, session.History.Events, int(session.NextIndex))
	}

	r.send(pipeline.stream, "resume")
	resumed := r.claim(pipeline.stream)
	resumed.append("more")
	assert.Equal(t, before, r.places("t", 0)[:len(before)])
	resumed.end()
	r.awaitRepack()
	assert.Equal(t, "more", r.texts("t")[len(before)])
}

func TestAJournalTooLargeForOnePassIsRepackedWhole(t *testing.T) {
	r := newRig(t)
	l := r.begin("t")
	for i := range 10 {
		l.append(strings.Repeat(fmt.Sprint(i), 2<<20))
	}
	l.end()
	r.awaitRepack()
	assert.Equal(t, []int{0, 10}, []int{r.count(`SELECT count(*) FROM recent_events`), r.count(`SELECT sum(count) FROM packed_events`)})
	r.eventually(func() bool { return r.count(`SELECT pg_relation_size('recent_events')`) == 0 }, "their room is given back")
}

func TestDeletingATaskLeavesNothingPastAForksCut(t *testing.T) {
	r := newRig(t)
	l := r.begin("t")
	l.append("shared")
	l.append("also shared", "secret")
	l.append("secret")
	l.end()
	r.awaitRepack()
	r.fork("f", "t", 2)
	r.delete("t")
	assert.Equal(t, []string{"shared", "also shared"}, r.texts("f"))
	// Rows this short are stored as they are.
	assert.Equal(t, 1, r.count(`SELECT count(*) FROM events WHERE position('shared' IN data) > 0`))
	assert.Zero(t, r.count(`SELECT count(*) FROM events WHERE position('secret' IN data) > 0`))
}

func TestADamagedRowHoldsUpNoRepack(t *testing.T) {
	r := newRig(t)
	damaged, sound := r.begin("damaged"), r.begin("sound")
	damaged.append("a")
	must(r.sql().Exec(r.ctx, `UPDATE recent_events SET data = '\x02ff'`))
	sound.append("b")
	damaged.end()
	sound.end()
	r.awaitRepack()
	assert.Equal(t, []string{"b"}, r.texts("sound"))
	assert.Equal(t, codes.DataLoss, codeOf(r.Client.Journal.ReadEvents(r.ctx, &checkpointv1.ReadEventsRequest{Tenant: tenant, TaskId: "damaged"})))
}
