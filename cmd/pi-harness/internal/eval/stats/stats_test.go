package stats

import (
	"encoding/json"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

// testdata/reference.py writes the reference values, and the file names the versions that it used.
func TestTheStatisticsAgreeWithSciPyAndStatsmodels(t *testing.T) {
	var reference struct {
		Paired []struct {
			Repeats          int
			A, B             []int
			P                float64
			Rate, Difference []float64
		}
		Means []struct{ Values, Interval []float64 }
		Holm  []struct{ P, Adjusted []float64 }
	}
	text, err := os.ReadFile("testdata/reference.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &reference))
	require.Equal(t, []int{60, 8, 4}, []int{len(reference.Paired), len(reference.Means), len(reference.Holm)})

	const tolerance = 1e-9
	agree := func(want []float64, got Interval) {
		t.Helper()
		require.InDeltaSlice(t, want, []float64{got.Low, got.High}, tolerance)
	}
	for _, c := range reference.Paired {
		var counts []int
		var rates, shares []float64
		for i := range c.A {
			counts = append(counts, c.B[i]-c.A[i])
			rates = append(rates, float64(c.A[i])/float64(c.Repeats))
			shares = append(shares, float64(counts[i])/float64(c.Repeats))
		}
		require.InEpsilon(t, c.P, SignFlip(counts), tolerance)
		agree(c.Rate, Rate(Average(rates), len(rates)))
		agree(c.Difference, RateDifference(shares))
	}
	for _, c := range reference.Means {
		agree(c.Interval, Mean(c.Values))
	}
	for _, c := range reference.Holm {
		require.InDeltaSlice(t, c.Adjusted, Holm(c.P), tolerance)
	}
}

// Tasks differ in difficulty, and the second variant solves a share `gain` of what the first would miss.
func TestIntervalsCoverTheTruthAndEqualVariantsAreSeldomToldApart(t *testing.T) {
	const trials = 2000
	random := rand.New(rand.NewPCG(1, 2))
	for _, tasks := range []int{5, 10, 50} {
		for _, repeats := range []int{1, 3} {
			for _, gain := range []float64{0, 0.2, 0.8} {
				covered, significant := 0, 0
				for range trials {
					counts, shares := make([]int, tasks), make([]float64, tasks)
					for i := range counts {
						ease := random.Float64()
						for range repeats {
							if random.Float64() < ease+gain*(1-ease) {
								counts[i]++
							}
							if random.Float64() < ease {
								counts[i]--
							}
						}
						shares[i] = float64(counts[i]) / float64(repeats)
					}
					if interval := RateDifference(shares); interval.Low <= gain/2 && gain/2 <= interval.High {
						covered++
					}
					if SignFlip(counts) < Alpha {
						significant++
					}
				}
				t.Logf("%d tasks, %d repeats, gain %v: covered %d, significant %d", tasks, repeats, gain, covered, significant)
				// Two standard errors of the simulation under 95%.
				require.GreaterOrEqual(t, covered, trials*94/100)
				if gain == 0 {
					require.LessOrEqual(t, float64(significant), trials*Alpha)
				} else if gain == 0.8 && tasks == 50 {
					require.Greater(t, significant, trials*9/10)
				}
			}
		}
	}
}
