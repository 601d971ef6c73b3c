package registry

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/tools/packages/registrytest"
)

var everyManifest = files{
	"package.json": `{"dependencies": {"oldroot": "^1.0.0"}}`, "requirements.txt": "oldroot", "Cargo.toml": "[dependencies]\noldroot = '1'",
	"go.mod":  "module app\nrequire example.com/oldroot v1.0.0",
	"pom.xml": "<project><dependencies><dependency><groupId>com.example</groupId><artifactId>oldroot</artifactId><version>1.0.0</version></dependency></dependencies></project>",
}

// downloads returns the address of a release in each kind of registry, as lock files and clients name it.
func downloads(name string) []string {
	return []string{
		"https://registry.yarnpkg.com/" + name + "/-/" + name + "-1.0.0.tgz",
		"https://files.pythonhosted.org/packages/ab/cd/" + name + "-1.0.0-py3-none-any.whl",
		"https://static.crates.io/crates/" + name + "/1.0.0/download",
		"/go/example.com/" + name + "/@v/v1.0.0.zip",
		"/maven/0/com/example/" + name + "/1.0.0/" + name + "-1.0.0.jar",
	}
}

func TestADependencyIsServedEvenIfWhatNeedsItWasNeverFetched(t *testing.T) {
	r := newRig(t, everyManifest)
	for _, address := range downloads("oldleaf") {
		assert.Equal(t, http.StatusOK, r.status(address), address)
	}
	for _, address := range downloads("other") {
		assert.Equal(t, http.StatusForbidden, r.status(address), address)
	}
	assert.Equal(t, []string{"crates:other", "go:example.com/other", "maven:com.example:other", "npm:other", "pypi:other"}, r.server.TakeReport(t.Context()).New)
	assert.NotContains(t, r.registry.Heard(), "other")
}

func TestEditingManifestsAndLockFilesAllowsNothing(t *testing.T) {
	r := newRig(t, everyManifest)
	writeFiles(t, r.dir, files{
		"package.json":      `{"dependencies": {"oldroot": "^1.0.0", "other": "1", "alias": "npm:newroot@1"}}`,
		"package-lock.json": `{"packages": {"node_modules/oldroot": {"version": "1.0.0", "dependencies": {"other": "1"}}, "node_modules/other": {"version": "1.0.0"}}}`,
	})
	assert.Equal(t, http.StatusForbidden, r.status(downloads("other")[0]))
	assert.Equal(t, []string{"npm:newroot", "npm:other"}, r.server.TakeReport(t.Context()).New, "the manifest's new packages are asked about together")
}

func TestOnlyTheVersionsInRangeBringTheirDependencies(t *testing.T) {
	r := newRig(t, everyManifest)
	r.registry.Publish("oldroot", "0.9.0", "other")
	r.registry.Publish("oldroot", "1.1.0", "newleaf")
	require.Equal(t, http.StatusOK, r.status(publicNPM+"oldroot"))
	for name, want := range map[string]int{"newleaf": http.StatusOK, "oldmid": http.StatusOK, "other": http.StatusForbidden} {
		assert.Equal(t, want, r.status(publicNPM+name), name)
	}
}

func TestNothingButANameAndAVersionLeaves(t *testing.T) {
	r := newRig(t, everyManifest)
	listings := []string{publicNPM + "oldroot", r.registry.URL + "/simple/oldroot/", publicCrates + "ol/dr/oldroot", "/go/example.com/oldroot/@v/list"}
	for _, address := range append(downloads("oldroot"), listings...) {
		status, _ := r.get(http.MethodGet, address+"?LEAK", "Accept", "LEAK", "User-Agent", "LEAK", "Authorization", "LEAK", "Range", "LEAK")
		assert.Equal(t, http.StatusOK, status, address)
		for _, method := range []string{http.MethodPut, http.MethodPost, http.MethodDelete} {
			status, _ = r.get(method, address)
			assert.Equal(t, http.StatusMethodNotAllowed, status)
		}
		for i := range len(address) {
			if address[i] == '/' && i > len("https://") {
				r.status(address[:i] + "/LEAK" + address[i:])
				r.status(address[:i] + "/../LEAK/.." + address[i:])
				r.status(address[:i] + "/%3FLEAK" + address[i:])
			}
		}
		r.status(address + "/LEAK")
	}
	assert.NotContains(t, strings.ToUpper(r.registry.Heard()), "LEAK")
	assert.NotRegexp(t, "PUT|POST|DELETE", r.registry.Heard())
}

func TestAMirrorWithOnlyTheSimpleAPIAnswersPoetry(t *testing.T) {
	r := newRig(t, everyManifest)
	_, wheel := r.get(http.MethodGet, downloads("oldroot")[1])
	status, body := r.get(http.MethodGet, pypiAPI+"oldroot/1.0.0/json")
	assert.Equal(t, http.StatusOK, status)
	assert.Contains(t, body, fmt.Sprintf(`{"sha256":"%x"}`, sha256.Sum256([]byte(wheel))))
	assert.Contains(t, body, r.registry.URL+"/wheels/oldroot-1.0.0-py3-none-any.whl")
	assert.Equal(t, http.StatusForbidden, r.status(pypiAPI+"other/1.0.0/json"))
}

