package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/cli/render"
	"github.com/piharness/pi-harness/internal/files/git"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// pullRequestLimit is how long `run --pr` waits for the forge. The server goes on trying afterwards.
const pullRequestLimit = 2 * time.Minute

// pullRequestSource has the server clone the branch from the forge, since a pull request can only start from what is there.
// The checkout lends nothing: reviewers can continue the task, and have it copy whatever it sees.
func (a *app) pullRequestSource(ctx context.Context, server *server, repo string, flags sourceFlags) (*harnessv1.Source, error) {
	if len(flags.include) > 0 {
		return nil, usagef("--include cannot go with --pr: the pull request's reviewers can continue the task, and would reach those files")
	}
	list, err := server.Forges.ListRepositories(ctx, &harnessv1.ListRepositoriesRequest{})
	if err != nil {
		return nil, err
	}
	if repo == "" {
		listed := matchRepository(list.GetRepositories(), flags.git)
		if listed == nil {
			return nil, usagef("--pr needs a repository that the server lists under `forges` in harness.yaml, and that of --git is not one")
		}
		flags.git, flags.push = listed.GetUrl(), true
		return a.upload(ctx, server, "", flags)
	}
	remote, listed := forgeRemote(ctx, repo, list.GetRepositories())
	if listed == nil {
		return nil, usagef("--pr needs a repository that the server lists under `forges` in harness.yaml, and no remote of %s is one", repo)
	}
	branch := strings.TrimPrefix(flags.ref, remote+"/")
	if branch == "" {
		if branch, err = pushedBranch(ctx, repo, remote); err != nil {
			return nil, exitWith(exitUsage, err)
		}
	}
	if _, err := git.User(repo).Run(ctx, "show-ref", "--verify", "refs/remotes/"+remote+"/"+branch); err != nil {
		return nil, usagef("%s has no branch %q to open a pull request into: push or fetch it, or name another with --ref", remote, branch)
	}
	return &harnessv1.Source{Git: &harnessv1.GitRemote{Url: listed.GetUrl(), Ref: branch, Push: true}}, nil
}

// pushedBranch returns the branch that is checked out, unless it has work that the pull request would leave out.
func pushedBranch(ctx context.Context, repo, remote string) (string, error) {
	checkout := git.User(repo)
	branch, err := checkout.Run(ctx, "symbolic-ref", "--quiet", "--short", "HEAD")
	if err != nil {
		return "", errors.New("no branch is checked out: name the one that the pull request is for with --ref")
	}
	edits, _ := checkout.Run(ctx, "status", "--porcelain", "--untracked-files=no")
	ahead, _ := checkout.Run(ctx, "rev-list", "--max-count=1", "refs/remotes/"+remote+"/"+branch+"..HEAD", "--")
	if edits != "" || ahead != "" {
		return "", fmt.Errorf("--pr starts from %s as %s has it, and you have work that is not there: commit and push it, or leave it out with --ref %[1]s", branch, remote)
	}
	return branch, nil
}

// forgeRemote returns the checkout's remote that is one of the repositories. It prefers origin.
func forgeRemote(ctx context.Context, repo string, repositories []*harnessv1.ForgeRepository) (string, *harnessv1.ForgeRepository) {
	names, _ := git.User(repo).Run(ctx, "remote")
	for _, name := range append([]string{"origin"}, strings.Fields(names)...) {
		address, _ := git.User(repo).Run(ctx, "remote", "get-url", "--", name)
		if listed := matchRepository(repositories, address); listed != nil {
			return name, listed
		}
	}
	return "", nil
}

// matchRepository goes by host and path, since people often clone over SSH and the server uses HTTP.
func matchRepository(repositories []*harnessv1.ForgeRepository, address string) *harnessv1.ForgeRepository {
	if !strings.Contains(address, "://") {
		address = "ssh://" + strings.Replace(address, ":", "/", 1)
	}
	given, err := url.Parse(strings.ToLower(address))
	if err != nil {
		return nil
	}
	path := strings.TrimSuffix(strings.Trim(given.Path, "/"), ".git")
	for _, listed := range repositories {
		own, err := url.Parse(strings.ToLower(listed.GetUrl()))
		// A forge under a folder of its host has that folder in its HTTP addresses only.
		if err == nil && own.Hostname() == given.Hostname() && (strings.EqualFold(path, listed.GetName()) || "/"+path+".git" == own.Path) {
			return listed
		}
	}
	return nil
}

// showPullRequest waits for the pull request of a task that has succeeded, and prints its address.
func (a *app) showPullRequest(ctx context.Context, server *server, task *harnessv1.Task) error {
	for until := time.Now().Add(pullRequestLimit); ; time.Sleep(200 * time.Millisecond) {
		pull, err := server.Forges.GetPullRequest(ctx, &harnessv1.GetPullRequestRequest{Id: task.GetId()})
		switch {
		case err != nil:
			return err
		case pull.GetUrl() != "":
			render.Field(a.out, "Pull request", pull.GetUrl())
			return nil
		case pull.GetState() != harnessv1.PullRequestState_PULL_REQUEST_STATE_REQUESTED:
			render.Field(a.out, "Pull request", "none, since "+pull.GetProblem())
			return nil
		case time.Now().After(until):
			return fmt.Errorf("the pull request is not open yet, and the server will keep trying: %s", cmp.Or(pull.GetProblem(), "the forge is slow"))
		}
	}
}
