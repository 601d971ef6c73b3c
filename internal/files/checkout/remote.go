package checkout

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"time"

	"github.com/piharness/pi-harness/internal/core/lazyregexp"
	"github.com/piharness/pi-harness/internal/files/git"
	"github.com/piharness/pi-harness/internal/files/snapshot"
)

// Remote is a repository that the caller has found to be allowed.
type Remote struct {
	URL string
	// Username and Password are for HTTP. They reach git through its environment, and no redirect is followed.
	Username, Password string
}

// RemoteError is a remote's refusal or absence, worded for the user and free of credentials.
type RemoteError struct {
	Message string
	// Temporary means that trying again later may work.
	Temporary bool
}

func (e *RemoteError) Error() string { return e.Message }

var (
	refForm         = lazyregexp.New(`^[^-+^\x00-\x20\x7f:*?~\[\\][^\x00-\x20\x7f:*?~^\[\\]*$`)
	credentialInURL = lazyregexp.New(`^(?i:https?://[^/]*@|[a-z+]+://[^/]*:[^/]*@)`)
	temporaryFault  = lazyregexp.New(`(?i)could not resolve|failed to connect|couldn't connect|timed out|too slow|` +
		`connection (refused|reset)|early eof|empty reply|hung up unexpectedly|returned error: (5\d\d|429)`)
)

// networkVariables are the operator's settings for reaching other hosts.
var networkVariables = []string{
	"http_proxy", "https_proxy", "no_proxy", "HTTPS_PROXY", "NO_PROXY", "ALL_PROXY",
	"SSL_CERT_FILE", "SSL_CERT_DIR", "GIT_SSL_CAINFO", "GIT_SSH_COMMAND", "SSH_AUTH_SOCK",
}

func (r Remote) check() error {
	switch {
	case credentialInURL().MatchString(r.URL):
		return &RemoteError{Message: "the git URL holds credentials: remove them, and give them in the server's configuration"}
	case r.URL == "" || r.URL[0] == '-' || strings.ContainsAny(r.URL, "\x00\r\n"):
		return &RemoteError{Message: fmt.Sprintf("%.200q is not a git URL", r.URL)}
	}
	return nil
}

func checkRef(ref string) error {
	if !refForm().MatchString(ref) {
		return &RemoteError{Message: fmt.Sprintf("%.200q is not the name of a branch, a tag or a commit", ref)}
	}
	return nil
}

func (r Remote) token() string {
	return base64.StdEncoding.EncodeToString([]byte(cmp.Or(r.Username, "git") + ":" + r.Password))
}

// run runs a git command that talks to the remote. What it does goes into its error.
func (r Remote) run(ctx context.Context, repo repository, doing string, args ...string) (string, error) {
	connected := repo.WithEnv("GIT_ALLOW_PROTOCOL=https:http:ssh:git:file", "GIT_SSH_COMMAND=ssh -o BatchMode=yes").
		WithConfig("http.followRedirects=false", "http.lowSpeedLimit=1", "http.lowSpeedTime=120")
	for _, name := range networkVariables {
		if value, ok := os.LookupEnv(name); ok {
			connected = connected.WithEnv(name + "=" + value)
		}
	}
	if r.Password != "" {
		connected = connected.WithEnv("GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=http.extraHeader", "GIT_CONFIG_VALUE_0=Authorization: Basic "+r.token())
	}
	output, err := connected.Run(ctx, args...)
	failed, ok := errors.AsType[*git.Error](err)
	if !ok {
		return output, err
	}
	reason := strings.Join(strings.Fields(failed.Stderr), " ")
	if r.Password != "" {
		reason = strings.NewReplacer(r.token(), "[redacted]", r.Password, "[redacted]").Replace(reason)
	}
	if strings.Contains(reason, "could not read Username") {
		reason = "it refused the server's credentials"
	}
	temporary, advice := temporaryFault().MatchString(failed.Stderr), "check the URL, the ref and the credentials in the server's configuration"
	if temporary {
		advice = "the host is down or busy, or the URL is wrong"
	}
	return "", &RemoteError{Message: fmt.Sprintf("could not %s %s (%s): %s", doing, r.URL, reason, advice), Temporary: temporary}
}

