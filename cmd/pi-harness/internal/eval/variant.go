package eval

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/piharness/pi-harness/internal/core/yamlfile"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// Variant is one way of doing the tasks.
type Variant struct {
	Name     string `yaml:"name"`
	Pipeline string `yaml:"pipeline"`
	Model    string `yaml:"model"`
	// Agents, Attempts and First are as in a request.
	Agents   []string `yaml:"agents"`
	Attempts int32    `yaml:"attempts"`
	First    bool     `yaml:"first"`
	// Config is a request's configuration: agents, pipelines and checks.
	Config map[string]any `yaml:"config"`
	// Files, such as a skill or instructions, are added to each starting tree. They are no part of a result.
	Files Files `yaml:"files"`

	configText string
}

// LoadVariants reads the files, and adds a variant for each agent. A name that is taken gets a number, so a variant can be compared with itself.
func LoadVariants(paths []string, agents ...string) ([]*Variant, error) {
	var variants []*Variant
	for _, path := range paths {
		variant, err := loadVariant(path)
		if err != nil {
			return nil, new(yamlfile.Decoder).Locate(path, err)
		}
		variants = append(variants, variant)
	}
	for _, agent := range agents {
		if err := checkName("--agent", agent); err != nil {
			return nil, err
		}
		variants = append(variants, &Variant{Name: agent, Agents: []string{agent}})
	}
	taken := map[string]bool{}
	for _, variant := range variants {
		// Names become file names, in which case may not count.
		for n, name := 2, variant.Name; taken[strings.ToLower(variant.Name)]; n++ {
			variant.Name = fmt.Sprintf("%s-%d", name, n)
		}
		taken[strings.ToLower(variant.Name)] = true
	}
	return variants, nil
}

func loadVariant(path string) (*Variant, error) {
	variant := &Variant{Name: baseName(path)}
	text, err := readText(path)
	if err == nil {
		err = decodeYAML(text, variant)
	}
	if err != nil {
		return nil, err
	}
	if _, limited := variant.Config["limits"]; limited {
		return nil, errors.New("every variant has the same budget: move `limits` to the suite")
	}
	if len(variant.Config) > 0 {
		text, err = yaml.Marshal(variant.Config)
		if err != nil {
			return nil, err
		}
		variant.configText = string(text)
	}
	resolve(filepath.Dir(path), &variant.Files.Dir)
	return variant, cmp.Or(checkName("name", variant.Name), variant.Files.check())
}

// Spec is the part of a task's spec that the variant and the suite decide.
func (v *Variant) Spec(suite *Suite) *harnessv1.TaskSpec {
	return &harnessv1.TaskSpec{
		Pipeline: v.Pipeline, Model: v.Model, Agents: v.Agents, Attempts: v.Attempts, First: v.First, Config: v.configText, Limits: suite.Limits.proto(),
	}
}
