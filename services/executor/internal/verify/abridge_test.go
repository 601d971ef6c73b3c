package verify

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func TestALongListOfChangesKeepsEditedFilesAndCountsTheRest(t *testing.T) {
	v := &harnessv1.Verification{}
	for i := range 1000 {
		v.Changes = append(v.Changes, &harnessv1.FileChange{Path: fmt.Sprint("generated/", i), Kind: harnessv1.ChangeKind_CHANGE_KIND_ADDED, LinesAdded: 2})
	}
	v.Changes = append(v.Changes,
		&harnessv1.FileChange{Path: "main.py", Kind: harnessv1.ChangeKind_CHANGE_KIND_MODIFIED},
		&harnessv1.FileChange{Path: "test_main.py", Kind: harnessv1.ChangeKind_CHANGE_KIND_DELETED, Test: true})

	AbridgeChanges(v)

	require.Len(t, v.Changes, 200)
	require.Equal(t, "main.py", v.Changes[198].Path)
	require.Equal(t, "test_main.py", v.Changes[199].Path)
	require.EqualValues(t, 802, v.OmittedChanges.Files)
	require.EqualValues(t, 1604, v.OmittedChanges.LinesAdded)
}
