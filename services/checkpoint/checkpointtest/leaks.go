package checkpointtest

import (
	"testing"

	"go.uber.org/goleak"
)

// Main runs a package's tests and exits. It fails if they leave a goroutine behind.
func Main(m *testing.M) {
	// The tests' shared Postgres outlives them.
	const platform = "github.com/piharness/pi-harness/internal/platform/"
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction(platform+"postgres.(*Server).supervise"), goleak.IgnoreAnyFunction(platform+"tied.Start.func1"))
}
