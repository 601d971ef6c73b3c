package bus_test

import (
	"context"
	"net/url"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/platform/bus"
	"github.com/piharness/pi-harness/internal/platform/bus/bustest"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func embedded(t *testing.T) *nats.Conn {
	t.Parallel()
	server, err := bus.Embed(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(server.Close)
	nc, err := server.Connect()
	require.NoError(t, err)
	t.Cleanup(nc.Close)
	return nc
}

func publish(t *testing.T, nc *nats.Conn, queue, task string) {
	require.Eventually(t, func() bool {
		_, err := bus.OldestWork(t.Context(), nc)
		return err == nil
	}, time.Minute, 10*time.Millisecond)
	require.NoError(t, bus.PublishWork(nc, queue, &checkpointv1.StreamId{TaskId: task}, ""))
}

// consume passes each message to the test, and holds its slot for as long as `hold` blocks.
func consume(t *testing.T, nc *nats.Conn, slots int, hold func()) <-chan bus.Work {
	work := make(chan bus.Work, 100)
	var consuming sync.WaitGroup
	consuming.Go(func() {
		assert.NoError(t, bus.ConsumeWork(t.Context(), nc, slots, func(_ context.Context, w bus.Work) {
			work <- w
			hold()
		}))
	})
	t.Cleanup(consuming.Wait)
	return work
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(time.Minute):
		t.Fatal("nothing came")
	}
	return value
}

func TestFullWorkerLeavesWorkToOthers(t *testing.T) {
	nc := embedded(t)
	for i, queue := range []string{"coder", "a.b", "*", ">", "", "with space"} {
		publish(t, nc, queue, strconv.Itoa(i))
	}
	full := consume(t, nc, 2, func() { <-t.Context().Done() })
	receive(t, full).Ack()
	receive(t, full).Ack()
	other := consume(t, nc, 1, func() {})
	receive(t, other).Retry()
	var tasks []string
	for range 4 {
		w := receive(t, other)
		w.Ack()
		tasks = append(tasks, w.Stream.TaskId)
	}
	assert.ElementsMatch(t, []string{"2", "3", "4", "5"}, tasks)
	assert.Empty(t, full)
}

func TestWorkerOutlastsAServerThatComesBackEmpty(t *testing.T) {
	t.Parallel()
	server, err := bustest.Listen(t.TempDir(), "")
	require.NoError(t, err)
	t.Cleanup(func() { server.Close() })
	address, err := url.Parse(server.URL)
	require.NoError(t, err)
	_, err = nats.Connect(address.Host)
	require.ErrorIs(t, err, nats.ErrAuthorization)

	nc, err := bus.Connect(server.URL)
	require.NoError(t, err)
	t.Cleanup(nc.Close)
	work := consume(t, nc, 4, func() {})
	publish(t, nc, "coder", "before")
	receive(t, work).Ack()

	server.Close()
	server, err = bustest.Listen(t.TempDir(), server.URL)
	require.NoError(t, err)
	publish(t, nc, "coder", "after")
	assert.Equal(t, "after", receive(t, work).Stream.TaskId)
}

func TestWildcardInAnIDHearsNoOtherTask(t *testing.T) {
	nc := embedded(t)
	heard := make(chan string, 10)
	stop, err := bus.OnPreview(nc, ">", func(p *harnessv1.Preview) { heard <- p.Text })
	require.NoError(t, err)
	defer stop()
	bus.PublishPreview(nc, "other", &harnessv1.Preview{Text: "secret"})
	bus.PublishPreview(nc, ">", &harnessv1.Preview{Text: "own"})
	assert.Equal(t, "own", receive(t, heard))
}
