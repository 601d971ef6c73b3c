// Package registrytest is a mock of the five kinds of package registry, for real clients to install from in tests.
package registrytest

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
)

// Registry serves on loopback, under /npm/, /simple/, /go/, /crates/ and /maven/.
type Registry struct {
	URL string

	mu            sync.Mutex
	files         map[string][]byte
	npmVersions   map[string]map[string]any
	requests      []*http.Request
	authorization string
	down          bool
}

// New starts an empty registry that ends with the test.
func New(t *testing.T) *Registry {
	r := &Registry{files: map[string][]byte{}, npmVersions: map[string]map[string]any{}}
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	r.URL = server.URL
	r.files["/crates/config.json"] = []byte(`{"dl":"` + r.URL + `/crates/files"}`)
	return r
}

func (r *Registry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requests = append(r.requests, request)
	content, found := r.files[request.URL.Path]
	switch {
	case r.down:
		w.WriteHeader(http.StatusServiceUnavailable)
	case request.Header.Get("Authorization") != r.authorization:
		http.Error(w, "wrong: "+request.Header.Get("Authorization"), http.StatusUnauthorized)
	case !found:
		w.WriteHeader(http.StatusNotFound)
	default:
		if strings.HasPrefix(request.URL.Path, "/simple/") {
			w.Header().Set("Content-Type", "text/html")
		}
		_, _ = w.Write(content)
	}
}

// Require makes every request need this Authorization header.
func (r *Registry) Require(authorization string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.authorization = authorization
}

// SetDown makes every request fail, or work again.
func (r *Registry) SetDown(down bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.down = down
}

// Put serves a file at a path.
func (r *Registry) Put(path, content string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.files[path] = []byte(content)
}

// Heard returns every request so far, one a line: its method, its URL and its headers.
func (r *Registry) Heard() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var text strings.Builder
	for _, request := range r.requests {
		fmt.Fprintln(&text, request.Method, request.RequestURI, request.Header)
	}
	return text.String()
}

// Publish adds a release to every kind of registry: as NAME, or as example.com/NAME for Go and com.example:NAME for
// Maven. It depends on version 1.0.0 of each of needs, and exports that version of its own as `version`.
func (r *Registry) Publish(name, version string, needs ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.publishNPM(name, version, needs)
	if !strings.HasPrefix(name, "@") {
		r.publishWheel(name, version, needs)
		r.publishModule("example.com/"+name, "v"+version, needs)
		r.publishCrate(name, version, needs)
		r.publishJar(name, version, needs)
	}
}

func each(needs []string, format string) (text string) {
	for _, need := range needs {
		text += fmt.Sprintf(format, need)
	}
	return text
}

func marshal(value any) []byte {
	text, _ := json.Marshal(value) // Maps and strings cannot fail.
	return text
}

func (r *Registry) publishNPM(name, version string, needs []string) {
	dependencies := map[string]string{}
	for _, need := range needs {
		dependencies[need] = "^1.0.0"
	}
	manifest := map[string]any{"name": name, "version": version, "dependencies": dependencies}
	archive := tarball(map[string]string{
		"package/package.json": string(marshal(manifest)), "package/index.js": each(needs, "require(%q);") + fmt.Sprintf("exports.version = %q", version),
	})
	path := fmt.Sprintf("/npm/%s/-/%s-%s.tgz", name, name[strings.Index(name, "/")+1:], version)
	manifest["dist"] = map[string]string{"tarball": r.URL + path, "shasum": fmt.Sprintf("%x", sha1.Sum(archive))}
	if r.npmVersions[name] == nil {
		r.npmVersions[name] = map[string]any{}
	}
	r.npmVersions[name][version], r.files[path] = manifest, archive
	r.files["/npm/"+name] = marshal(map[string]any{"name": name, "dist-tags": map[string]string{"latest": version}, "versions": r.npmVersions[name]})
}

