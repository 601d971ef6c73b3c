package tools

import (
	"context"

	"github.com/piharness/pi-harness/internal/desktop/settings"
)

// Sandbox says why commands are refused.
func Sandbox() (string, error) {
	return "", notAllowed("commands are refused, because Pi-Harness has no sandbox for Windows")
}

func (*job) run(context.Context, *settings.Settings) error {
	_, err := Sandbox()
	return err
}
