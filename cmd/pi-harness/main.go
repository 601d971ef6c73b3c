// Command pi-harness is the command line, and the server that runs all four services in one process.
package main

import (
	"os"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/cli"
	_ "github.com/piharness/pi-harness/cmd/pi-harness/internal/earlyheap"
	"github.com/piharness/pi-harness/internal/platform/service"
)

func main() {
	service.PaceCollector()
	os.Exit(cli.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