func (r *Registry) publishWheel(name, version string, needs []string) {
	info, file := name+"-"+version+".dist-info/", name+"-"+version+"-py3-none-any.whl"
	wheel := zipped(map[string]string{
		name + ".py":      each(needs, "import %s\n") + fmt.Sprintf("version = %q\n", version),
		info + "METADATA": fmt.Sprintf("Metadata-Version: 2.1\nName: %s\nVersion: %s\n", name, version) + each(needs, "Requires-Dist: %s==1.0.0\n"),
		info + "WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		info + "RECORD":   name + ".py,,\n" + info + "METADATA,,\n" + info + "WHEEL,,\n" + info + "RECORD,,\n",
	})
	r.files["/wheels/"+file] = wheel
	r.files["/simple/"+name+"/"] = fmt.Appendf(r.files["/simple/"+name+"/"], `<a href="../../wheels/%s#sha256=%x">%[1]s</a>`, file, sha256.Sum256(wheel))
}

func (r *Registry) publishModule(module, version string, needs []string) {
	goMod, at := "module "+module+"\ngo 1.21\n"+each(needs, "require example.com/%s v1.0.0\n"), "/go/"+module+"/@v/"
	r.files[at+"list"] = append(r.files[at+"list"], version+"\n"...)
	r.files[at+version+".info"], r.files[at+version+".mod"] = marshal(map[string]string{"Version": version}), []byte(goMod)
	r.files[at+version+".zip"] = zipped(map[string]string{
		module + "@" + version + "/go.mod": goMod,
		module + "@" + version + "/lib.go": "package lib\n" + each(needs, "import _ \"example.com/%s\"\n"),
	})
}

// publishCrate takes a name of four letters or more.
func (r *Registry) publishCrate(name, version string, needs []string) {
	archive := tarball(map[string]string{
		name + "-" + version + "/Cargo.toml": fmt.Sprintf("[package]\nname = %q\nversion = %q\n[dependencies]\n", name, version) + each(needs, "%s = \"1\"\n"),
		name + "-" + version + "/src/lib.rs": "",
	})
	dependencies := []any{}
	for _, need := range needs {
		dependencies = append(dependencies, map[string]any{"name": need, "req": "^1", "features": []string{}, "optional": false, "default_features": true, "kind": "normal"})
	}
	line := marshal(map[string]any{"name": name, "vers": version, "deps": dependencies, "cksum": fmt.Sprintf("%x", sha256.Sum256(archive)), "features": struct{}{}})
	listing := "/crates/" + name[:2] + "/" + name[2:4] + "/" + name
	r.files[listing], r.files["/crates/files/"+name+"/"+version+"/download"] = append(append(r.files[listing], line...), '\n'), archive
}

func (r *Registry) publishJar(name, version string, needs []string) {
	at := fmt.Sprintf("/maven/com/example/%s/%s/%[1]s-%[2]s", name, version)
	r.files[at+".jar"] = zipped(map[string]string{name + ".txt": version})
	r.files[at+".pom"] = fmt.Appendf(nil, "<project><modelVersion>4.0.0</modelVersion><groupId>com.example</groupId><artifactId>%s</artifactId>"+
		"<version>%s</version><dependencies>%s</dependencies></project>", name, version,
		each(needs, "<dependency><groupId>${project.groupId}</groupId><artifactId>%s</artifactId><version>1.0.0</version></dependency>"))
}

// tarball and zipped write to memory, which cannot fail.
func tarball(files map[string]string) []byte {
	var buffer bytes.Buffer
	compressed := gzip.NewWriter(&buffer)
	archive := tar.NewWriter(compressed)
	for name, content := range files {
		_ = archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))})
		_, _ = archive.Write([]byte(content))
	}
	_, _ = archive.Close(), compressed.Close()
	return buffer.Bytes()
}

func zipped(files map[string]string) []byte {
	var buffer bytes.Buffer
	archive := zip.NewWriter(&buffer)
	for name, content := range files {
		file, _ := archive.Create(name)
		_, _ = file.Write([]byte(content))
	}
	_ = archive.Close()
	return buffer.Bytes()
}
