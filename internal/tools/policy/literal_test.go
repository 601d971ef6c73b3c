package policy

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAPathWithBracketsCoversItself(t *testing.T) {
	for _, glob := range []string{"app/[id]/page.test.ts", "app/[id]", "./app/[id]/", "[id]"} {
		_, covered := MatchPath([]string{glob}, "app/[id]/page.test.ts")
		require.True(t, covered, glob)
		_, covered = MatchPath([]string{glob}, "app/[id]s/page.test.ts")
		require.False(t, covered, glob)
	}
}
