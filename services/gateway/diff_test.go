package gateway_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func TestADiffOfTwoSnapshotsIsReadFileByFile(t *testing.T) {
	r := newRig(t)
	const text = "1\n2\n3\n4\n5\n6\n7\n8\n"
	from, to := r.files("a", "old\n", "before", text+"9\n"), r.files("after", text+"nine\n", "b", "\x00")
	task := r.submit(&harnessv1.TaskSpec{Goal: "x"})
	request := &harnessv1.GetDiffRequest{Id: task, FromSnapshot: &from, ToSnapshot: &to, FindRenames: true, PageSize: 1, PageToken: "1"}
	diff, err := r.admin.Tasks.GetDiff(r.ctx, request)
	require.NoError(t, err)
	require.Len(t, diff.GetChanges(), 1)
	moved := diff.GetChanges()[0]
	assert.Equal(t, []any{"before", "after", int32(1), "2"}, []any{moved.GetOldPath(), moved.GetPath(), moved.GetLinesAdded(), diff.GetNextPageToken()})

	for whole, want := range map[bool]string{false: " 6\n 7\n 8\n-9\n+nine\n", true: " 1\n 2\n 3\n 4\n 5\n 6\n 7\n 8\n-9\n+nine\n"} {
		file, err := r.admin.Tasks.GetFileDiff(r.ctx, &harnessv1.GetFileDiffRequest{
			Id: task, BaseSnapshot: diff.GetBaseSnapshot(), Snapshot: diff.GetSnapshot(), Path: "after", OldPath: "before", WholeFile: whole,
		})
		require.NoError(t, err)
		assert.Equal(t, want, string(file.GetHunks()[0].GetLines()))
	}

	for query, want := range map[string]int{
		"diff/file?path=b&snapshot=" + to: http.StatusOK, "diff/file?path=none&snapshot=" + to: http.StatusNotFound,
		"diff/file?snapshot=" + to: http.StatusNotFound, "diff/file?path=../b&snapshot=" + to: http.StatusBadRequest,
		"diff?to_snapshot=x": http.StatusBadRequest, "diff?to_snapshot=" + to[:60] + "0000": http.StatusNotFound,
		"diff?from_snapshot=" + from: http.StatusBadRequest, "diff?step=1&to_snapshot=" + to: http.StatusBadRequest,
	} {
		code, reply := r.rest("GET", "/v1/tasks/"+task+"/"+query, adminToken, "")
		assert.Equal(t, want, code, "%s: %v", query, reply)
	}
}
