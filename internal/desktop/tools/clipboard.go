package tools

import (
	"context"
	"errors"

	"github.com/piharness/pi-harness/internal/desktop/settings"
	"github.com/piharness/pi-harness/internal/desktop/system"
	"github.com/piharness/pi-harness/internal/tools/tool"
)

func clipboardRead(*settings.Settings) Tool {
	return Tool{
		Method: "clipboard/read", Description: "Read the text on the user's clipboard.", Grant: settings.Clipboard,
		Run: func(ctx context.Context, _ *Env, _ tool.Args) (any, error) {
			text, err := system.ReadClipboard(ctx)
			if errors.Is(err, system.ErrTooLarge) {
				return nil, tooLarge("the clipboard's text is %v", err)
			}
			return object{"text": text}, err
		},
	}
}

func clipboardWrite(*settings.Settings) Tool {
	return Tool{
		Method: "clipboard/write", Description: "Put text on the user's clipboard.", Grant: settings.Clipboard, Acts: true,
		Properties: `"text": {"type": "string"}`, Required: []string{"text"},
		Run: func(ctx context.Context, _ *Env, args tool.Args) (any, error) {
			return object{"written": len(args.String("text"))}, system.WriteClipboard(ctx, args.String("text"))
		},
	}
}
