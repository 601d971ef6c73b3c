package cli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func tokenCommand(a *app) *cobra.Command {
	return parent("token", "Create, list and revoke API tokens", tokenCreateCommand(a), tokenListCommand(a), tokenRevokeCommand(a))
}

func tokenCreateCommand(a *app) *cobra.Command {
	var (
		request harnessv1.CreateTokenRequest
		life    longDuration
	)
	command := a.onServer(&cobra.Command{
		Use:   "create NAME",
		Short: "Create a token and print its secret, once",
		Args:  cobra.ExactArgs(1),
	}, func(ctx context.Context, server *server, args []string) error {
		request.Name = args[0]
		if life > 0 {
			request.ExpireTime = timestamppb.New(time.Now().Add(time.Duration(life)))
		}
		created, err := server.Access.CreateToken(ctx, &request)
		if err != nil {
			return err
		}
		return a.answer(created, func() {
			token := created.GetToken()
			a.notes.Printf("Token %s has the role %s in the tenant %s. Its secret is shown only now:\n", token.GetId(), token.GetRole(), token.GetTenant())
			a.out.Printf("%s\n", created.GetSecret())
		})
	})
	command.Flags().StringVar(&request.Role, "role", "submitter", "the `ROLE`: viewer, submitter, approver, admin or worker")
	command.Flags().StringSliceVar(&request.Agents, "agent", nil, "an `AGENT` that a worker may serve, or * for all; repeatable")
	command.Flags().Var(&life, "expires-in", "stop working after this `DURATION`, such as 90d or 12h (default: never)")
	command.Flags().StringVar(&request.Tenant, "tenant", "", "the `TENANT` (default: your own)")
	return command
}

func tokenListCommand(a *app) *cobra.Command {
	return a.onServer(&cobra.Command{Use: "list", Short: "List tokens", Args: cobra.NoArgs}, func(ctx context.Context, server *server, _ []string) error {
		list, request := &harnessv1.ListTokensResponse{}, &harnessv1.ListTokensRequest{}
		for more := true; more; more = request.GetPageToken() != "" {
			page, err := server.Access.ListTokens(ctx, request)
			if err != nil {
				return err
			}
			list.Tokens, request.PageToken = append(list.Tokens, page.GetTokens()...), page.GetNextPageToken()
		}
		return a.answer(list, func() {
			rows := [][]terminal.Span{terminal.Row(terminal.Bold, "ID", "TENANT", "ROLE", "CREATED", "EXPIRES", "LAST USED", "NAME")}
			for _, token := range list.GetTokens() {
				role := token.GetRole()
				if len(token.GetAgents()) > 0 {
					role += " of " + strings.Join(token.GetAgents(), ",")
				}
				rows = append(rows, terminal.Row(terminal.Plain, token.GetId(), token.GetTenant(), role,
					token.GetCreateTime().AsTime().Local().Format(time.DateOnly), timeOrNever(token.GetExpireTime()), timeOrNever(token.GetLastUseTime()), token.GetName()))
			}
			a.out.Table("", rows)
		})
	})
}

func timeOrNever(at *timestamppb.Timestamp) string {
	if at == nil {
		return "never"
	}
	return at.AsTime().Local().Format("2006-01-02 15:04")
}

func tokenRevokeCommand(a *app) *cobra.Command {
	return a.onServer(&cobra.Command{Use: "revoke ID", Short: "Revoke a token", Args: cobra.ExactArgs(1)}, func(ctx context.Context, server *server, args []string) error {
		if _, err := server.Access.RevokeToken(ctx, &harnessv1.RevokeTokenRequest{Id: args[0]}); err != nil {
			return err
		}
		return a.answer(map[string]string{"revoked": args[0]}, func() { a.out.Printf("Revoked token %s.\n", args[0]) })
	})
}
