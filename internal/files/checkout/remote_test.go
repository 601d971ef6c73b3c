package checkout

import (
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/files/snapshot"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// serve offers the repository at dir over git's HTTP protocol, to those who know the password.
func serve(t *testing.T, dir string) (Remote, *httptest.Server) {
	backend := &cgi.Handler{
		Path: filepath.Join(sh(t, dir, "git --exec-path"), "git-http-backend"),
		Env:  []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=bot"}, InheritEnv: []string{"PATH"},
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "bot" || password != "hunter2" {
			http.Error(w, "no user "+user+" with "+password, http.StatusForbidden)
			return
		}
		backend.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return Remote{URL: server.URL + "/.git", Username: "bot", Password: "hunter2"}, server
}

func TestCloneAndPushOnce(t *testing.T) {
	t.Parallel()
	dir := newRepository(t, `echo '*.txt text eol=crlf' >.gitattributes; `+threeLines+
		`for i in $(seq 21); do git commit -q --allow-empty -m $i; done; git tag -a -m v1 v1; echo later >later; commit`)
	remote, _ := serve(t, dir)
	store := &snapshot.MemoryStore{}
	id, commit, err := Clone(t.Context(), store, remote, "v1")
	require.NoError(t, err)
	require.Equal(t, sh(t, dir, "git rev-parse HEAD^"), commit)
	for ref, want := range map[string]string{commit: commit, "": sh(t, dir, "git rev-parse HEAD")} {
		_, got, err := Clone(t.Context(), store, remote, ref)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}

	k := taskOn(t, store, &harnessv1.Source{Snapshot: id, Checkout: &harnessv1.Checkout{Commit: commit}})
	require.Empty(t, sh(t, k.copy, "git status --short; git remote; grep -rl -e hunter2 -e 127.0.0.1 -e "+remote.token()+" . || true"))
	result := k.finish(editOneLine)
	for range 2 {
		branch, err := Push(t.Context(), store, remote, result)
		require.NoError(t, err)
		require.Equal(t, sh(t, dir, "git rev-parse pi-harness/t1"), branch.Commit)
	}
	require.Equal(t, "1\t1\tfile.txt", sh(t, dir, "git fsck; git diff --numstat v1 pi-harness/t1"))

	sh(t, dir, "git branch -f pi-harness/t1 v1")
	_, err = Push(t.Context(), store, remote, result)
	require.ErrorContains(t, err, "left as it is")
	require.Equal(t, commit, sh(t, dir, "git rev-parse pi-harness/t1"))
}

func TestRemoteFaultsAreWordedWithoutCredentials(t *testing.T) {
	t.Parallel()
	remote, server := serve(t, newRepository(t, threeLines))
	fault := func(remote Remote, ref string) (failed *RemoteError) {
		_, _, err := Clone(t.Context(), &snapshot.MemoryStore{}, remote, ref)
		require.ErrorAs(t, err, &failed)
		require.NotContains(t, failed.Message, "hunter")
		return failed
	}
	require.False(t, fault(Remote{URL: remote.URL, Username: "bot", Password: "hunter3"}, "").Temporary)
	require.Contains(t, fault(remote, "mian").Message, "mian")
	require.Contains(t, fault(remote, "--upload-pack=false").Message, "not the name of a branch")
	require.Contains(t, fault(Remote{URL: "http://bot:hunter2@" + server.Listener.Addr().String()}, "").Message, "holds credentials")

	busy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	defer busy.Close()
	require.True(t, fault(Remote{URL: busy.URL}, "").Temporary)
}
