package standin

import (
	"bytes"
	"io"
	"io/fs"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// gitEnv keeps the machine's configuration out, and every ref in a file of its own.
var gitEnv = []string{
	"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=receive.autogc", "GIT_CONFIG_VALUE_0=false",
	"GIT_AUTHOR_NAME=forge", "GIT_AUTHOR_EMAIL=forge@example.com", "GIT_COMMITTER_NAME=forge", "GIT_COMMITTER_EMAIL=forge@example.com",
}

func (r *repo) git(input string, args ...string) (string, error) {
	cmd := exec.Command("git", append([]string{"--git-dir", r.dir}, args...)...)
	cmd.Env, cmd.Stdin = gitEnv, strings.NewReader(input)
	output, err := cmd.Output()
	return strings.TrimSpace(string(output)), err
}

// create makes the repository, with a README on main.
func (r *repo) create() error {
	if err := os.MkdirAll(r.dir, 0o700); err != nil {
		return err
	}
	if _, err := r.git("", "init", "--bare", "--template=", "--initial-branch=main"); err != nil {
		return err
	}
	const first = "commit refs/heads/main\ncommitter forge <forge@example.com> 1700000000 +0000\ndata 6\nStart\nM 644 inline README.md\ndata 6\nHello\n"
	_, err := r.git(first, "fast-import", "--quiet")
	return err
}

// tip is empty if there is no such branch.
func (r *repo) tip(branch string) string {
	commit, _ := os.ReadFile(filepath.Join(r.dir, "refs", "heads", branch))
	return strings.TrimSpace(string(commit))
}

func (r *repo) tips() map[string]string {
	tips := map[string]string{}
	_ = fs.WalkDir(os.DirFS(filepath.Join(r.dir, "refs", "heads")), ".", func(branch string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.HasSuffix(branch, ".lock") {
			tips[branch] = r.tip(branch)
		}
		return nil
	})
	return tips
}

// mergedTree returns an error if the pull request conflicts with its base.
func (r *repo) mergedTree(pull *item) (string, error) {
	return r.git("", "merge-tree", "--write-tree", r.tip(pull.base), pull.headCommit)
}

// merge returns a commit that no branch has yet.
func (r *repo) merge(pull *item) (string, error) {
	tree, err := r.mergedTree(pull)
	if err != nil {
		return "", err
	}
	return r.git("Merge "+pull.head, "commit-tree", tree, "-p", r.tip(pull.base), "-p", pull.headCommit)
}

func (r *repo) conflicts(pull *item) bool {
	if pull.closed || r.tip(pull.base) == pull.baseAtStart {
		return false
	}
	_, err := r.mergedTree(pull)
	return err != nil
}

// serveGit serves git's smart HTTP protocol. Any other request that gets here is one that the stand-in does not know.
func (s *Server) serveGit(w http.ResponseWriter, request *http.Request) {
	name, _, isGit := strings.Cut(request.URL.Path[1:], ".git/")
	if !isGit {
		s.t.Errorf("the stand-in does not serve %s %s", request.Method, request.URL)
		http.NotFound(w, request)
		return
	}
	_, password, _ := request.BasicAuth()
	s.mu.Lock()
	r := s.repos[name]
	allowed := r != nil && (password == PeoplesPassword || s.dialect.mayUseGit(r, password))
	s.mu.Unlock()
	if !allowed {
		w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
		http.Error(w, "Invalid username or token.", http.StatusUnauthorized)
		return
	}
	// CGI cannot take a chunked request, which is how git sends a large push.
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return
	}
	request.Body, request.ContentLength, request.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
	git, _ := exec.LookPath("git") // It made the repository.
	backend := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Stderr: io.Discard,
		Env: append([]string{"GIT_PROJECT_ROOT=" + s.dir, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=someone"}, gitEnv...)}
	// The reply is held back, so that the API knows of a push by the time that git reports it.
	before, reply := r.tips(), httptest.NewRecorder()
	backend.ServeHTTP(reply, request)
	if strings.HasSuffix(request.URL.Path, "/git-receive-pack") {
		s.mu.Lock()
		s.pushed(r, before)
		s.mu.Unlock()
	}
	w.Header().Set("Content-Type", reply.Header().Get("Content-Type"))
	w.WriteHeader(reply.Code)
	_, _ = reply.Body.WriteTo(w)
}

func (s *Server) pushed(r *repo, before map[string]string) {
	for branch, tip := range r.tips() {
		if tip == before[branch] {
			continue
		}
		s.notify(r, event{branch: branch})
		for _, pull := range r.pulls(branch, "") {
			if !pull.closed {
				pull.headCommit = tip
				s.touch(r, pull)
			}
		}
	}
}
