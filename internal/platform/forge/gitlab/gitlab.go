// Package gitlab is the adapter for GitLab.
package gitlab

import (
	"context"
	"net/http"

	sdk "gitlab.com/gitlab-org/api/client-go/v3"
	"golang.org/x/oauth2"
	"golang.org/x/time/rate"

	"github.com/piharness/pi-harness/internal/platform/forge"
)

// fullPages asks for the most that GitLab gives.
var fullPages = sdk.ListOptions{PerPage: 100}

type gitlab struct {
	api   *sdk.Client
	token string
}

// New returns the adapter for the account that has the token, which may be a personal, group or project token.
func New(url, token string) (forge.Forge, error) {
	// Go drops a bearer token when a log's download is redirected to another host. It would pass PRIVATE-TOKEN on.
	bearer := sdk.OAuthTokenSource{TokenSource: oauth2.StaticTokenSource(&oauth2.Token{AccessToken: token})}
	// The shared client waits out rate limits.
	api, err := sdk.NewAuthSourceClient(bearer, sdk.WithBaseURL(url), sdk.WithHTTPClient(forge.NewHTTPClient()),
		sdk.WithoutRetries(), sdk.WithCustomLimiter(rate.NewLimiter(rate.Inf, 0)), sdk.WithUserAgent("pi-harness"))
	if err != nil {
		return nil, err
	}
	return &gitlab{api: api, token: token}, nil
}

func (g *gitlab) Login(ctx context.Context) (string, error) {
	user, _, err := g.api.Users.CurrentUser(sdk.WithContext(ctx))
	if err != nil {
		return "", err
	}
	return user.Username, nil
}

func (g *gitlab) GitCredentials(context.Context, string) (username, password string, err error) {
	return "oauth2", g.token, nil
}

func (g *gitlab) Repository(ctx context.Context, repo string) (forge.Repository, error) {
	project, _, err := g.api.Projects.GetProject(repo, nil, sdk.WithContext(ctx))
	if err != nil {
		return forge.Repository{}, err
	}
	// The project's own list of permissions misses access that comes through an invited group.
	self, _, err := g.api.Users.CurrentUser(sdk.WithContext(ctx))
	if err != nil {
		return forge.Repository{}, err
	}
	canPush, err := g.isDeveloper(ctx, repo, self.ID)
	return forge.Repository{DefaultBranch: project.DefaultBranch, CanPush: canPush}, err
}

func (g *gitlab) CanWrite(ctx context.Context, repo, login string) (bool, error) {
	// An empty name would list every user.
	if login == "" {
		return false, nil
	}
	users, _, err := g.api.Users.ListUsers(&sdk.ListUsersOptions{Username: &login}, sdk.WithContext(ctx))
	if err != nil || len(users) != 1 {
		return false, err
	}
	return g.isDeveloper(ctx, repo, users[0].ID)
}

func (g *gitlab) isDeveloper(ctx context.Context, repo string, user int64) (bool, error) {
	member, _, err := g.api.ProjectMembers.GetInheritedProjectMember(repo, user, sdk.WithContext(ctx))
	if forge.Status(err) == http.StatusNotFound {
		return false, nil
	} else if err != nil {
		return false, err
	}
	return member.State == "active" && member.AccessLevel >= sdk.DeveloperPermissions, nil
}

// valueOf returns the zero value for a field that GitLab left null.
func valueOf[T any](field *T) (value T) {
	if field != nil {
		value = *field
	}
	return value
}
