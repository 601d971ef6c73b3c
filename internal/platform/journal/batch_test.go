package journal

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
)

func TestAWriteGoesInABatchUnlessItsEarlyTryMadeIt(t *testing.T) {
	for name, c := range map[string]struct {
		early   func(context.Context) bool
		batched []int64
	}{
		"made":      {func(context.Context) bool { return true }, []int64{1, 3}},
		"refused":   {func(context.Context) bool { return false }, []int64{1, 2, 3}},
		"no answer": {func(ctx context.Context) bool { <-ctx.Done(); return false }, []int64{1, 2, 3}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var batched []int64
				committed := make(chan struct{})
				b := &batcher[*checkpointv1.Append, int64]{
					call: func(_ context.Context, writes []*checkpointv1.Append) (answers []int64, _ error) {
						<-committed
						for _, write := range writes {
							answers = append(answers, write.Number)
						}
						batched = append(batched, answers...)
						return answers, nil
					},
					tryEarly: func(ctx context.Context, write *checkpointv1.Append) (int64, bool) {
						return write.Number, write.Number == 2 && c.early(ctx)
					},
				}
				var sent []*pending[*checkpointv1.Append, int64]
				for number := range int64(3) {
					sent = append(sent, b.add(t.Context(), &checkpointv1.Append{Number: number + 1}))
					synctest.Wait()
				}
				close(committed)
				for i, p := range sent {
					answer, err := p.wait(t.Context())
					require.NoError(t, err)
					assert.EqualValues(t, i+1, answer)
				}
				assert.Equal(t, c.batched, batched)
			})
		})
	}
}