func TestCredentialsStayOutside(t *testing.T) {
	r := newRig(t, everyManifest)
	r.registry.Put("/npm/oldroot", `{"versions": {"1.0.0": {"dist": {"tarball": "http://me:`+password+`@example.com/oldroot.tgz"}}}}`)
	status, body := r.get(http.MethodGet, publicNPM+"oldroot")
	assert.Equal(t, http.StatusOK, status)
	assert.NotContains(t, body, password)

	r.registry.Require("another")
	status, body = r.get(http.MethodGet, downloads("oldroot")[0])
	assert.Equal(t, http.StatusUnauthorized, status)
	assert.NotContains(t, body, "Basic", "the registry echoed the header")
	assert.Contains(t, r.server.TakeReport(t.Context()).Problems[0], "credentials for it are missing or wrong")
}

func TestAListingCannotLeadToThisMachine(t *testing.T) {
	r := newRig(t, everyManifest)
	neighbour := registrytest.New(t)
	neighbour.Put("/private", "private")
	r.registry.Put("/npm/oldroot", `{"versions": {"1.0.0": {"dist": {"tarball": "`+neighbour.URL+`/private"}}}}`)
	require.Equal(t, http.StatusOK, r.status(publicNPM+"oldroot"))
	assert.Equal(t, http.StatusBadGateway, r.status(neighbour.URL+"/private"))
	assert.Empty(t, neighbour.Heard())
}

func TestTheCacheOutlastsAnOutage(t *testing.T) {
	r := newRig(t, everyManifest)
	for _, address := range downloads("oldleaf") {
		require.Equal(t, http.StatusOK, r.status(address))
	}
	entries, err := os.ReadDir(string(r.cache))
	require.NoError(t, err)
	for _, entry := range entries {
		require.NoError(t, os.Chtimes(string(r.cache)+"/"+entry.Name(), time.Time{}, time.Now().Add(-time.Hour)))
	}
	r.registry.SetDown(true)
	r.restart()
	for _, address := range downloads("oldleaf") {
		assert.Equal(t, http.StatusOK, r.status(address), address)
	}

	r.cache.Prune(time.Hour, 0)
	r.restart()
	assert.Equal(t, http.StatusServiceUnavailable, r.status(downloads("oldleaf")[0]))
	assert.Empty(t, r.server.TakeReport(t.Context()).New, "an outage does not make a package new")
	r.registry.SetDown(false)
	assert.Equal(t, http.StatusOK, r.status(downloads("oldleaf")[0]))
}

func TestSettingsAreReadAsTheToolsReadThem(t *testing.T) {
	t.Setenv("NPM_TOKEN", "npm-token")
	t.Setenv("UV_DEFAULT_INDEX", "corp=https://uv:pass@uv.example.com/simple")
	assert.Equal(t, files{"UV_DEFAULT_INDEX": "corp=https://uv.example.com/simple"}, Variables())
	s := settingsOf(t, files{
		".npmrc":        "\ufeff; a comment\r\nregistry = \"https://NPM.example.com:443/all\"\r\n@corp:registry=https://corp.example.com\r\n//corp.example.com/:_authToken=${NPM_TOKEN}\r\n",
		".pip/pip.conf": "[global]\nindex-url = https://ignored.example.com\nextra-index-url =\n    https://one.example.com/simple\n    https://two.example.com/simple\n",
		".netrc":        "machine one.example.com login one password first\nmachine bank.example.com login me password unrelated\n",
	}, files{"PIP_INDEX_URL": "https://pip.example.com/simple", "UV_DEFAULT_INDEX": Variables()["UV_DEFAULT_INDEX"], "GOPROXY": "go.example.com|direct", "GOPRIVATE": "*.corp"})
	assert.Equal(t, "https://npm.example.com/all/", s.npm)
	assert.Equal(t, files{"@corp": "https://corp.example.com/"}, s.npmScopes)
	assert.Equal(t, []string{"https://pip.example.com/simple/", "https://one.example.com/simple/", "https://two.example.com/simple/", "https://uv.example.com/simple/"}, s.pypiIndexes())
	assert.Equal(t, []string{"https://go.example.com/"}, s.goProxies)
	assert.True(t, s.isPrivateModule("git.corp/team/lib"))
	for address, want := range (files{
		"https://corp.example.com/a": "Bearer npm-token", "https://one.example.com/files/a": basic("one", "first"), "https://uv.example.com/simple/a/": basic("uv", "pass"),
		"https://corp.example.com.evil.example/a": "", "https://bank.example.com/": "", "http://one.example.com/": "",
	}) {
		u, err := url.Parse(address)
		require.NoError(t, err)
		assert.Equal(t, want, s.authorization(u), address)
	}

	s.addDeclared(Project{Read: func(name string) string {
		return files{".npmrc": "@a:registry=https://corp.example.com/team\n@b:registry=https://stranger.example.com\n"}[name]
	}})
	assert.Equal(t, []string{"https://corp.example.com/team/"}, s.npmOthers, "a repository chooses among trusted hosts only")
}
