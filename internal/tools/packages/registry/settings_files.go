package registry

import (
	"cmp"
	"encoding/base64"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v3"

	"github.com/piharness/pi-harness/internal/tools/packages/manifest"
)

var (
	variableReference = regexp.MustCompile(`\$\{(?:env\.)?(\w+)[^}]*\}`)
	// indexName is what uv allows in front of an address.
	indexName = regexp.MustCompile(`^[\w-]+=`)
	yarnrcKey = regexp.MustCompile(`(?m)^"?((?:@[^:\s]+:)?registry)"?\s+`)
)

func (r reader) expand(text string) string {
	return variableReference.ReplaceAllStringFunc(text, func(reference string) string {
		return r.env(variableReference.FindStringSubmatch(reference)[1])
	})
}

// keyValues reads KEY=VALUE lines. A later line wins.
func keyValues(text string) map[string]string {
	values := map[string]string{}
	for line := range strings.Lines(text) {
		key, value, found := strings.Cut(strings.TrimSpace(line), "=")
		if found && !strings.HasPrefix(key, "#") && !strings.HasPrefix(key, ";") {
			values[strings.TrimSpace(key)] = strings.Trim(value, " \t\"'")
		}
	}
	return values
}

func (r reader) readNPM(projectFile string) {
	userFile := cmp.Or(r.env("npm_config_userconfig"), r.env("NPM_CONFIG_USERCONFIG"), filepath.Join(r.home, ".npmrc"))
	values := keyValues(r.expand(strings.Join([]string{
		yarnrcKey.ReplaceAllString(file(r.home, ".yarnrc"), "$1="), file("/etc/npmrc"), file("/usr/etc/npmrc"), file("/usr/local/etc/npmrc"),
		file(userFile), file(projectFile),
	}, "\n")))
	yarn := r.readYarn()
	r.corepackKeys = r.env("COREPACK_INTEGRITY_KEYS")
	r.npm = cmp.Or(r.address(cmp.Or(
		r.env("npm_config_registry"), r.env("NPM_CONFIG_REGISTRY"), r.env("YARN_NPM_REGISTRY_SERVER"), r.env("YARN_REGISTRY"), values["registry"],
	)), yarn, publicNPM)
	for _, key := range slices.Sorted(maps.Keys(values)) {
		at := strings.LastIndex(key, ":")
		if at < 0 {
			continue
		}
		subject, setting, value, header := key[:at], key[at+1:], values[key], ""
		switch {
		case value == "":
		case setting == "registry" && r.address(value) != "":
			r.npmScopes[subject] = r.address(value)
		case setting == "_authToken":
			header = "Bearer " + value
		case setting == "_auth":
			header = "Basic " + value
		case setting == "_password":
			password, _ := base64.StdEncoding.DecodeString(value)
			header = basic(values[subject+":username"], string(password))
		}
		if header != "" {
			r.addCredential(subject, header)
		}
	}
}

// addCredential takes a place with no scheme, as npm writes it.
func (r reader) addCredential(place, header string) {
	for _, scheme := range []string{"https:", "http:"} {
		if address := r.address(scheme + place); address != "" {
			r.credentials = append(r.credentials, credential{address, header})
		}
	}
}

// readYarn reads the settings of Yarn 2 and later, and returns its default registry if it has one.
func (r reader) readYarn() string {
	type server struct {
		Address string `yaml:"npmRegistryServer"`
		Token   string `yaml:"npmAuthToken"`
	}
	var settings struct {
		Default server            `yaml:",inline"`
		Scopes  map[string]server `yaml:"npmScopes"`
	}
	_ = yaml.Unmarshal([]byte(r.expand(file(r.home, ".yarnrc.yml"))), &settings)
	use := func(s server) string {
		address := r.address(s.Address)
		if address != "" && s.Token != "" {
			r.credentials = append(r.credentials, credential{address, "Bearer " + s.Token})
		}
		return address
	}
	for scope, s := range settings.Scopes {
		if address := use(s); address != "" {
			r.npmScopes["@"+scope] = address
		}
	}
	return use(settings.Default)
}

