package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/model"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// modelProbeLimit lets a local model load before it answers twice.
const modelProbeLimit = 2 * time.Minute

func (e *examination) models(ctx context.Context, harness *config.Config, offline bool) {
	if _, _, err := harness.ModelNamed(""); len(harness.Models) == 0 {
		e.note("model", "", err)
	}
	registry := model.NewRegistry(harness)
	defer registry.Close()
	type answer struct {
		words string
		err   error
	}
	// A provider's key gives the same model two names, and one answer does for both.
	answers := map[string]answer{}
	for _, name := range slices.Sorted(maps.Keys(harness.Models)) {
		m := harness.Models[name]
		detail := m.Model + " over " + m.API
		settings, err := registry.Settings(name)
		switch {
		case m.Script != "":
			detail = "scripted replies from " + m.Script
		case err == nil && !offline:
			same := fmt.Sprint(detail, m.BaseURL, m.APIKeyEnv, m.APIKeyCommand, m.Headers, m.Reasoning)
			if _, asked := answers[same]; !asked {
				words, err := probeModel(ctx, registry, settings)
				answers[same] = answer{words, err}
			}
			detail, err = detail+" "+answers[same].words, answers[same].err
		}
		switch {
		case m.Price == nil:
			detail += "; its price is not known"
		case m.Price.Assumed:
			detail += "; it is not in the catalogue, so its provider's highest price is assumed until you set its `price`"
		}
		e.note("model "+name, detail, err)
	}
}

func probeModel(ctx context.Context, registry *model.Registry, settings *harnessv1.ModelSettings) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, modelProbeLimit)
	defer cancel()
	called, err := registry.Probe(ctx, settings)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return "", fmt.Errorf("no answer in %s: check its base_url", modelProbeLimit)
	case called:
		return "answers and calls tools", err
	}
	return "answers, but made no tool call when asked to: check that its server has tool calls switched on", err
}
