package source

import (
	"context"
	"net/http"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/core/failure"
	"github.com/piharness/pi-harness/internal/files/checkout"
	"github.com/piharness/pi-harness/internal/platform/forge"
	"github.com/piharness/pi-harness/internal/platform/forge/connect"
)

// forgeRemote asks a repository's forge for credentials each time, since those of a GitHub App expire.
func (s *Service) forgeRemote(ctx context.Context, allowed config.GitRemote) (checkout.Remote, error) {
	api, err := connect.To(*allowed.Forge)
	if err != nil {
		return checkout.Remote{}, s.replica.Fatal("on the executor, %v", err)
	}
	// The address is the operator's, so the credentials go to this repository and no other.
	remote := checkout.Remote{URL: allowed.URL}
	remote.Username, remote.Password, err = api.GitCredentials(ctx, allowed.Repository)
	switch status := forge.Status(err); {
	case err == nil:
		return remote, nil
	case status >= http.StatusBadRequest && status < http.StatusInternalServerError:
		return checkout.Remote{}, s.replica.Fatal("%v", connect.Explain(*allowed.Forge, err))
	}
	return checkout.Remote{}, failure.New(failure.Transient, failure.GitUnavailable, "%v", connect.Explain(*allowed.Forge, err)).Status()
}
