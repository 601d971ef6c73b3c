package tools

import (
	"regexp"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/tools/sandbox"
	"github.com/piharness/pi-harness/services/executor/internal/workspace"
)

var (
	// These are curl's codes for a timeout, an empty reply and a broken connection, and the code of timeout(1).
	gaveUpCodes = []int{28, 52, 55, 56, 124}
	// curlGaveUp shows even when the script goes on after curl.
	curlGaveUp   = regexp.MustCompile(`(?m)^curl: \((28|52|55|56)\)`)
	clientGaveUp = regexp.MustCompile(`(?i)timed out|(read|socket)timeout|timeout ?error|deadline exceeded|connection reset|econnreset|socket hang up|remote ?disconnected`)
)

// gaveUpOnReply reports whether a command stopped waiting for a server that may have acted on its request. The proxy
// cannot read an encrypted request, so the way that the command ended counts too.
func gaveUpOnReply(command workspace.Command, ended sandbox.Result, output string) bool {
	// A command with no sandbox names no host and passes no proxy.
	reached := ended.Reached || len(command.Network) == 0 && strings.Contains(command.Script, "curl ")
	return ended.Unanswered || reached &&
		(slices.Contains(gaveUpCodes, ended.ExitCode) || curlGaveUp.MatchString(output) || !ended.OK() && clientGaveUp.MatchString(output))
}
