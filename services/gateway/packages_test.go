package gateway_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func TestOnlyAnApproverAllowsPackagesInAdvance(t *testing.T) {
	r := newRig(t)
	for role, want := range map[string]codes.Code{"submitter": codes.PermissionDenied, "approver": codes.OK} {
		_, err := r.dial(r.token("default", role).GetSecret()).Tasks.CreateTask(r.ctx, &harnessv1.TaskSpec{Goal: "x", AllowPackages: true})
		assert.Equal(t, want, status.Code(err), role)
	}
}
