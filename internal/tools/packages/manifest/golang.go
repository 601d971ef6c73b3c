package manifest

import (
	"strings"

	"golang.org/x/mod/modfile"
)

// ParseGoMod returns the modules that a go.mod requires, and those that it replaces them with.
func ParseGoMod(text []byte) (needs []Need) {
	// Only the strict parser keeps replacements, and only the lax one takes directives from a newer Go.
	file, err := modfile.Parse("go.mod", text, nil)
	if err != nil {
		file, err = modfile.ParseLax("go.mod", text, nil)
	}
	if err != nil {
		return nil
	}
	for _, r := range file.Require {
		needs = append(needs, Need{Package: Package{Go, r.Mod.Path}, Version: r.Mod.Version})
	}
	for _, r := range file.Replace {
		if r.New.Version != "" {
			needs = append(needs, Need{Package: Package{Go, r.New.Path}, Version: r.New.Version})
		}
	}
	return needs
}

func parseGoSum(text []byte) (needs []Need) {
	for line := range strings.Lines(string(text)) {
		if fields := strings.Fields(line); len(fields) == 3 {
			needs = append(needs, Need{Package: Package{Go, fields[0]}, Version: strings.TrimSuffix(fields[1], "/go.mod"), Locked: true})
		}
	}
	return needs
}
