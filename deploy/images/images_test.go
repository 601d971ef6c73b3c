package main

import (
	"archive/tar"
	"errors"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func privateFile(t *testing.T, content string) string {
	file := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(file, []byte(content), 0o700))
	return file
}

func modes(t *testing.T, image v1.Image) map[string]int64 {
	found := map[string]int64{}
	for archive := tar.NewReader(mutate.Extract(image)); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return found
		}
		require.NoError(t, err)
		found[header.Name] = header.Mode
	}
}

func TestAnImageIsBuiltOnAPulledBaseAndPushed(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	t.Setenv("HOME", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	host := strings.TrimPrefix(server.URL, "http://")
	require.NoError(t, run([]string{"-name", host + "/toolchain:1", "-push", "-entrypoint", "/go/bin/go",
		"-add", privateFile(t, "go") + "=/go/bin/go", "-env", "PATH=/go/bin", "-env", "GOFLAGS=old"}))
	require.NoError(t, run([]string{"-name", host + "/executor:1", "-push", "-base", host + "/toolchain:1",
		"-add", privateFile(t, "executor") + "=/bin/executor", "-env", "GOFLAGS=new"}))

	reference, err := name.ParseReference(host + "/executor:1")
	require.NoError(t, err)
	image, err := remote.Image(reference)
	require.NoError(t, err)
	assert.Equal(t, map[string]int64{"go": 0o755, "go/bin": 0o755, "go/bin/go": 0o755, "bin": 0o755, "bin/executor": 0o755}, modes(t, image))
	file, err := image.ConfigFile()
	require.NoError(t, err)
	assert.Equal(t, v1.Config{User: "65532:65532", Env: []string{"PATH=/go/bin", "GOFLAGS=new"}}, file.Config)

	_, err = recipe{base: host + "/toolchain:1", arch: "s390x"}.build()
	assert.ErrorContains(t, err, "is for "+runtime.GOARCH+", not s390x")
}

func TestEqualFilesGiveAnEqualDigest(t *testing.T) {
	digest := func(content string, changed time.Time) v1.Hash {
		file := privateFile(t, content)
		require.NoError(t, os.Chtimes(file, changed, changed))
		image, err := recipe{arch: "amd64", add: []string{file + "=/program"}}.build()
		require.NoError(t, err)
		hash, err := image.Digest()
		require.NoError(t, err)
		return hash
	}
	assert.Equal(t, digest("a", time.Unix(1, 0)), digest("a", time.Now()))
	assert.NotEqual(t, digest("a", time.Unix(1, 0)), digest("b", time.Unix(1, 0)))
}

func TestDependenciesAreFollowedOnceThroughAlternativesAndCycles(t *testing.T) {
	installed := map[string]*debianPackage{
		"git":   {id: "git", depends: []string{"", " perl:any (>= 5)", " absent | libc6 | other", " dpkg (>= 1)"}},
		"perl":  {id: "perl", depends: []string{"libc6"}},
		"libc6": {id: "libc6", depends: []string{"git"}},
		"other": {id: "other"}, "dpkg": {id: "dpkg"},
	}
	chosen, err := withDependencies(installed, []string{"git"})
	require.NoError(t, err)
	assert.Equal(t, []*debianPackage{installed["git"], installed["perl"], installed["libc6"]}, chosen)

	_, err = withDependencies(installed, []string{"curl"})
	assert.ErrorContains(t, err, "apt-get install curl")
}
