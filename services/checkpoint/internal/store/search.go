package store

import (
	"context"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/proto"

	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// searchBatch is how many tasks a search reads at a time.
const searchBatch = 2000

// searchKeys returns the keys of the newest tasks before a key that match a request's search, up to a limit.
// Goals are stored compressed, so the words are matched here and not by Postgres. That adds nothing to submitting a task.
func (s *Store) searchKeys(ctx context.Context, request *checkpointv1.ListTasksRequest, states []int32, before int64, limit int) ([]int64, error) {
	words := strings.Fields(strings.ToLower(request.Search))
	keys := []int64{}
	for len(keys) < limit {
		rows, _ := s.pool.Query(ctx, `SELECT key, origin FROM (`+newestKeys+`) page JOIN tasks USING (key) ORDER BY key DESC`,
			pgx.QueryExecModeCacheDescribe, request.Tenant, states, before, labelHashes(request.Labels), searchBatch)
		var origin []byte
		read, err := pgx.ForEachRow(rows, []any{&before, &origin}, func() error {
			if len(keys) == limit {
				return nil
			}
			found, err := hasWords(origin, words)
			if found {
				keys = append(keys, before)
			}
			return err
		})
		if err != nil || read.RowsAffected() < searchBatch {
			return keys, err
		}
	}
	return keys, nil
}

func hasWords(origin []byte, words []string) (bool, error) {
	task := new(harnessv1.Task)
	data, err := unpack(origin)
	if err != nil || proto.Unmarshal(data, task) != nil {
		return false, errDamaged
	}
	text := strings.ToLower(task.GetId() + " " + task.GetSpec().GetGoal())
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) }), nil
}
