package slots

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
)

func TestWaitersGoByPriorityAndThenByArrival(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := New(1)
		release, err := q.Acquire(t.Context(), 0)
		require.NoError(t, err)
		impatient, giveUp := context.WithCancel(t.Context())
		order := make(chan string, 4)
		wait := func(ctx context.Context, name string, priority int32) {
			go func() {
				if release, err := q.Acquire(ctx, priority); err == nil {
					order <- name
					release()
				}
			}()
			synctest.Wait()
		}
		wait(t.Context(), "first", 0)
		wait(impatient, "gone", 9)
		wait(t.Context(), "second", 0)
		wait(t.Context(), "urgent", 5)
		giveUp()
		synctest.Wait()
		require.Empty(t, order)

		release()
		release()
		require.Equal(t, []string{"urgent", "first", "second"}, []string{<-order, <-order, <-order})
		synctest.Wait()
		require.Equal(t, 1, q.free)
	})
}
