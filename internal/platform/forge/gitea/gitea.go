// Package gitea is the adapter for Gitea.
package gitea

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/piharness/pi-harness/internal/platform/forge"
)

// pageSize is the most that Gitea gives by default.
const pageSize = 50

type gitea struct {
	url, token string
	http       *http.Client
	// replied is the pull request of the last Reply, if that worked and no comments have been read since. The account
	// has no pending review there.
	replied atomic.Pointer[forge.Ref]
}

// New returns the adapter for the account that has the token.
func New(url, token string) forge.Forge {
	return &gitea{url: url, token: token, http: forge.NewHTTPClient()}
}

// api returns a client for one call, since the library keeps the context in its client, and the two halves of repo.
func (g *gitea) api(ctx context.Context, repo string) (api *sdk.Client, owner, name string) {
	// With no version to check, it sends nothing and cannot fail.
	api, _ = sdk.NewClient(g.url, sdk.SetContext(ctx), sdk.SetToken(g.token), sdk.SetHTTPClient(g.http), sdk.SetGiteaVersion(""))
	owner, name, _ = strings.Cut(repo, "/")
	return api, owner, name
}

// get serves the two lists that the library misreads or cannot page through.
func (g *gitea) get(ctx context.Context, path string, page sdk.ListOptions, into any) error {
	address := fmt.Sprintf("%s/api/v1/repos/%s?page=%d&limit=%d", g.url, path, page.Page, page.PageSize)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "token "+g.token)
	response, err := g.http.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	return json.NewDecoder(response.Body).Decode(into)
}

// allPages reads until it has as many items as the forge counts or, where there is no count, until a page is empty.
func allPages[T any](read func(sdk.ListOptions) ([]T, *sdk.Response, error)) (all []T, err error) {
	for page := 1; ; page++ {
		items, response, err := read(sdk.ListOptions{Page: page, PageSize: pageSize})
		all = append(all, items...)
		if err != nil || len(items) == 0 || response != nil && response.Header.Get("X-Total-Count") == strconv.Itoa(len(all)) {
			return all, err
		}
	}
}

func login(user *sdk.User) string {
	if user == nil {
		return ""
	}
	return user.UserName
}

func (g *gitea) Login(ctx context.Context) (string, error) {
	api, _, _ := g.api(ctx, "")
	user, _, err := api.GetMyUserInfo()
	return login(user), err
}

func (g *gitea) GitCredentials(context.Context, string) (username, password string, err error) {
	return "pi-harness", g.token, nil
}

func (g *gitea) Repository(ctx context.Context, repo string) (forge.Repository, error) {
	api, owner, name := g.api(ctx, repo)
	found, _, err := api.GetRepo(owner, name)
	if err != nil {
		return forge.Repository{}, err
	}
	return forge.Repository{DefaultBranch: found.DefaultBranch, CanPush: found.Permissions != nil && found.Permissions.Push}, nil
}

func (g *gitea) CanWrite(ctx context.Context, repo, person string) (bool, error) {
	api, owner, name := g.api(ctx, repo)
	access, _, err := api.CollaboratorPermission(owner, name, person)
	switch {
	case forge.Status(err) == http.StatusNotFound:
		return false, nil
	case forge.Status(err) == http.StatusForbidden:
		return g.isAssignable(ctx, repo, person)
	case err != nil:
		return false, err
	}
	return slices.Contains([]sdk.AccessMode{sdk.AccessModeWrite, sdk.AccessModeAdmin, sdk.AccessModeOwner}, access.Permission), nil
}

// isAssignable serves an account that is not an administrator, and so may not ask for another's permission.
// In a person's repository, only those with write access can be assigned. In an organization's, readers can be too.
func (g *gitea) isAssignable(ctx context.Context, repo, person string) (bool, error) {
	api, owner, name := g.api(ctx, repo)
	// Only an organization's repository has teams to list.
	if _, _, err := api.GetRepoTeams(owner, name); forge.Status(err) != http.StatusMethodNotAllowed {
		if err != nil && forge.Status(err) != http.StatusForbidden {
			return false, err
		}
		return false, &forge.Error{Status: http.StatusForbidden,
			Message: "Gitea tells only a repository's administrators who has write access: make the bot one, or list people under `allow`"}
	}
	people, _, err := api.GetAssignees(owner, name)
	return slices.ContainsFunc(people, func(user *sdk.User) bool { return strings.EqualFold(login(user), person) }), err
}

func (g *gitea) Webhook(header http.Header, body []byte, secret string) (forge.Hint, error) {
	if valid, _ := sdk.VerifyWebhookSignature(secret, header.Get("X-Gitea-Signature"), body); !valid {
		return forge.Hint{}, forge.ErrSignature
	}
	var event struct {
		Repository struct {
			Name string `json:"full_name"`
		}
		Issue    struct{ Number int64 }
		Pull     struct{ Number int64 } `json:"pull_request"`
		IsPull   bool                   `json:"is_pull"`
		SHA, Ref string
	}
	if err := json.Unmarshal(body, &event); err != nil {
		return forge.Hint{}, fmt.Errorf("the delivery is not JSON, so set the webhook's content type to application/json: %w", err)
	}
	ref := forge.Ref{Repo: event.Repository.Name, Number: max(event.Issue.Number, event.Pull.Number), Pull: event.IsPull || event.Pull.Number != 0}
	return forge.Hint{Ref: ref, Commit: event.SHA, Branch: strings.TrimPrefix(event.Ref, "refs/heads/")}, nil
}
