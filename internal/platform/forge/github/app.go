package github

import (
	"context"
	"crypto/rsa"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"
	sdk "github.com/google/go-github/v93/github"

	"github.com/piharness/pi-harness/internal/platform/forge"
)

// renewBefore is how long before its end a token is replaced. Sooner would cost requests, since GitHub's ETags change
// with the token.
const renewBefore = 5 * time.Minute

// app is a GitHub App. It is installed once for each owner of repositories, and acts with that installation's token.
type app struct {
	id  int64
	key *rsa.PrivateKey

	mu      sync.Mutex
	byOwner map[string]*sdk.InstallationToken
}

// NewApp returns the adapter for the App that has the private key, which is in PEM.
func NewApp(webURL string, id int64, key string) (forge.Forge, error) {
	// A key is often put in a variable as one line.
	parsed, err := jwt.ParseRSAPrivateKeyFromPEM([]byte(strings.ReplaceAll(key, `\n`, "\n")))
	if err != nil {
		return nil, fmt.Errorf("the variable in app_key_env must hold the text of the App's .pem file: %w", err)
	}
	g, err := newAdapter(webURL, "")
	if err != nil {
		return nil, err
	}
	g.app = &app{id: id, key: parsed, byOwner: map[string]*sdk.InstallationToken{}}
	return g, nil
}

// appAPI returns a client that acts as the App itself.
func (g *github) appAPI() *sdk.Client {
	return g.client(func(request *http.Request) (*http.Response, error) {
		// GitHub refuses a token that starts in its future or ends over ten minutes from now, so allow for clock drift.
		now := time.Now()
		token, err := jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.RegisteredClaims{
			Issuer: strconv.FormatInt(g.app.id, 10), IssuedAt: jwt.NewNumericDate(now.Add(-time.Minute)), ExpiresAt: jwt.NewNumericDate(now.Add(5 * time.Minute)),
		}).SignedString(g.app.key)
		if err != nil {
			return nil, err
		}
		return g.send(request, token)
	})
}

// sendAsInstallation tries once more with a new token if its own is refused, as it is once the App is installed anew.
func (g *github) sendAsInstallation(request *http.Request, repo string) (*http.Response, error) {
	owner, _, _ := strings.Cut(strings.ToLower(repo), "/")
	token, err := g.ownersToken(request.Context(), owner, repo, "")
	if err != nil {
		return nil, err
	}
	response, err := g.send(request, token)
	if forge.Status(err) != http.StatusUnauthorized {
		return response, err
	}
	token, err = g.ownersToken(request.Context(), owner, repo, token)
	if err != nil {
		return nil, err
	}
	again := request.Clone(request.Context())
	if request.GetBody != nil {
		again.Body, _ = request.GetBody() // It is in memory.
	}
	return g.send(again, token)
}

func (g *github) ownersToken(ctx context.Context, owner, repo, refused string) (string, error) {
	g.app.mu.Lock()
	defer g.app.mu.Unlock()
	if held := g.app.byOwner[owner]; held.GetToken() == refused || time.Until(held.GetExpiresAt().Time) < renewBefore {
		token, err := g.newInstallationToken(ctx, repo)
		if err != nil {
			return "", err
		}
		g.app.byOwner[owner] = token
	}
	return g.app.byOwner[owner].GetToken(), nil
}

// newInstallationToken returns a token of the installation that has repo, for all its repositories or only those named.
func (g *github) newInstallationToken(ctx context.Context, repo string, only ...string) (*sdk.InstallationToken, error) {
	installation, err := g.installation(ctx, repo)
	if err != nil {
		return nil, err
	}
	token, _, err := g.appAPI().Apps.CreateInstallationToken(ctx, installation.GetID(), &sdk.InstallationTokenOptions{Repositories: only})
	if err == nil && token.GetToken() == "" {
		return nil, errEmptyReply
	}
	return token, err
}

func (g *github) installation(ctx context.Context, repo string) (*sdk.Installation, error) {
	owner, name, _ := strings.Cut(repo, "/")
	installation, _, err := g.appAPI().Apps.GetRepositoryInstallation(ctx, owner, name)
	if forge.Status(err) == http.StatusNotFound {
		return nil, &forge.Error{Status: http.StatusNotFound, Message: "the App is not installed on " + repo}
	}
	return installation, err
}
