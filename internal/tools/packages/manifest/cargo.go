package manifest

import (
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// Crate returns the package of a crate, whose name the registry takes in any case.
func Crate(name string) Package { return Package{Crates, strings.ToLower(name)} }

func parseCargoToml(text []byte) []Need {
	var document map[string]any
	_ = toml.Unmarshal(text, &document)
	return cargoNeeds(document)
}

// cargoNeeds finds the tables of dependencies at any depth, since targets and the workspace have their own.
func cargoNeeds(table map[string]any) (needs []Need) {
	for key, value := range table {
		inner, _ := value.(map[string]any)
		if !strings.HasSuffix(key, "dependencies") {
			needs = append(needs, cargoNeeds(inner)...)
			continue
		}
		for name, value := range inner {
			need := Need{Package: Crate(name)}
			need.Range, _ = value.(string)
			if details, ok := value.(map[string]any); ok {
				if renamed, ok := details["package"].(string); ok {
					need.Package = Crate(renamed)
				}
				need.Range, _ = details["version"].(string)
				need.Elsewhere = details["path"] != nil || details["git"] != nil || details["workspace"] != nil
			}
			needs = append(needs, need)
		}
	}
	return needs
}

func parseCargoLock(text []byte) (needs []Need) {
	var lock struct {
		Package []struct{ Name, Version, Source string }
	}
	_ = toml.Unmarshal(text, &lock)
	for _, entry := range lock.Package {
		if strings.HasPrefix(entry.Source, "registry+") || strings.HasPrefix(entry.Source, "sparse+") {
			needs = append(needs, Need{Package: Crate(entry.Name), Version: entry.Version, Locked: true})
		}
	}
	return needs
}
