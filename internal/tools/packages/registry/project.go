package registry

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// Project is what a repository has to say about registries.
type Project struct {
	// OwnNPMRC is the path of a checkout's .npmrc, if git ignores it. It is then the user's, and not the repository's.
	OwnNPMRC string
	// Read returns the text of a file of the starting tree, or "".
	Read func(name string) string
	// Granted reports whether the operator lets setups reach a HOST:PORT.
	Granted func(host string) bool
}

var (
	declaredNPM  = regexp.MustCompile(`(?m)^\s*(?:"?(?:@[^:\s]+:)?registry"?\s*=?|npmRegistryServer:)\s*["']?(https?://[^\s"']+)`)
	declaredPyPI = regexp.MustCompile(`(?m)^\s*(?:-i|--(?:extra-)?index-url)[\s=]+(https?://\S+)`)
)

// addDeclared serves the registries that a repository names, but only on hosts that the user or the operator already
// trusts. A repository cannot lead the executor to a host of its own choosing.
func (s *Settings) addDeclared(project Project) {
	if project.Read == nil {
		return
	}
	keep := func(list *[]string, text string) {
		address := new(Settings).address(text)
		u, err := url.Parse(address)
		if address == "" || err != nil || slices.Contains([]string{publicNPM, publicYarn, publicPyPI}, address) {
			return
		}
		hasLogin := u.Scheme == "https" && slices.ContainsFunc(s.credentials, func(c credential) bool { return strings.HasPrefix(c.prefix, originOf(u)+"/") })
		if hasLogin || s.configured(originOf(u)) || project.Granted != nil && project.Granted(hostPort(u)) {
			*list = append(*list, address)
		}
	}
	for _, name := range []string{".npmrc", ".yarnrc", ".yarnrc.yml"} {
		for _, match := range declaredNPM.FindAllStringSubmatch(project.Read(name), -1) {
			keep(&s.npmOthers, match[1])
		}
	}
	for _, match := range declaredPyPI.FindAllStringSubmatch(project.Read("requirements.txt"), -1) {
		keep(&s.pypiOthers, match[1])
	}
	var pyproject struct {
		Tool struct {
			UV     struct{ Index []struct{ URL string } }
			Poetry struct{ Source []struct{ URL string } }
		}
	}
	_ = toml.Unmarshal([]byte(project.Read("pyproject.toml")), &pyproject)
	for _, index := range append(pyproject.Tool.UV.Index, pyproject.Tool.Poetry.Source...) {
		keep(&s.pypiOthers, index.URL)
	}
}

func hostOf(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return u.Hostname()
}

func hostPort(u *url.URL) string {
	if u.Port() != "" {
		return u.Host
	}
	return u.Host + defaultPorts[u.Scheme]
}
