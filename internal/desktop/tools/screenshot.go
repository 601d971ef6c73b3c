package tools

import (
	"context"

	"github.com/piharness/pi-harness/internal/desktop/settings"
	"github.com/piharness/pi-harness/internal/desktop/system"
	"github.com/piharness/pi-harness/internal/tools/tool"
)

func screenshotCapture(*settings.Settings) Tool {
	return Tool{
		Method: "screenshot/capture", Description: "Take a picture of the user's screen.", Grant: settings.Screen,
		Run: func(ctx context.Context, _ *Env, _ tool.Args) (any, error) {
			shot, err := system.Screenshot(ctx)
			return picture(shot), err
		},
	}
}
