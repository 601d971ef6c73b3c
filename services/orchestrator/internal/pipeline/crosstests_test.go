package pipeline

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func TestOnlyASharedTestRulesACandidateOut(t *testing.T) {
	for name, c := range map[string]struct {
		// failures are "CODE AUTHOR TEST", where the test "?" did not load.
		failures []string
		want     []int32
	}{
		"all agree":                                                {nil, []int32{1, 2, 3}},
		"one fails what the others pass":                           {[]string{"1 2 edge"}, []int32{2, 3}},
		"only its author passes a test":                            {[]string{"1 2 odd", "3 2 odd"}, []int32{1, 2, 3}},
		"tests that need a helper":                                 {[]string{"1 2 ?", "3 2 ?"}, []int32{1, 2, 3}},
		"a wrong test hides no real fault":                         {[]string{"1 3 odd", "2 3 odd", "1 2 edge"}, []int32{2, 3}},
		"two share a mistake, and the third has a test against it": {[]string{"1 2 wrong", "1 3 wrong", "2 1 right", "3 1 right"}, []int32{1, 2, 3}},
		"each fails another's test":                                {[]string{"1 2 b", "2 3 c", "3 1 a"}, []int32{1, 2, 3}},
	} {
		comparison := &harnessv1.AttemptsCompare{}
		for author := int32(1); author <= 3; author++ {
			comparison.Candidates = append(comparison.Candidates, &harnessv1.Candidate{Number: author})
			for code := int32(1); code <= 3; code++ {
				cross := &harnessv1.CrossTest{TestsOf: author, CodeOf: code}
				for _, failure := range c.failures {
					test, applies := strings.CutPrefix(failure, fmt.Sprintf("%d %d ", code, author))
					cross.NotLoaded = cross.NotLoaded || applies && test == "?"
					if applies && test != "?" {
						cross.Failed, cross.Failing = cross.Failed+1, append(cross.Failing, test)
					}
				}
				comparison.CrossTests = append(comparison.CrossTests, cross)
			}
		}
		ruleOut(comparison)
		var left []int32
		for _, candidate := range finalistsOf(comparison) {
			left = append(left, candidate.GetNumber())
		}
		require.Equal(t, c.want, left, name)
	}
}
