package eval

import (
	"cmp"
	"fmt"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/eval/stats"
	"slices"
)

// Report is the outcome of an evaluation.
type Report struct {
	ID          string       `json:"id"`
	Suite       string       `json:"suite"`
	Tasks       []string     `json:"tasks"`
	Repeats     int          `json:"repeats"`
	Variants    []Summary    `json:"variants"`
	Comparisons []Comparison `json:"comparisons"`
	Runs        []*Run       `json:"runs"`
}

// Summary is one variant's figures. Cost, tokens and time are means over its runs, failed ones included.
type Summary struct {
	Name          string         `json:"name"`
	Models        []string       `json:"models"`
	Runs          int            `json:"runs"`
	Solved        int            `json:"solved"`
	SolvedByTask  []int          `json:"solved_by_task"`
	SuccessRate   stats.Interval `json:"success_rate"`
	CostUSD       *float64       `json:"cost_usd"`
	Tokens        float64        `json:"tokens"`
	Estimated     bool           `json:"estimated,omitempty"`
	Seconds       float64        `json:"seconds"`
	Interventions int            `json:"interventions"`
	Failures      map[string]int `json:"failures"`

	// These hold each task's mean.
	costs, tokens, seconds []float64
}

// Comparison is a variant less the baseline, task by task.
type Comparison struct {
	Baseline string `json:"baseline"`
	Variant  string `json:"variant"`
	// Better and Worse count the tasks that the variant solved more and less often.
	Better      int            `json:"better"`
	Worse       int            `json:"worse"`
	SuccessRate stats.Interval `json:"success_rate"`
	// PValue is adjusted for the number of comparisons.
	PValue     float64 `json:"p_value"`
	Conclusive bool    `json:"conclusive"`
	Conclusion string  `json:"conclusion"`
	// These are nil with a single task, and the first also without prices.
	CostUSD *stats.Interval `json:"cost_usd"`
	Tokens  *stats.Interval `json:"tokens"`
	Seconds *stats.Interval `json:"seconds"`
}

func newReport(id string, suite *Suite, variants []*Variant, runs []*Run) *Report {
	r := &Report{ID: id, Suite: suite.Name, Repeats: suite.Repeats, Runs: runs, Comparisons: []Comparison{}}
	position := map[string]int{}
	for i, task := range suite.Tasks {
		r.Tasks, position[task.ID] = append(r.Tasks, task.ID), i
	}
	slices.SortFunc(runs, func(a, b *Run) int {
		return cmp.Or(position[a.Task]-position[b.Task], cmp.Compare(a.Variant, b.Variant), a.Repeat-b.Repeat)
	})
	for _, variant := range variants {
		r.Variants = append(r.Variants, r.summarise(variant.Name, position))
	}
	var pValues []float64
	for _, variant := range r.Variants[1:] {
		comparison := r.compare(r.Variants[0], variant)
		r.Comparisons, pValues = append(r.Comparisons, comparison), append(pValues, comparison.PValue)
	}
	for i, adjusted := range stats.Holm(pValues) {
		r.Comparisons[i].conclude(adjusted, len(r.Tasks))
	}
	return r
}

func (r *Report) summarise(name string, position map[string]int) Summary {
	tasks, repeats := len(r.Tasks), float64(r.Repeats)
	s := Summary{
		Name: name, Runs: tasks * r.Repeats, SolvedByTask: make([]int, tasks), Failures: map[string]int{},
		costs: make([]float64, tasks), tokens: make([]float64, tasks), seconds: make([]float64, tasks),
	}
	priced := true
	for _, run := range r.Runs {
		if run.Variant != name {
			continue
		}
		i := position[run.Task]
		if run.Solved {
			s.Solved++
			s.SolvedByTask[i]++
		} else {
			s.Failures[run.Failure]++
		}
		priced = priced && run.CostUSD != nil
		if priced {
			s.costs[i] += *run.CostUSD / repeats
		}
		s.tokens[i] += float64(run.Tokens) / repeats
		s.seconds[i] += run.Seconds / repeats
		s.Interventions += run.Interventions
		s.Estimated = s.Estimated || run.Estimated
		s.Models = append(s.Models, run.Models...)
	}
	slices.Sort(s.Models)
	s.Models = slices.Compact(s.Models)
	s.SuccessRate = stats.Rate(float64(s.Solved)/float64(s.Runs), tasks)
	s.Tokens, s.Seconds = stats.Average(s.tokens), stats.Average(s.seconds)
	if priced {
		s.CostUSD = new(stats.Average(s.costs))
	}
	return s
}

func (r *Report) compare(baseline, variant Summary) Comparison {
	c := Comparison{Baseline: baseline.Name, Variant: variant.Name}
	counts, shares := make([]int, len(r.Tasks)), make([]float64, len(r.Tasks))
	for i := range r.Tasks {
		counts[i] = variant.SolvedByTask[i] - baseline.SolvedByTask[i]
		shares[i] = float64(counts[i]) / float64(r.Repeats)
		if counts[i] > 0 {
			c.Better++
		} else if counts[i] < 0 {
			c.Worse++
		}
	}
	c.SuccessRate, c.PValue = stats.RateDifference(shares), stats.SignFlip(counts)
	c.Tokens, c.Seconds = meanDifference(baseline.tokens, variant.tokens), meanDifference(baseline.seconds, variant.seconds)
	if baseline.CostUSD != nil && variant.CostUSD != nil {
		c.CostUSD = meanDifference(baseline.costs, variant.costs)
	}
	return c
}

func meanDifference(baseline, variant []float64) *stats.Interval {
	if len(baseline) < 2 {
		return nil
	}
	differences := make([]float64, len(baseline))
	for i := range baseline {
		differences[i] = variant[i] - baseline[i]
	}
	return new(stats.Mean(differences))
}

// fewestDiffering is how many tasks have to differ before the exact test can give a p-value under stats.Alpha.
const fewestDiffering = 6

func (c *Comparison) conclude(pValue float64, tasks int) {
	c.PValue = pValue
	c.Conclusive = pValue < stats.Alpha && (c.SuccessRate.Low > 0 || c.SuccessRate.High < 0)
	const undecided = "The sample cannot support a conclusion: "
	switch differing := c.Better + c.Worse; {
	case c.Conclusive && c.SuccessRate.Low > 0:
		c.Conclusion = fmt.Sprintf("%s solves more of such tasks than %s.", c.Variant, c.Baseline)
	case c.Conclusive:
		c.Conclusion = fmt.Sprintf("%s solves fewer of such tasks than %s.", c.Variant, c.Baseline)
	case differing == 0:
		c.Conclusion = undecided + "it shows no difference in success, and one within the interval could have been missed."
	case differing < fewestDiffering:
		c.Conclusion = undecided + fmt.Sprintf("the variants differ on %d of %d tasks, and it takes at least %d to rule out chance.", differing, tasks, fewestDiffering)
	default:
		c.Conclusion = undecided + "a difference of this size could be chance. More tasks would narrow the interval."
	}
}
