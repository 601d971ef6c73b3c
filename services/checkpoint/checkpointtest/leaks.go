package checkpointtest

import (
	"testing"

	"go.uber.org/goleak"
)

// Main runs a package's tests and exits. It fails if they leave a goroutine behind.
func Main(m *testing.M) {
	// The tests' shared Postgres outlives them.
	const server = "github.com/piharness/pi-harness/internal/platform/postgres.(*Server)."
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction(server+"supervise"), goleak.IgnoreAnyFunction(server+"spawn.func1"))
}
