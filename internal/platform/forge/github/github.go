// Package github is the adapter for GitHub, GitHub Enterprise Cloud and GitHub Enterprise Server.
package github

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"strings"
	"sync"

	sdk "github.com/google/go-github/v93/github"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/piharness/pi-harness/internal/platform/forge"
)

// fullPages asks for the most that GitHub gives.
var fullPages = sdk.ListOptions{PerPage: 100}

// errEmptyReply is what a proxy can make of a reply. The library takes it for success.
var errEmptyReply = errors.New("the reply was empty")

type github struct {
	restURL, graphURL string
	http              *http.Client
	// Either token or app is set.
	token string
	app   *app

	// Open pull requests are read at every poll, and neither a GraphQL query nor a refusal can be had for a 304.
	// So these remember the histories of unchanged comments, and the repositories whose check runs cannot be read.
	knownHistories *lru.Cache[[sha256.Size]byte, map[string]history]
	noCheckRuns    sync.Map
}

// New returns the adapter for the account that has the token. webURL is where people open GitHub.
func New(webURL, token string) (forge.Forge, error) {
	g, err := newAdapter(webURL, token)
	if err != nil {
		return nil, err
	}
	return g, nil
}

func newAdapter(webURL, token string) (*github, error) {
	web, err := url.Parse(webURL)
	if err != nil {
		return nil, err
	}
	g := &github{restURL: webURL + "/api/v3/", graphURL: webURL + "/api/graphql", token: token, http: forge.NewHTTPClient()}
	g.knownHistories, _ = lru.New[[sha256.Size]byte, map[string]history](1024) // It fails only for a size below one.
	// The hosts that GitHub itself runs have their API on a host of its own.
	if host := strings.TrimPrefix(strings.ToLower(web.Host), "www."); host == "github.com" || strings.HasSuffix(host, ".ghe.com") {
		g.restURL, g.graphURL = "https://api."+host+"/", "https://api."+host+"/graphql"
	}
	return g, nil
}

// api returns a client that may act on repo, and the two halves of its name.
func (g *github) api(repo string) (api *sdk.Client, owner, name string) {
	owner, name, _ = strings.Cut(repo, "/")
	return g.client(func(request *http.Request) (*http.Response, error) {
		if g.app != nil {
			return g.sendAsInstallation(request, repo)
		}
		return g.send(request, g.token)
	}), owner, name
}

type sender func(*http.Request) (*http.Response, error)

func (s sender) RoundTrip(request *http.Request) (*http.Response, error) { return s(request) }

func (g *github) client(send sender) *sdk.Client {
	// It fails only for an address that cannot be parsed. The shared transport waits out rate limits.
	api, _ := sdk.NewClient(sdk.WithTransport(send), sdk.WithTimeout(g.http.Timeout), sdk.WithURLs(&g.restURL, &g.restURL),
		sdk.WithUserAgent("pi-harness"), sdk.WithDisableRateLimitCheck())
	return api
}

// send adds the token, unless a redirect has led away from the API.
func (g *github) send(request *http.Request, token string) (*http.Response, error) {
	if address := request.URL.String(); strings.HasPrefix(address, g.restURL) || address == g.graphURL {
		request = request.Clone(request.Context())
		request.Header.Set("Authorization", "Bearer "+token)
	}
	return g.http.Transport.RoundTrip(request)
}

func collect[T any](pages iter.Seq2[T, error]) (all []T, err error) {
	for item, err := range pages {
		if err != nil {
			return nil, err
		}
		all = append(all, item)
	}
	return all, nil
}

func (g *github) Login(ctx context.Context) (string, error) {
	if g.app != nil {
		self, _, err := g.appAPI().Apps.Get(ctx, "")
		if err != nil {
			return "", fmt.Errorf("sign in as the App %d: %w", g.app.id, err)
		}
		return self.GetSlug() + "[bot]", nil
	}
	api, _, _ := g.api("")
	user, _, err := api.Users.Get(ctx, "")
	return user.GetLogin(), err
}

// GitCredentials gives an App a new token for that repository alone.
func (g *github) GitCredentials(ctx context.Context, repo string) (username, password string, err error) {
	const tokenUser = "x-access-token"
	if g.app == nil {
		return tokenUser, g.token, nil
	}
	_, name, _ := strings.Cut(repo, "/")
	token, err := g.newInstallationToken(ctx, repo, name)
	return tokenUser, token.GetToken(), err
}

func (g *github) Repository(ctx context.Context, repo string) (forge.Repository, error) {
	api, owner, name := g.api(repo)
	found, _, err := api.Repositories.Get(ctx, owner, name)
	if err != nil {
		return forge.Repository{}, err
	}
	canPush := found.GetPermissions().GetPush()
	if g.app != nil {
		// A repository's permissions are a user's. An App's are those of its installation.
		installation, err := g.installation(ctx, repo)
		if err != nil {
			return forge.Repository{}, err
		}
		canPush = installation.GetPermissions().GetContents() == "write"
	}
	return forge.Repository{DefaultBranch: found.GetDefaultBranch(), CanPush: canPush}, nil
}

func (g *github) CanWrite(ctx context.Context, repo, login string) (bool, error) {
	if login == "" {
		return false, nil
	}
	api, owner, name := g.api(repo)
	access, _, err := api.Repositories.GetPermissionLevel(ctx, owner, name, url.PathEscape(login))
	if forge.Status(err) == http.StatusNotFound {
		return false, nil
	}
	// GitHub reports a maintainer as "write".
	return access.GetPermission() == "write" || access.GetPermission() == "admin", err
}
