// Package connect makes the adapter for a configured forge.
package connect

import (
	"fmt"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/platform/forge"
	"github.com/piharness/pi-harness/internal/platform/forge/gitea"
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
	default:
		return nil, fmt.Errorf("there is no adapter for %s", settings.Kind)
	}
}
