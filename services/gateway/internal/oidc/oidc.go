// Package oidc finds out who a person is from the operator's OpenID Connect provider, by the authorization code flow.
//
// It keeps nothing between the two halves of a sign-in, so different replicas can serve them. The browser tab holds one
// random secret. That is the PKCE verifier, and the state and the nonce are hashes of it, so the provider's answer is
// of use only to the tab that asked for it.
package oidc

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	gooidc "github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/services/gateway/internal/refuse"
)

var httpClient = &http.Client{Timeout: 15 * time.Second}

// Provider signs people in. It first reaches the provider when somebody signs in, so a gateway starts without it.
type Provider struct {
	settings   config.OIDC
	secret     string
	discovered atomic.Pointer[discovery]
}

type discovery struct {
	*gooidc.Provider
	client *oauth2.Config
}

// New returns nil if no provider is configured.
func New(settings config.OIDC) (*Provider, error) {
	if settings.Issuer == "" {
		return nil, nil
	}
	secret := strings.TrimSpace(os.Getenv(settings.ClientSecretEnv))
	if secret == "" && settings.ClientSecretEnv != "" {
		return nil, fmt.Errorf("oidc.client_secret_env names %s, which is not set: export it where the gateway runs", settings.ClientSecretEnv)
	}
	return &Provider{settings: settings, secret: secret}, nil
}

// Name is the provider's host.
func (p *Provider) Name() string {
	issuer, _ := url.Parse(p.settings.Issuer) // The configuration has been validated.
	return issuer.Hostname()
}

// Attempt is the first half of a sign-in.
type Attempt struct {
	// URL is the provider's page to go to.
	URL    string `json:"url"`
	Secret string `json:"secret"`
}

// Answer is what the provider sent the browser back with, and the secret of the attempt.
type Answer struct {
	Code        string `json:"code"`
	State       string `json:"state"`
	Error       string `json:"error"`
	Description string `json:"error_description"`
	Secret      string `json:"secret"`
}

// Begin starts a sign-in.
func (p *Provider) Begin(ctx context.Context) (Attempt, error) {
	found, err := p.discover(ctx)
	if err != nil {
		return Attempt{}, err
	}
	secret := oauth2.GenerateVerifier()
	address := found.client.AuthCodeURL(derive("state", secret), oauth2.S256ChallengeOption(secret), gooidc.Nonce(derive("nonce", secret)))
	return Attempt{URL: address, Secret: secret}, nil
}

// Finish returns the person who signed in. It refuses one who is in no mapped group.
func (p *Provider) Finish(ctx context.Context, answer Answer) (Person, error) {
	if answer.Secret == "" || answer.State != derive("state", answer.Secret) {
		return Person{}, refuse.Unauthenticated.Errorf("that sign-in was not begun in this tab, or its state was changed on the way: sign in again")
	}
	if answer.Error != "" {
		return Person{}, refuse.Unauthenticated.Errorf("%s did not sign you in: %s", p.Name(), providersWords(answer.Error, answer.Description))
	}
	found, err := p.discover(ctx)
	if err != nil {
		return Person{}, err
	}
	ctx = gooidc.ClientContext(ctx, httpClient)
	token, err := found.client.Exchange(ctx, answer.Code, oauth2.VerifierOption(answer.Secret))
	if err != nil {
		return Person{}, p.explainExchange(err)
	}
	said, err := p.readClaims(ctx, found, token, derive("nonce", answer.Secret))
	if err != nil {
		return Person{}, refuse.Unauthenticated.Errorf("what %s says about you cannot be trusted: %.300v", p.Name(), err)
	}
	return p.person(said)
}

// readClaims returns the claims of the ID token. Many providers leave groups and names out of it, and give them only
// at the UserInfo endpoint.
func (p *Provider) readClaims(ctx context.Context, found *discovery, token *oauth2.Token, nonce string) (claims, error) {
	raw, _ := token.Extra("id_token").(string)
	id, err := found.Verifier(&gooidc.Config{ClientID: p.settings.ClientID}).Verify(ctx, raw)
	if err != nil {
		return nil, err
	}
	if id.Nonce != nonce || id.Subject == "" {
		return nil, errors.New("the ID token is not for this sign-in")
	}
	var said claims
	if err := id.Claims(&said); err != nil {
		return nil, err
	}
	complete := said.find(p.groupsClaim()) != nil && said["name"] != nil
	if complete || found.UserInfoEndpoint() == "" {
		return said, nil
	}
	info, err := found.UserInfo(ctx, oauth2.StaticTokenSource(token))
	if err != nil {
		return nil, fmt.Errorf("its UserInfo endpoint failed: %w", err)
	}
	if info.Subject != id.Subject {
		return nil, errors.New("its UserInfo endpoint describes another person")
	}
	return said, info.Claims(&said)
}

func (p *Provider) discover(ctx context.Context) (*discovery, error) {
	if found := p.discovered.Load(); found != nil {
		return found, nil
	}
	provider, err := gooidc.NewProvider(gooidc.ClientContext(ctx, httpClient), p.settings.Issuer)
	if err != nil {
		return nil, refuse.Unavailable.Errorf("%s does not answer as a sign-in provider; try again, or ask an admin to check oidc.issuer: %.300v", p.Name(), err)
	}
	scopes := p.settings.Scopes
	if len(scopes) == 0 {
		var offered struct {
			Scopes []string `json:"scopes_supported"`
		}
		_ = provider.Claims(&offered) // The list is optional.
		scopes = []string{"profile", "email"}
		// Some providers send groups only for this scope, and others refuse it as unknown.
		if slices.Contains(offered.Scopes, "groups") {
			scopes = append(scopes, "groups")
		}
	}
	if !slices.Contains(scopes, gooidc.ScopeOpenID) {
		scopes = append([]string{gooidc.ScopeOpenID}, scopes...)
	}
	found := &discovery{provider, &oauth2.Config{
		ClientID: p.settings.ClientID, ClientSecret: p.secret, Endpoint: provider.Endpoint(), RedirectURL: p.settings.ConsoleURL, Scopes: scopes,
	}}
	p.discovered.Store(found)
	return found, nil
}

func (p *Provider) explainExchange(err error) error {
	refusal, answered := errors.AsType[*oauth2.RetrieveError](err)
	if !answered || refusal.ErrorCode == "" {
		return refuse.Unavailable.Errorf("%s could not finish the sign-in; try again: %.300v", p.Name(), err)
	}
	words := providersWords(refusal.ErrorCode, refusal.ErrorDescription)
	if refusal.ErrorCode == "invalid_client" || refusal.ErrorCode == "unauthorized_client" {
		return refuse.Configuration.Errorf("%s refused this server's client id or secret (%s): ask an admin to check oidc.client_id and oidc.client_secret_env", p.Name(), words)
	}
	return refuse.Unauthenticated.Errorf("%s refused the sign-in's code (%s): sign in again", p.Name(), words)
}

func providersWords(code, description string) string {
	return strings.TrimSuffix(fmt.Sprintf("%.100s: %.300s", code, description), ": ")
}

func derive(purpose, secret string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(purpose+" "+secret)))
}
