package manifest

import (
	"encoding/json"
	"regexp"
	"strings"
)

// NPMDependencies is the part of a package.json that is installed with a published package.
type NPMDependencies struct {
	Dependencies         map[string]string
	OptionalDependencies map[string]string
	PeerDependencies     map[string]string
	PeerDependenciesMeta map[string]struct{ Optional bool }
}

// Needs lists the dependencies.
func (d NPMDependencies) Needs() []Need {
	needs := append(npmNeeds(d.Dependencies), npmNeeds(d.OptionalDependencies)...)
	for _, peer := range npmNeeds(d.PeerDependencies) {
		peer.Optional = d.PeerDependenciesMeta[peer.Name].Optional
		needs = append(needs, peer)
	}
	return needs
}

func npmNeeds(specs map[string]string) (needs []Need) {
	for name, spec := range specs {
		needs = append(needs, npmNeed(name, spec))
	}
	return needs
}

func npmNeed(name, spec string) Need {
	if target, isAlias := strings.CutPrefix(spec, "npm:"); isAlias {
		spec = target
		if !strings.ContainsAny(target[:min(1, len(target))], "0123456789^~<>=*") {
			name, spec = cutVersion(target)
		}
	}
	if strings.HasPrefix(spec, "catalog:") {
		spec = ""
	}
	return Need{Package: Package{NPM, name}, Range: spec, Elsewhere: strings.ContainsAny(spec, ":/")}
}

// cutVersion splits NAME@VERSION, where the name may start with @.
func cutVersion(text string) (name, version string) {
	scope := len(text) - len(strings.TrimPrefix(text, "@"))
	name, version, _ = strings.Cut(text[scope:], "@")
	return text[:scope] + name, version
}

func lockedNPM(name, version string) Need {
	need := npmNeed(name, version)
	need.Locked = true
	if !need.Elsewhere {
		need.Version, need.Range = need.Range, ""
	}
	return need
}

func parsePackageJSON(text []byte) []Need {
	var manifest struct {
		NPMDependencies
		DevDependencies map[string]string
		PackageManager  string
	}
	_ = json.Unmarshal(text, &manifest) // A field of the wrong type leaves the others filled.
	needs := append(manifest.Needs(), npmNeeds(manifest.DevDependencies)...)
	if name, version := cutVersion(manifest.PackageManager); name != "" {
		version, _, _ = strings.Cut(version, "+")
		needs = append(needs, Need{Package: Package{NPM, name}, Version: version, Optional: true})
	}
	return needs
}

type packageLockEntry struct {
	Name, Version string
	Link          bool
}

// packageLockTree is the layout of a version 1 lock file.
type packageLockTree map[string]struct {
	Version      string
	Dependencies packageLockTree
}

func (tree packageLockTree) needs() (needs []Need) {
	for name, entry := range tree {
		needs = append(append(needs, lockedNPM(name, entry.Version)), entry.Dependencies.needs()...)
	}
	return needs
}

func parsePackageLock(text []byte) []Need {
	var lock struct {
		Packages     map[string]packageLockEntry
		Dependencies packageLockTree
	}
	_ = json.Unmarshal(text, &lock)
	if lock.Packages == nil {
		return lock.Dependencies.needs()
	}
	var needs []Need
	for folder, entry := range lock.Packages {
		at := strings.LastIndex(folder, "node_modules/")
		if at < 0 || entry.Link {
			continue
		}
		if entry.Name == "" {
			entry.Name = folder[at+len("node_modules/"):]
		}
		needs = append(needs, lockedNPM(entry.Name, entry.Version))
	}
	return needs
}

var (
	yarnEntry = regexp.MustCompile(`(?m)^"?(@?[^@\s"]+)@([^",\n]*).*:\n(?:  .*\n)*?  version:? "?([^"\s]+)`)
	// pnpm has written /name/1.0.0, /name@1.0.0 and name@1.0.0, each with an optional suffix for peers.
	pnpmEntry = regexp.MustCompile(`(?m)^  ['"]?/?((?:@[^/\s]+/)?[^@/\s'"]+)[@/](\d[^\s(_:'"]*).*:( \{\})?$`)
	bunEntry  = regexp.MustCompile(`(?m)^\s+"[^"]+": \["(@?[^@"]+)@([^"]+)"`)
)

func parseYarnLock(text []byte) (needs []Need) {
	for _, match := range yarnEntry.FindAllStringSubmatch(string(text), -1) {
		need := lockedNPM(match[1], match[2])
		if !need.Elsewhere {
			need.Version = match[3]
		}
		needs = append(needs, need)
	}
	return needs
}

func parsePnpmLock(text []byte) []Need { return lockedMatches(pnpmEntry, text) }
func parseBunLock(text []byte) []Need  { return lockedMatches(bunEntry, text) }

func lockedMatches(entry *regexp.Regexp, text []byte) (needs []Need) {
	for _, match := range entry.FindAllStringSubmatch(string(text), -1) {
		needs = append(needs, lockedNPM(match[1], match[2]))
	}
	return needs
}
