package config

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"charm.land/catwalk/pkg/catwalk"
)

// Price is in US dollars for a million tokens.
type Price struct {
	Input       float64    `yaml:"input"`
	Output      float64    `yaml:"output"`
	CacheRead   float64    `yaml:"cache_read"`
	CacheWrite  float64    `yaml:"cache_write"`
	LongContext *Surcharge `yaml:"long_context"`

	// Assumed is set when the catalogue lacks the model, and this is its provider's highest price.
	Assumed bool `yaml:"-"`
}

// A Surcharge multiplies the price of a whole request whose prompt has more tokens than Above.
type Surcharge struct {
	Above        int64   `yaml:"above"`
	InputFactor  float64 `yaml:"input_factor"`
	OutputFactor float64 `yaml:"output_factor"`
}

// priceOf reads a catalogue entry. Providers' entries disagree on which cache column is which,
// but a read always costs less than fresh input, and a write never does.
func priceOf(m catwalk.Model) *Price {
	if m.CostPer1MIn == 0 && m.CostPer1MOut == 0 {
		return nil
	}
	price := &Price{Input: m.CostPer1MIn, Output: m.CostPer1MOut, CacheRead: m.CostPer1MIn, CacheWrite: m.CostPer1MIn}
	for _, cached := range []float64{m.CostPer1MInCached, m.CostPer1MOutCached} {
		if cached > 0 {
			price.CacheRead, price.CacheWrite = min(price.CacheRead, cached), max(price.CacheWrite, cached)
		}
	}
	return price
}

// highestPrices is the highest price of each kind of token among a provider's models, or nil if none has a price.
// It keeps a cost limit working for a model that is newer than the catalogue.
func highestPrices(models []catwalk.Model, id string) *Price {
	// At a reseller, an id such as anthropic/claude-next is compared with its own maker's models.
	maker, _, _ := strings.Cut(id, "/")
	siblings := slices.DeleteFunc(slices.Clone(models), func(m catwalk.Model) bool { return !strings.HasPrefix(m.ID, maker+"/") })
	if len(siblings) > 0 {
		models = siblings
	}
	top := &Price{Assumed: true}
	for _, m := range models {
		p := priceOf(m)
		if p == nil {
			continue
		}
		top.Input, top.Output, top.CacheWrite = max(top.Input, p.Input), max(top.Output, p.Output), max(top.CacheWrite, p.CacheWrite)
		// A model without a cache reports no cache reads.
		if p.CacheRead < p.Input {
			top.CacheRead = max(top.CacheRead, p.CacheRead)
		}
	}
	if top.Input+top.Output == 0 {
		return nil
	}
	top.CacheRead = cmp.Or(top.CacheRead, top.Input)
	return top
}

// surcharges holds what the makers charge for long prompts, which the catalogue does not list. The first match applies.
var surcharges = []struct {
	models    *regexp.Regexp
	surcharge *Surcharge
}{
	{regexp.MustCompile(`gpt-.*-(mini|nano)`), nil},
	{regexp.MustCompile(`gpt-(5\.[4-9]|[6-9])`), &Surcharge{Above: 272_000, InputFactor: 2, OutputFactor: 1.5}},
	{regexp.MustCompile(`gemini-.*pro`), &Surcharge{Above: 200_000, InputFactor: 2, OutputFactor: 1.5}},
	{regexp.MustCompile(`grok-`), &Surcharge{Above: 200_000, InputFactor: 2, OutputFactor: 2}},
	{regexp.MustCompile(`claude-sonnet-4($|[-.]5|[-@]20)`), &Surcharge{Above: 200_000, InputFactor: 2, OutputFactor: 1.5}},
	{regexp.MustCompile(`claude-haiku-5`), &Surcharge{Above: 100_000, InputFactor: 5, OutputFactor: 5}},
}

func withSurcharge(price *Price, id string) *Price {
	for _, s := range surcharges {
		if price != nil && s.models.MatchString(id) {
			price.LongContext = s.surcharge
			break
		}
	}
	return price
}