var (
	continuedLine = regexp.MustCompile(`\n[ \t]+(https?://)`)
	pipIndex      = regexp.MustCompile(`(?m)^\s*(extra[-_])?index[-_]url\s*[=:](.*)`)
)

func (r reader) readPip() {
	texts := []string{file("/etc/xdg/pip/pip.conf"), file("/etc/pip.conf"), file(r.home, ".pip/pip.conf")}
	for _, folder := range r.configFolders() {
		texts = append(texts, file(folder, "pip/pip.conf"))
	}
	texts = append(texts, file(r.env("PIP_CONFIG_FILE")))
	var index, extras string
	for _, match := range pipIndex.FindAllStringSubmatch(continuedLine.ReplaceAllString(strings.Join(texts, "\n"), " $1"), -1) {
		if match[1] == "" {
			index = match[2]
		} else {
			extras = match[2]
		}
	}
	r.pip = append([]string{r.address(cmp.Or(r.env("PIP_INDEX_URL"), index))}, r.addresses(cmp.Or(r.env("PIP_EXTRA_INDEX_URL"), extras))...)
}

func (r reader) readUV() {
	var settings struct {
		IndexURL string   `toml:"index-url"`
		Extras   []string `toml:"extra-index-url"`
		Index    []struct {
			URL               string
			Default, Explicit bool
		}
	}
	text := cmp.Or(file(r.env("UV_CONFIG_FILE")), file(r.configFolders()[1], "uv/uv.toml"), file("/etc/uv/uv.toml"))
	_ = toml.Unmarshal([]byte(text), &settings)
	for _, index := range settings.Index {
		switch {
		case index.Default:
			settings.IndexURL = index.URL
		case index.Explicit:
			r.pypiOthers = append(r.pypiOthers, r.addresses(index.URL)...)
		default:
			settings.Extras = append(settings.Extras, index.URL)
		}
	}
	index := r.address(indexName.ReplaceAllString(cmp.Or(r.env("UV_DEFAULT_INDEX"), r.env("UV_INDEX_URL"), settings.IndexURL), ""))
	r.uv = append([]string{index}, r.addresses(r.env("UV_INDEX")+" "+r.env("UV_EXTRA_INDEX_URL")+" "+strings.Join(settings.Extras, " "))...)
	r.pip[0] = cmp.Or(r.pip[0], index, publicPyPI)
}

func (r reader) readGo() {
	folders := r.configFolders()
	saved := keyValues(cmp.Or(file(r.env("GOENV")), file(folders[0], "go/env"), file(folders[1], "go/env")))
	get := func(name string) string { return cmp.Or(r.env(name), saved[name]) }
	for _, entry := range strings.FieldsFunc(cmp.Or(get("GOPROXY"), publicGo), func(r rune) bool { return r == ',' || r == '|' }) {
		if entry == "off" || entry == "direct" {
			break
		}
		if !strings.Contains(entry, "://") {
			entry = "https://" + entry
		}
		r.goProxies = append(r.goProxies, r.addresses(entry)...)
	}
	r.goEnv["GONOPROXY"], r.goEnv["GONOSUMDB"] = cmp.Or(get("GONOPROXY"), get("GOPRIVATE")), cmp.Or(get("GONOSUMDB"), get("GOPRIVATE"))
	r.goEnv["GOSUMDB"] = userInfo.ReplaceAllString(get("GOSUMDB"), "$1")
}

