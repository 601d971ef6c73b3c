package tools

import (
	"context"

	"github.com/piharness/pi-harness/internal/desktop/settings"
	"github.com/piharness/pi-harness/internal/tools/tool"
)

const tabProperty = `"tab": {"type": "string", "description": "A tab's id"}`

func browserTabs(*settings.Settings) Tool {
	return Tool{
		Method: "browser/tabs", Description: "List the web pages that are open in the browser on the user's computer.", Grant: settings.Browser,
		Run: func(ctx context.Context, env *Env, _ tool.Args) (any, error) {
			tabs, err := env.Browser.Tabs(ctx)
			return object{"tabs": tabs}, err
		},
	}
}

func browserNavigate(*settings.Settings) Tool {
	return Tool{
		Method: "browser/navigate", Description: "Load a web page on the user's computer, in the given tab or a new one.",
		Grant: settings.Browser, Acts: true, Properties: tabProperty + `, "url": {"type": "string", "maxLength": 8000}`, Required: []string{"url"},
		Run: func(ctx context.Context, env *Env, args tool.Args) (any, error) {
			tab, err := env.Browser.Navigate(ctx, args.String("tab"), args.String("url"))
			return object{"tab": tab.ID, "url": tab.URL, "title": tab.Title}, err
		},
	}
}

func browserText(*settings.Settings) Tool {
	return Tool{
		Method: "browser/text", Description: "Read the visible text of a tab.", Grant: settings.Browser,
		Properties: tabProperty, Required: []string{"tab"},
		Run: func(ctx context.Context, env *Env, args tool.Args) (any, error) {
			tab, text, err := env.Browser.Text(ctx, args.String("tab"))
			return object{"tab": tab.ID, "url": tab.URL, "title": tab.Title, "text": text}, err
		},
	}
}

func browserScreenshot(*settings.Settings) Tool {
	return Tool{
		Method: "browser/screenshot", Description: "Bring a tab to the front and take a picture of it.", Grant: settings.Browser,
		Properties: tabProperty, Required: []string{"tab"},
		Run: func(ctx context.Context, env *Env, args tool.Args) (any, error) {
			shot, err := env.Browser.Screenshot(ctx, args.String("tab"))
			return picture(shot), err
		},
	}
}
