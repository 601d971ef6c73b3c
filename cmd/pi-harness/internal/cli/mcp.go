package cli

import (
	"context"
	"io"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/cobra"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/mcpserver"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func mcpCommand(a *app) *cobra.Command {
	var config string
	command := &cobra.Command{
		Use:   "mcp",
		Short: "Let an editor's agent submit, follow, steer, continue and fetch tasks",
		Long:  "Serve the Model Context Protocol on standard input and output. An editor starts this command.",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			a.out = a.notes
			server, err := a.dial(true)
			if err != nil {
				return err
			}
			// The local server's locks belong to a process, so they cannot keep two submissions of this one apart.
			var oneAtATime sync.Mutex
			submit := func(ctx context.Context, dir string, spec *harnessv1.TaskSpec) (*harnessv1.Task, error) {
				oneAtATime.Lock()
				defer oneAtATime.Unlock()
				repo, err := repositoryRoot(ctx, dir)
				if err != nil {
					return nil, err
				}
				_, task, err := a.submit(ctx, repo, &runOptions{spec: spec, config: config})
				return task, err
			}
			followUp := func(ctx context.Context, id, dir string, ask mcpserver.Ask) (*harnessv1.Task, error) {
				oneAtATime.Lock()
				defer oneAtATime.Unlock()
				_, task, err := a.askFollowUp(ctx, id, &followUpOptions{repo: dir, config: config}, ask)
				return task, err
			}
			transport := &mcp.IOTransport{Reader: io.NopCloser(a.stdin), Writer: unclosed{a.stdout}}
			return mcpserver.New(mcpserver.Harness{Client: server.Client, Submit: submit, FollowUp: followUp, CacheDir: importCache()}).Run(command.Context(), transport)
		},
	}
	addConfigFlag(command.Flags(), &config)
	return command
}

type unclosed struct{ io.Writer }

func (unclosed) Close() error { return nil }
