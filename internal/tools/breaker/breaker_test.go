package breaker

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestFiveFailuresInARowOpenACircuitForFiveMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var set Set[string]
		for _, failed := range []bool{true, true, true, true, false, true, true, true, true} {
			set.Record("a", failed)
			require.Zero(t, set.OpenFor("a"))
		}
		set.Record("a", true)
		require.Equal(t, 5*time.Minute, set.OpenFor("a"))
		require.Zero(t, set.OpenFor("b"))

		time.Sleep(5 * time.Minute)
		require.Zero(t, set.OpenFor("a"))
		set.Record("a", true)
		require.Equal(t, 5*time.Minute, set.OpenFor("a"), "a failed trial opens it again")
	})
}
