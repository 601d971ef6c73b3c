package registry

import (
	"cmp"
	"encoding/base64"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/tools/packages/manifest"
)

// The registries that tools use unless they are told otherwise.
const (
	publicNPM    = "https://registry.npmjs.org/"
	publicYarn   = "https://registry.yarnpkg.com/"
	publicPyPI   = "https://pypi.org/simple/"
	pypiFiles    = "https://files.pythonhosted.org/"
	publicGo     = "https://proxy.golang.org/"
	publicSumDB  = "sum.golang.org"
	publicCrates = "https://index.crates.io/"
	cratesFiles  = "https://static.crates.io/crates/"
	publicMaven  = "https://repo.maven.apache.org/maven2/"
)

// variables are the environment variables that say where registries are, or where the files are that say so.
var variables = []string{
	"npm_config_registry", "NPM_CONFIG_REGISTRY", "npm_config_userconfig", "NPM_CONFIG_USERCONFIG", "YARN_REGISTRY", "YARN_NPM_REGISTRY_SERVER",
	"PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_CONFIG_FILE", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_INDEX", "UV_EXTRA_INDEX_URL", "UV_CONFIG_FILE",
	"GOPROXY", "GOPRIVATE", "GONOPROXY", "GONOSUMDB", "GOSUMDB", "GOENV", "COREPACK_INTEGRITY_KEYS", "XDG_CONFIG_HOME", "NETRC",
}

var userInfo = regexp.MustCompile(`(https?://)[^/\s"'<>]+@`)

// Variables returns the settings of registries in this process's environment, less any credentials in their addresses.
func Variables() map[string]string {
	env := map[string]string{}
	for _, name := range variables {
		if value := os.Getenv(name); value != "" {
			env[name] = userInfo.ReplaceAllString(value, "$1")
		}
	}
	return env
}

// Settings say where a user's own tools get packages. Every address ends in a slash and holds no credentials.
type Settings struct {
	npm       string
	npmScopes map[string]string
	// pip and uv each list the default index first. The list for uv is empty, or starts with "", if it has no default.
	pip, uv []string
	// npmOthers and pypiOthers are served too, to the projects that name them.
	npmOthers, pypiOthers []string
	goProxies             []string
	goEnv                 map[string]string
	// corepackKeys are the public keys of a mirror, or 0 for one that has no signatures.
	corepackKeys string
	crates       string
	maven        []mavenRepository
	credentials  []credential
}

// credential is the Authorization header for the addresses that start with prefix.
type credential struct{ prefix, header string }

// ReadSettings reads the variables in env, or else this process's, and the configuration files that they lead to.
func ReadSettings(env map[string]string, project Project) *Settings {
	s := &Settings{npmScopes: map[string]string{}, goEnv: map[string]string{}}
	getenv := func(name string) string { return cmp.Or(env[name], os.Getenv(name)) }
	r := reader{s, getenv, getenv("HOME")}
	r.readNPM(project.OwnNPMRC)
	r.readPip()
	r.readUV()
	r.readGo()
	r.readCargo()
	r.readMaven()
	r.readNetrc()
	// An address in env has been stripped of the credentials that this process's own variable may have.
	for _, name := range variables {
		for _, address := range strings.FieldsFunc(os.Getenv(name), func(r rune) bool { return strings.ContainsRune(" \n,|", r) }) {
			s.address(indexName.ReplaceAllString(address, ""))
		}
	}
	s.addDeclared(project)
	return s
}

// reader fills in Settings.
type reader struct {
	*Settings
	env  func(string) string
	home string
}

// file returns the text of a configuration file. One that is missing or unreadable is empty, as it is to the tools.
func file(elements ...string) string {
	name := filepath.Join(elements...)
	if !filepath.IsAbs(name) {
		return ""
	}
	text, _ := os.ReadFile(name)
	return string(manifest.PlainText(text))
}

// configFolders returns where tools look for a user's settings, on Linux and on macOS.
func (r reader) configFolders() []string {
	return []string{filepath.Join(r.home, "Library/Application Support"), cmp.Or(r.env("XDG_CONFIG_HOME"), filepath.Join(r.home, ".config"))}
}

// address returns a registry's address in the usual form, or "" if it is not one. It keeps any credentials in it.
func (s *Settings) address(text string) string {
	u, err := url.Parse(strings.Trim(text, " \t\"'"))
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return ""
	}
	origin := originOf(u)
	address := origin + strings.TrimSuffix(u.EscapedPath(), "/") + "/"
	if password, _ := u.User.Password(); u.User != nil {
		// An index's files are often beside its own path.
		header := basic(u.User.Username(), password)
		s.credentials = append(s.credentials, credential{address, header}, credential{origin + "/", header})
	}
	return address
}

func (s *Settings) addresses(text string) (list []string) {
	for _, field := range strings.Fields(text) {
		if address := s.address(indexName.ReplaceAllString(field, "")); address != "" {
			list = append(list, address)
		}
	}
	return list
}

var defaultPorts = map[string]string{"http": ":80", "https": ":443"}

// originOf returns a URL's scheme and host, without a default port.
func originOf(u *url.URL) string {
	return u.Scheme + "://" + strings.TrimSuffix(strings.ToLower(u.Host), defaultPorts[u.Scheme])
}

func origin(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return originOf(u)
}

func basic(username, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(username+":"+password))
}

// authorization returns the header of the credential that fits a URL most closely, or "".
func (s *Settings) authorization(u *url.URL) string {
	var best credential
	for _, c := range s.credentials {
		if len(c.prefix) > len(best.prefix) && strings.HasPrefix(originOf(u)+u.EscapedPath(), c.prefix) {
			best = c
		}
	}
	return best.header
}

func (s *Settings) npmRegistries() []string {
	list := append([]string{s.npm}, s.npmOthers...)
	return slices.AppendSeq(list, maps.Values(s.npmScopes))
}

// pypiIndexes lists the default index first.
func (s *Settings) pypiIndexes() (list []string) {
	for _, address := range slices.Concat(s.pip, s.uv, s.pypiOthers) {
		if address != "" && !slices.Contains(list, address) {
			list = append(list, address)
		}
	}
	return list
}

// configured reports whether the settings name a registry at this origin.
func (s *Settings) configured(wanted string) bool {
	list := slices.Concat(s.npmRegistries(), s.pypiIndexes(), s.goProxies, []string{s.crates})
	for _, repository := range s.maven {
		list = append(list, repository.url)
	}
	return wanted != "" && slices.ContainsFunc(list, func(address string) bool { return strings.HasPrefix(address, wanted+"/") })
}
