package config

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"charm.land/catwalk/pkg/catwalk"
	"charm.land/catwalk/pkg/embedded"
)

// CatalogueFile, beside the configuration, holds entries that come before the built-in ones.
const CatalogueFile = "catalogue.json"

// A catalogue holds the operator's own entries.
type catalogue []catwalk.Provider

var builtInCatalogue = sync.OnceValue(func() []catwalk.Provider { return slices.Concat(recentModels(), embedded.GetAll()) })

func readCatalogue(dir string) (catalogue, error) {
	if dir == "" {
		return nil, nil
	}
	path := filepath.Join(dir, CatalogueFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var c catalogue
	if err == nil {
		err = json.Unmarshal([]byte(strings.TrimPrefix(string(text), "\uFEFF")), &c)
	}
	if err != nil {
		return nil, refusal("%s is not a list of providers in catwalk's format (%v); download it again, or delete it", path, err)
	}
	return c, nil
}

var (
	// Clouds write a maker's id as us.anthropic.claude-x-20250101-v1:0, claude-x@20250101 or google/gemini-x.
	cloudAffixes = regexp.MustCompile(`^([a-z-]+\.)?(anthropic|openai|xai)\.|^google/|-v\d(:\d)?$|@\w+$`)
	dateSuffix   = regexp.MustCompile(`-\d{4}-?\d{2}-?\d{2}$`)
	// Only their makers serve these models, so an unknown address that offers one is a proxy for the maker.
	makers = map[string]*regexp.Regexp{
		"anthropic": regexp.MustCompile(`^claude-`),
		"openai":    regexp.MustCompile(`^(gpt-|o)\d`),
		"gemini":    regexp.MustCompile(`^gemini-`),
		"xai":       regexp.MustCompile(`^grok-`),
	}
)

// family is a model's id without a date or what a cloud adds.
func family(id string) string {
	return dateSuffix.ReplaceAllString(cloudAffixes.ReplaceAllString(id, ""), "")
}

// offeredAt lists the models of the provider at baseURL, and then those of the maker of the model id.
func (c catalogue) offeredAt(providerID, baseURL, id string) []catwalk.Model {
	maker := ""
	for name, pattern := range makers {
		if pattern.MatchString(family(id)) {
			maker = name
		}
	}
	all := c
	// Reading the built-in catalogue takes milliseconds, which a local model need not pay.
	if maker != "" || providerID != "" || strings.HasPrefix(baseURL, "https://") {
		all = slices.Concat(c, builtInCatalogue())
	}
	var models, makersModels []catwalk.Model
	for _, p := range all {
		switch {
		case providerID != "" && string(p.ID) == providerID, providerID == "" && baseURL != "" && strings.TrimRight(p.APIEndpoint, "/") == baseURL:
			models = append(models, p.Models...)
		case maker != "" && string(p.ID) == maker:
			makersModels = append(makersModels, p.Models...)
		}
	}
	return append(models, makersModels...)
}

func lookUp(models []catwalk.Model, id string) (catwalk.Model, bool) {
	i := slices.IndexFunc(models, func(m catwalk.Model) bool { return m.ID == id })
	if i < 0 {
		wanted := family(id)
		i = slices.IndexFunc(models, func(m catwalk.Model) bool { return family(m.ID) == wanted })
	}
	if i < 0 {
		return catwalk.Model{}, false
	}
	return models[i], true
}
