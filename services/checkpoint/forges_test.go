package checkpoint_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
)

func TestOnlyTheHolderOfTheForgeLeaseChangesRecords(t *testing.T) {
	r := newRig(t)
	hold := func(holder string, seconds int32) string {
		lease := must(r.Client.Forges.HoldForgeLease(r.ctx, &checkpointv1.HoldForgeLeaseRequest{Holder: holder, Seconds: seconds, Status: []byte(holder)}))
		return fmt.Sprintf("%t %s", lease.Held, lease.Status)
	}
	put := func(holder, key, data string) codes.Code {
		return codeOf(r.Client.Forges.PutForgeRecord(r.ctx, &checkpointv1.PutForgeRecordRequest{Holder: holder, Record: &checkpointv1.ForgeRecord{Key: key, Data: []byte(data)}}))
	}
	list := func(prefix, after string) (found []string) {
		for _, record := range must(r.Client.Forges.ListForgeRecords(r.ctx, &checkpointv1.ListForgeRecordsRequest{Prefix: prefix, AfterKey: after})).Records {
			found = append(found, record.Key+"="+string(record.Data))
		}
		return found
	}

	require.Equal(t, []string{"true first", "false first", "false first", "true first"}, []string{hold("first", 600), hold("second", 600), hold("second", 0), hold("first", 600)})
	require.Equal(t, codes.OK, put("first", "a/1", "first"))
	require.Equal(t, codes.FailedPrecondition, put("second", "a/1", "second"))
	for _, key := range []string{"a/1", "a/2", "a0"} {
		require.Equal(t, codes.OK, put("", key, "anyone"))
	}
	require.Equal(t, []string{"a/1=first", "a/2=anyone"}, list("a/", ""))
	require.Equal(t, []string{"a/2=anyone"}, list("a/", "a/1"))

	hold("first", 0)
	require.Equal(t, "true second", hold("second", 600))
	require.Equal(t, codes.FailedPrecondition, put("first", "a/1", "late"))
	require.Equal(t, codes.OK, put("second", "a/1", "second"))
	require.Equal(t, []string{"a/1=second"}, list("a/1", ""))
}
