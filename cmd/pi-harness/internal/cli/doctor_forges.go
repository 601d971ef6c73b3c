package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/platform/forge/connect"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// forges checks each repository with this shell's credentials, which a local server would start with.
func (e *examination) forges(ctx context.Context, forges []config.Forge) {
	for _, settings := range forges {
		api, err := connect.To(settings)
		if err != nil {
			e.note(settings.Kind, "", err)
			continue
		}
		for _, repo := range settings.Repositories {
			probe, cancel := context.WithTimeout(ctx, probeLimit)
			e.noteRepository(settings.Kind, repo, connect.Examine(probe, api, settings, repo))
			cancel()
		}
	}
}

// serversForges has the server check its own credentials, which only an admin may ask for.
func (e *examination) serversForges(ctx context.Context, server *server, about *harnessv1.GetServerResponse) {
	if about.GetToken().GetRole() != "admin" {
		return
	}
	list, err := server.Forges.ListRepositories(ctx, &harnessv1.ListRepositoriesRequest{Check: true})
	if err != nil {
		e.note("forges", "", err)
	}
	for _, listed := range list.GetRepositories() {
		var problem error
		if listed.GetProblem() != "" {
			problem = errors.New(listed.GetProblem())
		}
		e.noteRepository(listed.GetKind(), listed.GetName(), problem)
	}
}

func (e *examination) noteRepository(kind, repo string, problem error) {
	if problem != nil {
		problem = fmt.Errorf("%s: %w", repo, problem)
	}
	e.note(kind, repo+": the account can read and push", problem)
}
