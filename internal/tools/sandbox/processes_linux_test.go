package sandbox

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func FuzzAProgramsNameCannotForgeItsParent(f *testing.F) {
	f.Add("sleep")
	f.Add(") S 1 1\n(")
	f.Fuzz(func(t *testing.T, name string) {
		p, ok := parseStat(9, []byte("9 ("+name+") S 7 8 8 0 -1 0 0 0 0 0 1 2 3 4 20 0 1 0 5 6 0 0"))
		require.True(t, ok)
		require.Equal(t, process{pid: 9, parent: 7, group: 8, cpu: 100 * time.Millisecond}, p)
		parseStat(9, []byte(name))
	})
}
