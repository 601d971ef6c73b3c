package snapshot

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func withFile(t *testing.T, store Store, path, content string) string {
	editor := NewEditor(store, "")
	editor.SetFile(path, 0o644, []byte(content))
	id, err := editor.Commit(t.Context())
	require.NoError(t, err)
	return id
}

func TestLongFilesMergeLikeShortOnes(t *testing.T) {
	t.Parallel()
	const path = "a b/[long]*\".txt"
	var lines strings.Builder
	for i := 0; lines.Len() < longFile; i++ {
		fmt.Fprintln(&lines, "line", i)
	}
	long := lines.String()
	for name, test := range map[string]struct {
		ours, theirs, want string
		conflicts          int
	}{
		"apart":      {"ours\n" + long, long + "theirs\n", "ours\n" + long + "theirs\n", 0},
		"same place": {long + "a\n", long + "b\n", long + "<<<<<<< ours\na\n=======\nb\n>>>>>>> theirs\n", 1},
		"binary":     {"\x00" + long, long + "b\n", "\x00" + long, 1},
	} {
		store := &MemoryStore{}
		id, conflicts, err := Merge(t.Context(), store, withFile(t, store, path, long), withFile(t, store, path, test.ours), withFile(t, store, path, test.theirs))
		require.NoError(t, err, name)
		require.Len(t, conflicts, test.conflicts, name)
		require.Equal(t, withFile(t, store, path, test.want), id, name)
	}
}

func TestAStreamKeepsItsOrderWhileItReadsAhead(t *testing.T) {
	t.Parallel()
	store := &MemoryStore{}
	var entries []*Entry
	w := &writer{store: cached(store)}
	for i := range (readAhead+2)*batchBlobs + 1 {
		entry, err := w.file(t.Context(), "", 0o644, fmt.Append(nil, i))
		require.NoError(t, err)
		entries = append(entries, entry)
	}
	require.NoError(t, w.flush(t.Context()))
	next := 0
	require.NoError(t, Stream(t.Context(), store, entries, func(p Piece) error {
		require.Equal(t, Piece{next, fmt.Append(nil, next), true, true}, p)
		next++
		return nil
	}))
	require.Len(t, entries, next)
	refused := errors.New("refused")
	require.ErrorIs(t, Stream(t.Context(), store, entries, func(Piece) error { return refused }), refused)
}
