package cli

import (
	"github.com/spf13/cobra"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/demo"
)

func demoCommand(a *app) *cobra.Command {
	var options demo.Options
	command := &cobra.Command{
		Use:   "demo",
		Short: "See a task survive kill -9, with a scripted model and no key",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if a.json {
				return usagef("the demo has no JSON form")
			}
			options.Out = a.stdout
			return demo.Run(command.Context(), options)
		},
	}
	command.Flags().BoolVar(&options.Keep, "keep", false, "leave the sample repository and the data folder behind")
	return command
}
