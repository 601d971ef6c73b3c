package tool

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyRedrawsAndColoursAreFolded(t *testing.T) {
	for printed, want := range map[string]string{
		"start\n\r1/3 [#  ] 2it/s\r2/3 [## ] 3it/s\r3/3 [###] 3it/s\ndone": "start\n3/3 [###] 3it/s\ndone",
		"get 1%\r      \rget 2%\r\x1b[Kget 3%":                             "get 3%",
		"warning: old\rget 1%\rget 2%\n":                                   "warning: old\rget 2%\n",
		"\x1b[1;31merror\x1b(B\x1b[m \x1b]8;;file:///a\x1b\\a\x1b]8;;\a\n": "error a\n",
		"a\r\na\r\n\n  \n\xff\x00":                                         "a\r\na\r\n\n  \n\xff\x00",
		"old\rmac\rfile":                                                   "old\rmac\rfile",
	} {
		for _, size := range []int{1, len(printed)} {
			var got strings.Builder
			folder := NewFolder(&got)
			for i := 0; i < len(printed); i += size {
				_, _ = folder.Write([]byte(printed[i : i+size]))
			}
			folder.Flush()
			require.Equal(t, want, got.String())
		}
	}
}
