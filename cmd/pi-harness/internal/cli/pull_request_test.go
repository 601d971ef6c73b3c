package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func TestARemoteMatchesItsRepositoryOverAnyProtocol(t *testing.T) {
	listed := []*harnessv1.ForgeRepository{{Name: "team/service", Url: "https://example.com/git/team/service.git"}}
	for _, remote := range []string{
		"https://example.com/git/team/service", "https://me:secret@Example.com/git/Team/Service.git/", "git@example.com:team/service.git",
		"ssh://git@example.com:2222/team/service.git",
	} {
		assert.NotNil(t, matchRepository(listed, remote), remote)
	}
	for _, remote := range []string{"", "git@example.org:team/service.git", "https://example.com/git/fork/service", "/home/me/team/service"} {
		assert.Nil(t, matchRepository(listed, remote), remote)
	}
}