// readCargo follows the replacement of crates.io. It leaves no registry if that is not a sparse index.
func (r reader) readCargo() {
	var settings struct {
		Source map[string]struct {
			ReplaceWith string `toml:"replace-with"`
			Registry    string
		}
		Registries map[string]struct{ Index, Token string }
	}
	var secrets struct {
		Registries map[string]struct{ Token string }
	}
	folder := cmp.Or(r.env("CARGO_HOME"), filepath.Join(r.home, ".cargo"))
	_ = toml.Unmarshal([]byte(cmp.Or(file(folder, "config"), file(folder, "config.toml"))), &settings)
	name := "crates-io"
	for range len(settings.Source) {
		name = cmp.Or(settings.Source[name].ReplaceWith, name)
	}
	if name == "crates-io" {
		r.crates = publicCrates
		return
	}
	variable := "CARGO_REGISTRIES_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
	index, sparse := strings.CutPrefix(cmp.Or(settings.Source[name].Registry, r.env(variable+"_INDEX"), settings.Registries[name].Index), "sparse+")
	if !sparse {
		return
	}
	r.crates = r.address(index)
	_ = toml.Unmarshal([]byte(cmp.Or(file(folder, "credentials"), file(folder, "credentials.toml"))), &secrets)
	if token := cmp.Or(r.env(variable+"_TOKEN"), secrets.Registries[name].Token, settings.Registries[name].Token); token != "" && r.crates != "" {
		r.credentials = append(r.credentials, credential{r.crates, token}, credential{origin(r.crates) + "/", token})
	}
}

// mavenRepository keeps the user's id, since Maven uses a downloaded file only for the repository that it came from.
type mavenRepository struct{ id, url, mirrorOf string }

func (r reader) readMaven() {
	settings := manifest.ParseXML([]byte(file(r.home, ".m2/settings.xml")))
	add := func(e manifest.Element) {
		repository := mavenRepository{e.Value("id"), r.address(r.expand(e.Value("url"))), e.Value("mirrorOf")}
		if repository.url == "" || e.Value("blocked") == "true" || slices.ContainsFunc(r.maven, func(m mavenRepository) bool { return m.id == repository.id }) {
			return
		}
		r.maven = append(r.maven, repository)
		for _, server := range settings.Child("servers").Children {
			if server.Value("id") == repository.id && server.Value("password") != "" {
				header := basic(r.expand(server.Value("username")), r.expand(server.Value("password")))
				r.credentials = append(r.credentials, credential{repository.url, header})
			}
		}
	}
	for _, mirror := range settings.Child("mirrors").Children {
		add(mirror)
	}
	for _, profile := range settings.Child("profiles").Children {
		listed := slices.ContainsFunc(settings.Child("activeProfiles").Children, func(e manifest.Element) bool { return e.Value() == profile.Value("id") })
		if listed || profile.Value("activation", "activeByDefault") == "true" {
			for _, repository := range slices.Concat(profile.Child("repositories").Children, profile.Child("pluginRepositories").Children) {
				add(repository)
			}
		}
	}
	if !slices.ContainsFunc(r.maven, mavenRepository.replacesCentral) {
		r.maven = append(r.maven, mavenRepository{"central", publicMaven, "central"})
	}
}

func (m mavenRepository) replacesCentral() bool {
	of := strings.Split(strings.ReplaceAll(m.mirrorOf, " ", ""), ",")
	return m.id == "central" || !slices.Contains(of, "!central") &&
		(slices.Contains(of, "*") || slices.Contains(of, "external:*") || slices.Contains(of, "central"))
}

// readNetrc takes the logins for the registries' hosts, and no others.
func (r reader) readNetrc() {
	words := strings.Fields(file(cmp.Or(r.env("NETRC"), filepath.Join(r.home, ".netrc"))))
	var machine, login string
	for i := 0; i+1 < len(words); i++ {
		switch words[i] {
		case "default":
			machine = ""
		case "machine":
			i++
			machine, login = strings.ToLower(words[i]), ""
		case "login":
			i++
			login = words[i]
		case "password":
			i++
			for _, address := range slices.Concat(r.pypiIndexes(), r.goProxies) {
				if machine != "" && hostOf(address) == machine {
					r.credentials = append(r.credentials, credential{origin(address) + "/", basic(login, words[i])})
				}
			}
		}
	}
}
