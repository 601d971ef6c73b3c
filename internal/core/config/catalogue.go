package config

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"charm.land/catwalk/pkg/catwalk"
	"charm.land/catwalk/pkg/embedded"
)

var catalogue = sync.OnceValue(embedded.GetAll)

var (
	dateSuffix = regexp.MustCompile(`-\d{4}-?\d{2}-?\d{2}$`)
	// Only their makers serve these models, so an unknown address that offers one is a proxy for the maker.
	makers = map[string]*regexp.Regexp{
		"anthropic": regexp.MustCompile(`^claude-`),
		"openai":    regexp.MustCompile(`^(gpt-|o)\d`),
		"gemini":    regexp.MustCompile(`^gemini-`),
		"xai":       regexp.MustCompile(`^grok-`),
	}
)

// offeredAt lists the catalogue's models of the provider at baseURL, and then those of the maker of the model id.
func offeredAt(providerID, baseURL, id string) []catwalk.Model {
	maker := ""
	for name, pattern := range makers {
		if pattern.MatchString(id) {
			maker = name
		}
	}
	// Reading the catalogue takes milliseconds, which a local model need not pay.
	if maker == "" && !strings.HasPrefix(baseURL, "https://") {
		return nil
	}
	var models, makersModels []catwalk.Model
	for _, p := range catalogue() {
		switch {
		case string(p.ID) == providerID, providerID == "" && strings.TrimRight(p.APIEndpoint, "/") == baseURL:
			models = append(models, p.Models...)
		case string(p.ID) == maker:
			makersModels = p.Models
		}
	}
	return append(models, makersModels...)
}

func lookUp(models []catwalk.Model, id string) (catwalk.Model, bool) {
	i := slices.IndexFunc(models, func(m catwalk.Model) bool { return m.ID == id })
	if i < 0 {
		undated := dateSuffix.ReplaceAllString(id, "")
		i = slices.IndexFunc(models, func(m catwalk.Model) bool { return dateSuffix.ReplaceAllString(m.ID, "") == undated })
	}
	if i < 0 {
		return catwalk.Model{}, false
	}
	return models[i], true
}
