package tools

import (
	"context"

	"github.com/piharness/pi-harness/internal/desktop/settings"
	"github.com/piharness/pi-harness/internal/desktop/system"
	"github.com/piharness/pi-harness/internal/tools/tool"
)

func notificationSend(*settings.Settings) Tool {
	return Tool{
		Method: "notification/send", Description: "Show the user a notification, in plain text.", Acts: true,
		Properties: `"title": {"type": "string", "minLength": 1, "maxLength": 200}, "body": {"type": "string", "maxLength": 2000}`,
		Required:   []string{"title"},
		Run: func(ctx context.Context, _ *Env, args tool.Args) (any, error) {
			return object{}, system.Notify(ctx, tool.Clean(args.String("title")), tool.Clean(args.String("body")))
		},
	}
}
