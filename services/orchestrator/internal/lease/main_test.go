package lease_test

import (
	"testing"

	"github.com/piharness/pi-harness/services/checkpoint/checkpointtest"
)

func TestMain(m *testing.M) { checkpointtest.Main(m) }