// Clone stores the files of ref, or of the remote's HEAD, with a .git for the agents that names no remote.
// Submodules are empty folders, and LFS files are their pointers.
func Clone(ctx context.Context, store snapshot.Store, remote Remote, ref string) (id, commit string, err error) {
	ref = cmp.Or(ref, "HEAD")
	if err := cmp.Or(remote.check(), checkRef(ref)); err != nil {
		return "", "", err
	}
	store = snapshot.Cached(store)
	repo, remove, err := openPrivate()
	if err != nil {
		return "", "", err
	}
	defer remove()
	if _, err := remote.run(ctx, repo, "fetch", "fetch", "--quiet", "--no-tags", fmt.Sprint("--depth=", recentCommits), "--", remote.URL, ref); err != nil {
		return "", "", err
	}
	start := startingTree{branch: "main", hideLater: true}
	if start.commit, err = repo.resolve(ctx, "FETCH_HEAD"); err != nil || start.commit == "" {
		return "", "", cmp.Or[error](err, &RemoteError{Message: fmt.Sprintf("%s of %s is not a commit", ref, remote.URL)})
	}
	remote.fetchHistory(ctx, repo, ref)
	id, err = start.store(ctx, repo, store, repo.Dir, func(ctx context.Context) error { return start.takeCommit(ctx, repo, store, repo.Dir) })
	return id, start.commit, err
}

// historyPatience bounds the fetch of a history, whose size cannot be known beforehand.
const historyPatience = 20 * time.Second

// fetchHistory adds the history of ref and of the default branch, with their tags. If it fails or takes too long, the
// clone stays shallow, which the agents are told.
func (r Remote) fetchHistory(ctx context.Context, repo repository, ref string) {
	ctx, cancel := context.WithTimeout(ctx, historyPatience)
	defer cancel()
	// Git follows tags only for a ref that it stores.
	fetch := []string{"fetch", "--quiet", fmt.Sprint("--depth=", math.MaxInt32), "--", r.URL, ref + ":refs/start"}
	head, _ := r.run(ctx, repo, "reach", "ls-remote", "--symref", "--", r.URL, "HEAD")
	head, _, _ = strings.Cut(head, "\t")
	branch, named := strings.CutPrefix(head, "ref: refs/heads/")
	named = named && refForm().MatchString(branch)
	if named {
		fetch = append(fetch, "refs/heads/"+branch+":refs/remotes/origin/"+branch)
	}
	if _, err := r.run(ctx, repo, "fetch", fetch...); err == nil && named {
		_, _ = repo.Run(ctx, "symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/"+branch)
	}
}

// Push creates the branch pi-harness/ID on the remote that a task was cloned from. A repeat finds it done.
// Only a follow-up moves the branch, and only from where it found it. From anywhere else the error is ErrBranchMoved.
func Push(ctx context.Context, store snapshot.Store, remote Remote, result Result) (Branch, error) {
	if err := remote.check(); err != nil {
		return Branch{}, err
	}
	repo, remove, err := openHistory(ctx, store, result.histories()...)
	if err != nil {
		return Branch{}, err
	}
	defer remove()
	branch, err := deliver(ctx, repo, store, result)
	if err != nil {
		return Branch{}, err
	}
	tip, err := remote.tip(ctx, repo, branch)
	if err != nil {
		return branch, err
	}
	if tip != branch.Commit && (tip == "" || tip == result.lastRead().GetFoundCommit()) {
		// The lease lets the push replace that one commit, or create the branch if it is empty.
		_, pushErr := remote.run(ctx, repo, "push to", "push", "--quiet", "--force-with-lease="+branch.ref()+":"+tip, "--", remote.URL, branch.ref())
		if pushErr == nil {
			return branch, nil
		}
		// The answer may have been lost, or someone may have got there first.
		before := tip
		if tip, err = remote.tip(ctx, repo, branch); err != nil || tip == before {
			return branch, pushErr
		}
	}
	if tip != branch.Commit {
		return branch, fmt.Errorf("%s of %s: %w, and is left as it is: fetch the result instead", branch.Name, remote.URL, ErrBranchMoved)
	}
	return branch, nil
}

// tip returns the commit that the remote has on the branch, or "".
func (r Remote) tip(ctx context.Context, repo repository, branch Branch) (string, error) {
	refs, err := r.run(ctx, repo, "reach", "ls-remote", "--", r.URL, branch.ref())
	for line := range strings.Lines(refs) {
		if commit, ref, _ := strings.Cut(strings.TrimSpace(line), "\t"); ref == branch.ref() {
			return commit, nil
		}
	}
	return "", err
}
