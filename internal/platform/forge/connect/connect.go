// Package connect makes the adapter for a configured forge.
package connect

import (
	"fmt"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/platform/forge"
	"github.com/piharness/pi-harness/internal/platform/forge/gitea"
	"github.com/piharness/pi-harness/internal/platform/forge/github"
	"github.com/piharness/pi-harness/internal/platform/forge/gitlab"
)

// To returns the adapter, with its credentials from the environment. It sends no request.
func To(settings config.Forge) (forge.Forge, error) {
	secret, err := settings.Secret()
	if err != nil {
		return nil, err
	}
	switch settings.Kind {
	case "gitea":
		return gitea.New(settings.URL, secret), nil
	case "github":
		if settings.AppID != 0 {
			return github.NewApp(settings.URL, settings.AppID, secret)
		}
		return github.New(settings.URL, secret)
	case "gitlab":
		return gitlab.New(settings.URL, secret)
	default:
		return nil, fmt.Errorf("there is no adapter for %s", settings.Kind)
	}
}
