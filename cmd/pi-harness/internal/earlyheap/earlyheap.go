// Package earlyheap spares a command the garbage collections that would run while its packages initialise. It imports
// little, so Go initialises it before most of them.
package earlyheap

import (
	"os"
	"runtime/debug"
)

// percent puts the first collection at 32 MB. Main then sets the pace.
const percent = 800

func init() {
	// The sandbox's helpers have no arguments. They never reach main, and should stay small.
	if len(os.Args) > 1 && os.Getenv("GOGC") == "" {
		debug.SetGCPercent(percent)
	}
}
