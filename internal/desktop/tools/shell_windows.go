package tools

import (
	"context"

	"github.com/piharness/pi-harness/internal/desktop/settings"
)

// Init must be the first call of a program that runs these tools.
func Init() {}

// Sandbox says why commands are refused.
func Sandbox() (string, error) {
	return "", notAllowed("commands are refused, because Pi-Harness has no sandbox for Windows")
}

func (*job) run(context.Context, *settings.Settings) error {
	_, err := Sandbox()
	return err
}
