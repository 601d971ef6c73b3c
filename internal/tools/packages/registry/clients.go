package registry

import (
	"cmp"
	"fmt"
	"html"
	"maps"
	"slices"
	"strconv"
	"strings"

	"al.essio.dev/pkg/shellescape"
)

// Endpoint is how commands reach a Server.
type Endpoint struct {
	// Proxy is its URL as an HTTP proxy, and Direct the URL that its paths are under.
	Proxy, Direct string
	// CAFile holds the authority that signs for the registries' hosts.
	CAFile string
	// ScriptShell is where ScriptShell is saved.
	ScriptShell string
}

// ScriptShell runs a package's scripts. npm, pnpm and Yarn would pass their proxy on to them, and HTTP clients such as
// axios would then send a test's requests to it.
const ScriptShell = `#!/bin/sh
unset npm_config_proxy npm_config_https_proxy npm_config_noproxy npm_config_cafile
exec /bin/sh "$@"
`

// patience is in seconds.
const patience = "300"

// Wrapped lists the programs that settings alone do not make work. Each is started through Wrapper.
var Wrapped = []string{"uv", "uvx", "poetry", "pdm", "pipenv", "hatch", "bun", "bunx", "yarn", "pnpm"}

// Env returns the variables that send package managers to the Server. Each is read by one tool only: a general one such
// as HTTPS_PROXY would change what a repository's tests do.
func (s *Settings) Env(e Endpoint) map[string]string {
	env := map[string]string{
		"PIP_INDEX_URL": s.pip[0], "PIP_EXTRA_INDEX_URL": strings.Join(s.pip[1:], " "), "PIP_PROXY": e.Proxy, "PIP_CERT": e.CAFile,
		"PIP_TRUSTED_HOST": strings.Join(plainHosts(s.pypiIndexes()), " "),
		// The first request for a package can wait for a search of the dependency graph.
		"PIP_TIMEOUT": patience, "UV_HTTP_TIMEOUT": patience, "CARGO_HTTP_TIMEOUT": patience,
		// A uv.lock is out of date if it spells the index differently.
		"UV_DEFAULT_INDEX": strings.TrimSuffix(s.uv[0], "/"), "UV_INDEX": strings.TrimSuffix(strings.ReplaceAll(strings.Join(s.uv[1:], " "), "/ ", " "), "/"),
	}
	if s.crates != "" {
		env["CARGO_HTTP_PROXY"], env["CARGO_HTTP_CAINFO"] = e.Proxy, e.CAFile
	}
	if len(s.goProxies) > 0 {
		env["GOPROXY"] = e.Direct + "/go"
		maps.Copy(env, s.goEnv)
	}
	// Corepack runs inside pnpm and yarn, and fetches nothing that a lock file records.
	env["COREPACK_NPM_REGISTRY"], env["COREPACK_INTEGRITY_KEYS"] = e.Direct+"/corepack", s.corepackKeys
	env["COREPACK_ENABLE_DOWNLOAD_PROMPT"] = "0"
	maps.DeleteFunc(env, func(_, value string) bool { return value == "" })
	return env
}

// NetworkEnv replaces the settings of Env and HomeFiles for one command that has its own proxy, which also reaches the
// hosts granted to it.
func (s *Settings) NetworkEnv(e Endpoint) map[string]string {
	env := s.Env(e)
	env["npm_config_proxy"], env["npm_config_https_proxy"], env["npm_config_cafile"] = e.Proxy, e.Proxy, e.CAFile
	if len(s.goProxies) > 0 {
		env["GOPROXY"] += "|" + strings.Join(s.goProxies, ",") + ",direct"
	}
	if s.noProxy() == "" {
		env["NO_PROXY"], env["no_proxy"] = "", ""
	}
	return env
}

// plainHosts returns the hosts of the registries that use HTTP without TLS, which some clients have to be told about.
func plainHosts(registries []string) (hosts []string) {
	for _, address := range registries {
		if strings.HasPrefix(address, "http:") {
			hosts = append(hosts, hostOf(address))
		}
	}
	return hosts
}

// noProxy leaves a command its own loopback, unless a registry is on the executor's.
func (s *Settings) noProxy() string {
	registries := slices.Concat(s.npmRegistries(), s.pypiIndexes())
	if slices.ContainsFunc(registries, func(address string) bool { return slices.Contains(loopback, hostOf(address)) }) {
		return ""
	}
	return strings.Join(loopback, ",")
}

var loopback = []string{"localhost", "127.0.0.1", "::1"}

