package model

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/core/failure"
	"github.com/piharness/pi-harness/internal/model/signin"
)

// credentials are where a model with no fixed key gets one for each request. At most one source is set.
type credentials struct {
	command *signin.Cache
	token   signin.Token
	signer  signin.Signer
	// advice says what to do when they are missing or refused.
	advice string
}

// newCredentials returns nil for a model that has a fixed key or needs none.
func newCredentials(m config.Model, dir string) *credentials {
	switch {
	case m.APIKeyCommand != "":
		return &credentials{command: signin.Command(m.APIKeyCommand, dir), advice: "check its api_key_command"}
	case m.APIKeyEnv != "":
		return nil
	case m.Provider == config.Bedrock:
		service := "bedrock"
		if onMantle(m) {
			service = "bedrock-mantle"
		}
		return &credentials{signer: signin.AWS(service, m.Region), advice: "sign in to AWS, as with `aws sso login`, and check that the role may invoke this model"}
	case m.Provider == config.Vertex:
		return &credentials{token: signin.Google(), advice: "run `gcloud auth application-default login` or set GOOGLE_APPLICATION_CREDENTIALS, and check the account's Vertex AI role"}
	case m.Provider == config.Azure:
		scope := "https://cognitiveservices.azure.com/.default"
		if strings.Contains(m.BaseURL, ".services.ai.azure.com") {
			scope = "https://ai.azure.com/.default"
		}
		return &credentials{token: signin.Azure(scope), advice: "run `az login` or set AZURE_OPENAI_API_KEY, and check the identity's role on the resource"}
	}
	return nil
}

// setKey puts a key in the header where the endpoint looks for it.
func (e *endpoint) setKey(header http.Header, key string) {
	messages := e.API == config.AnthropicMessages
	switch {
	case key == "":
	case e.API == config.Gemini && e.Provider == "":
		header.Set("X-Goog-Api-Key", key)
	case e.Provider == config.Azure && !messages:
		header.Set("Api-Key", key)
	case !messages, e.APIKeyEnv == config.AnthropicAuthToken, e.Provider == config.Bedrock, e.Provider == config.Vertex:
		bearer(header, key)
	default:
		header.Set("X-Api-Key", key)
		// A command's key is usually for a gateway, which may read either header.
		if e.APIKeyCommand != "" && e.url.Host != "api.anthropic.com" {
			bearer(header, key)
		}
	}
}

// signedIn adds fresh credentials to the request, and returns a copy of the endpoint that hides them in errors.
func (e *endpoint) signedIn(ctx context.Context, request *http.Request, body net.Buffers) (*endpoint, error) {
	c := e.credentials
	request.Header, request.URL = request.Header.Clone(), new(*request.URL)
	var secret string
	var err error
	switch {
	case c.command != nil:
		secret, err = c.command.Get(ctx)
		e.setKey(request.Header, secret)
	case c.token != nil:
		secret, err = c.token(ctx)
		bearer(request.Header, secret)
	default:
		err = c.signer(ctx, request, body)
		secret = request.Header.Get("X-Amz-Security-Token")
	}
	// A token service that cannot be reached may come back. AWS also tries its metadata address when there are no credentials at all.
	if _, network := errors.AsType[*url.Error](err); network && c.token != nil {
		return nil, e.fail(failure.Transient, failure.ModelUnreachable, "could not sign in (%s)", e.quote(err.Error()))
	}
	if err != nil {
		return nil, e.fail(failure.Fatal, failure.ModelAuth, "could not sign in (%s); %s", e.quote(err.Error()), c.advice)
	}
	signed := *e
	signed.secrets = append(slices.Clip(e.secrets), secret)
	return &signed, nil
}
