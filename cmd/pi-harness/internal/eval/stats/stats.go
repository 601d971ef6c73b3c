// Package stats has the intervals and tests of a paired evaluation. Every interval is two-sided, at 95%.
//
// The unit of sampling is the task. Repeats of one task are not independent, so callers sum them up first.
package stats

import (
	"cmp"
	"math"
	"slices"
)

const (
	// Alpha is the accepted chance of reporting a difference that is not there.
	Alpha = 0.05
	// z is the normal quantile at 1 - Alpha/2.
	z = 1.959963984540054
)

// Interval is an estimate and the range that the sample leaves open.
type Interval struct {
	Estimate float64 `json:"estimate"`
	Low      float64 `json:"low"`
	High     float64 `json:"high"`
}

// Rate is the Wilson interval of a share that was seen over n tasks.
func Rate(share float64, n int) Interval {
	weight := z * z / float64(n)
	centre := (share + weight/2) / (1 + weight)
	half := z * math.Sqrt((share*(1-share)+weight/4)/float64(n)) / (1 + weight)
	return Interval{share, max(0, centre-half), min(1, centre+half)}
}

// Mean is Student's interval for the mean of at least two values.
func Mean(values []float64) Interval {
	n, centre := float64(len(values)), Average(values)
	var squares float64
	for _, value := range values {
		squares += (value - centre) * (value - centre)
	}
	half := tQuantile(len(values)-1) * math.Sqrt(squares/(n-1)/n)
	return Interval{centre, centre - half, centre + half}
}

// RateDifference is the interval for the mean of the tasks' differences in success rate, each from -1 to 1.
// It is Student's, after adding one task that each side wins outright. Without those two, a small sample in
// which the sides always agree would claim to know the difference exactly.
func RateDifference(differences []float64) Interval {
	padded := Mean(append(slices.Clone(differences), -1, 1))
	return Interval{Average(differences), max(-1, padded.Low), min(1, padded.High)}
}

// SignFlip is the exact two-sided p-value of the paired permutation test: the chance of a total this far from
// zero if each task's difference were as likely to have the other sign. With one repeat it is McNemar's exact test.
func SignFlip(differences []int) float64 {
	// chances[s] is that of the positive differences adding up to s.
	chances := []float64{1}
	var observed, total int
	for _, difference := range differences {
		size := max(difference, -difference)
		if size == 0 {
			continue
		}
		observed, total = observed+max(difference, 0), total+size
		chances = append(chances, make([]float64, size)...)
		for s := total; s >= 0; s-- {
			chances[s] /= 2
			if s >= size {
				chances[s] += chances[s-size] / 2
			}
		}
	}
	var tail float64
	for _, chance := range chances[:min(observed, total-observed)+1] {
		tail += chance
	}
	return min(1, 2*tail)
}

// Holm adjusts the p-values of several comparisons, so that Alpha bounds the chance of any false finding among them.
func Holm(pValues []float64) []float64 {
	order := make([]int, len(pValues))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(pValues[a], pValues[b]) })
	adjusted, floor := make([]float64, len(pValues)), 0.0
	for rank, i := range order {
		floor = max(floor, min(1, pValues[i]*float64(len(pValues)-rank)))
		adjusted[i] = floor
	}
	return adjusted
}

// Average is the mean of at least one value.
func Average(values []float64) float64 {
	var sum float64
	for _, value := range values {
		sum += value
	}
	return sum / float64(len(values))
}

// tQuantile is Student's quantile at 1 - Alpha/2, found by bisecting the angle atan(t/√df).
func tQuantile(df int) float64 {
	low, high := 0.0, math.Pi/2
	for range 60 {
		if middle := (low + high) / 2; tWithin(middle, df) < 1-Alpha {
			low = middle
		} else {
			high = middle
		}
	}
	return math.Sqrt(float64(df)) * math.Tan(low)
}

// tWithin is the chance that |T| is under √df·tan(angle). For a whole df it is a finite series in the angle's cosine.
func tWithin(angle float64, df int) float64 {
	sin, cos := math.Sincos(angle)
	odd := df % 2
	sum, term := 0.0, math.Pow(cos, float64(odd))
	for power := odd; power <= df-2; power += 2 {
		sum += term
		term *= cos * cos * float64(power+1) / float64(power+2)
	}
	if odd == 1 {
		return (angle + sin*sum) * 2 / math.Pi
	}
	return sin * sum
}
