package cli

import (
	"github.com/spf13/cobra"

	"github.com/piharness/pi-harness/internal/desktop/command"
)

func desktopCommand(*app) *cobra.Command { return command.New() }
