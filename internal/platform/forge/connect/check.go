package connect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/platform/forge"
)

// Check asks the forge whether the account can do its work in a repository, and returns the repository if so.
func Check(ctx context.Context, api forge.Forge, settings config.Forge, repo string) (forge.Repository, error) {
	found, err := api.Repository(ctx, repo)
	switch {
	case forge.Status(err) == http.StatusNotFound:
		return found, &forge.Error{Status: http.StatusNotFound,
			Message: fmt.Sprintf("%s has no repository %s that the account can see: check the name, and give the account write access", settings.URL, repo)}
	case err != nil:
		return found, err
	case !found.CanPush:
		return found, &forge.Error{Status: http.StatusForbidden, Message: fmt.Sprintf("the account cannot push to %s: give it write access", repo)}
	case len(settings.Allow) == 0:
		// The answer does not matter, only that the account may ask.
		_, err = api.CanWrite(ctx, repo, "pi-harness-check")
	}
	return found, err
}

// Examine is Check for `doctor`. It also covers the account and the webhook's secret, and explains what it finds.
func Examine(ctx context.Context, api forge.Forge, settings config.Forge, repo string) error {
	_, err := api.Login(ctx)
	if err == nil {
		_, err = Check(ctx, api, settings, repo)
	}
	if name := settings.WebhookSecretEnv; err == nil && name != "" && strings.TrimSpace(os.Getenv(name)) == "" {
		return fmt.Errorf("%s is not set, so every webhook is refused", name)
	}
	return Explain(settings, err)
}

// Explain words an error from a forge for its operator.
func Explain(settings config.Forge, err error) error {
	refusal, refused := errors.AsType[*forge.Error](err)
	_, fromRequest := errors.AsType[*url.Error](err)
	switch {
	case forge.Status(err) == http.StatusUnauthorized:
		return fmt.Errorf("%s refused the credential in %s: it is wrong, has expired or was revoked", settings.URL, cmp.Or(settings.TokenEnv, settings.AppKeyEnv))
	case refused && !fromRequest && refusal.Message != "":
		// It was worded here or by an adapter, and not by the forge.
		return errors.New(refusal.Message)
	case fromRequest && !refused:
		return fmt.Errorf("%s is not answering: %w", settings.URL, err)
	}
	return err
}
