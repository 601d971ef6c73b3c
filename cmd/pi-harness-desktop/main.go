// Command pi-harness-desktop is `pi-harness desktop` on its own, for computers that need no more, and for Windows.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/piharness/pi-harness/internal/desktop/command"
	"github.com/piharness/pi-harness/internal/platform/version"
)

func main() {
	root := command.New()
	root.Use, root.Version, root.SilenceUsage, root.SilenceErrors = "pi-harness-desktop", version.String(), true, true
	root.PersistentFlags().Bool("json", false, "print JSON on standard output")
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := root.ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "pi-harness-desktop:", err)
		os.Exit(1)
	}
}