// HomeFiles returns the configuration files for a command's home folder, by path.
func (s *Settings) HomeFiles(e Endpoint) map[string]string {
	npmrc := fmt.Sprintf("registry=%s\nproxy=%s\nhttps-proxy=%[2]s\nnoproxy=%s\ncafile=%s\naudit=false\nfund=false\nfetch-timeout=%s000\nscript-shell=%s\n",
		s.npm, e.Proxy, s.noProxy(), e.CAFile, patience, e.ScriptShell)
	yarnrc := fmt.Sprintf("httpProxy: %q\nhttpsProxy: %[1]q\nenableTelemetry: false\n", e.Proxy)
	files := map[string]string{".m2/settings.xml": s.mavenSettings(e)}
	if s.npm != publicNPM {
		yarnrc += fmt.Sprintf("npmRegistryServer: %q\n", s.npm)
		files[".yarnrc"] = fmt.Sprintf("registry %q\n", s.npm)
	}
	for i, host := range plainHosts(s.npmRegistries()) {
		yarnrc += map[bool]string{true: "unsafeHttpWhitelist:\n"}[i == 0] + fmt.Sprintf("  - %q\n", host)
	}
	for i, scope := range slices.Sorted(maps.Keys(s.npmScopes)) {
		npmrc += scope + ":registry=" + s.npmScopes[scope] + "\n"
		yarnrc += map[bool]string{true: "npmScopes:\n"}[i == 0] + fmt.Sprintf("  %q: {npmRegistryServer: %q}\n", strings.TrimPrefix(scope, "@"), s.npmScopes[scope])
	}
	files[".npmrc"], files[".yarnrc.yml"] = npmrc, yarnrc
	return files
}

func (s *Settings) mavenSettings(e Endpoint) string {
	var mirrors, repositories string
	for i, r := range s.maven {
		// A repository from the user's profile is declared at its real address, and mirrored under its own id.
		id := "<id>" + html.EscapeString(r.id) + "</id>"
		mirrors += "<mirror>" + id + "<url>" + e.Direct + "/maven/" + strconv.Itoa(i) + "</url><mirrorOf>" + html.EscapeString(cmp.Or(r.mirrorOf, r.id)) + "</mirrorOf></mirror>\n"
		if r.mirrorOf == "" {
			repositories += "<repository>" + id + "<url>" + html.EscapeString(r.url) + "</url></repository>\n"
		}
	}
	plugins := strings.ReplaceAll(repositories, "repository>", "pluginRepository>")
	return "<settings>\n<mirrors>\n" + mirrors + "</mirrors>\n<profiles><profile><id>pi-harness</id><activation><activeByDefault>true</activeByDefault></activation>\n" +
		"<repositories>" + repositories + "</repositories>\n<pluginRepositories>" + plugins + "</pluginRepositories>\n</profile></profiles>\n</settings>\n"
}

// pnpmStore gives pnpm a store that it can write: the lent one, or else a private one. Left alone it would make one inside
// the workspace, and refuse to change a node_modules that was filled from another.
const pnpmStore = `case " $* " in *" add "* | *" install "* | *" i "* | *" remove "* | *" rm "* | *" update "* | *" up "* | *" dedupe "* | *" dlx "*)
	store=$XDG_CACHE_HOME/pnpm-store folder=$PWD
	[ ! -w "${PNPM_HOME:-/nowhere}/store" ] || store=$PNPM_HOME/store
	export npm_config_store_dir="$store" pnpm_config_store_dir="$store"
	while [ -n "$folder" ]; do
		file=$folder/node_modules/.modules.yaml folder=${folder%/*}
		[ ! -w "$file" ] || { sed -E "s|(storeDir\"?: \"?).*(/v[0-9]+)|\\1$store\\2|" "$file" >"$file.new" && mv "$file.new" "$file"; }
	done
esac`

// Wrapper returns a script that prepares for a program, and then starts the next one of that name on PATH. It has to be
// saved in folder.
func (s *Settings) Wrapper(program, folder string, e Endpoint) string {
	// A command with hosts of its own has the general variables already.
	prepare := `[ -n "$HTTPS_PROXY" ] || export NODE_EXTRA_CA_CERTS=` + shellescape.Quote(e.CAFile)
	switch program {
	case "pnpm":
		prepare = pnpmStore
	case "yarn": // It lacks only a setting for the authority that all its versions accept.
	default:
		prepare += fmt.Sprintf(" HTTPS_PROXY=%s NO_PROXY=%s SSL_CERT_FILE=%s REQUESTS_CA_BUNDLE=%[3]s", shellescape.Quote(e.Proxy), shellescape.Quote(s.noProxy()), shellescape.Quote(e.CAFile))
		if len(plainHosts(slices.Concat(s.npmRegistries(), s.pypiIndexes()))) > 0 {
			prepare += " HTTP_PROXY=" + shellescape.Quote(e.Proxy)
		}
		// uv and Hatch install before they run a command. The others do not, and so need not pass these on to tests.
		if program != "uv" && program != "uvx" && program != "hatch" {
			prepare = `[ "$1" = run ] || [ "$1" = test ] || ` + prepare
		}
	}
	return fmt.Sprintf(`#!/bin/sh
%s
IFS=:
for folder in $PATH; do
	[ "$folder" = %s ] || [ ! -x "$folder/%s" ] || exec "$folder/%[3]s" "$@"
done
echo "%[3]s: command not found" >&2
exit 127
`, prepare, shellescape.Quote(folder), program)
}
