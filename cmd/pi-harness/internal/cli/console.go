package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/local"
)

func consoleCommand(a *app) *cobra.Command {
	return a.onServer(&cobra.Command{
		Use:   "console",
		Short: "Print a link that signs you in to the web console",
		Long:  "Print a link that signs you in to the web console. It works once, within 15 minutes, and holds no token.",
		Args:  cobra.NoArgs,
	}, func(ctx context.Context, _ *server, _ []string) error {
		address, token, err := serverInUse()
		if err != nil {
			return err
		}
		link, err := consoleLink(ctx, address, token)
		if err != nil {
			return err
		}
		return a.answer(map[string]string{"url": link}, func() { a.out.Printf("%s\n", link) })
	})
}

func serverInUse() (address, token string, err error) {
	if remoteAddress() != "" {
		return remoteAddress(), strings.TrimSpace(os.Getenv(local.TokenVariable)), nil
	}
	home, err := local.FindHome()
	if err != nil {
		return "", "", err
	}
	record, err := home.Running()
	if err != nil {
		return "", "", err
	}
	return "http://" + record.Address, record.Token, nil
}

func consoleLink(ctx context.Context, server, token string) (string, error) {
	base, err := piharness.BaseURL(server)
	if err != nil {
		return "", err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, base+"/console/api/links", nil)
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	// A bare transport follows no redirect, and shows the token to no proxy.
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return "", fmt.Errorf("ask %s for a sign-in link: %w", base, err)
	}
	defer func() { _ = response.Body.Close() }()
	var reply struct{ Path, Message string }
	if err := json.NewDecoder(response.Body).Decode(&reply); err != nil || reply.Path == "" {
		return "", fmt.Errorf("%s gave no sign-in link (%s): %s", base, response.Status, reply.Message)
	}
	return base + reply.Path, nil
}
