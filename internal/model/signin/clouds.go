package signin

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
)

// A Signer adds credentials to a request whose body is given in pieces. It is safe for concurrent use.
type Signer func(ctx context.Context, request *http.Request, body [][]byte) error

// AWS signs requests with Signature Version 4 and the AWS SDK's default credentials.
func AWS(service, region string) Signer {
	signer := v4.NewSigner()
	load := lazy(func(ctx context.Context) (aws.Config, error) {
		return awsconfig.LoadDefaultConfig(ctx, awsconfig.WithRegion(region),
			awsconfig.WithCredentialsCacheOptions(func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = time.Minute }))
	})
	return func(ctx context.Context, request *http.Request, body [][]byte) error {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		cfg, err := load(ctx)
		if err != nil {
			return err
		}
		credentials, err := cfg.Credentials.Retrieve(ctx)
		if err != nil {
			return err
		}
		hash := sha256.New()
		for _, piece := range body {
			hash.Write(piece)
		}
		return signer.SignHTTP(ctx, credentials, request, hex.EncodeToString(hash.Sum(nil)), service, region, time.Now())
	}
}

// Google gives tokens from Application Default Credentials.
func Google() Token {
	load := lazy(func(context.Context) (oauth2.TokenSource, error) {
		// The source keeps this context for every refresh, so it cannot be one request's.
		ctx := context.WithValue(context.Background(), oauth2.HTTPClient, &http.Client{Timeout: timeout})
		return google.DefaultTokenSource(ctx, "https://www.googleapis.com/auth/cloud-platform")
	})
	return func(ctx context.Context) (string, error) {
		source, err := load(ctx)
		if err != nil {
			return "", err
		}
		token, err := source.Token()
		if err != nil {
			return "", err
		}
		return token.AccessToken, nil
	}
}

// Azure gives Microsoft Entra tokens for a scope from the Azure SDK's default credential.
func Azure(scope string) Token {
	load := lazy(func(context.Context) (*azidentity.DefaultAzureCredential, error) {
		return azidentity.NewDefaultAzureCredential(nil)
	})
	// The credential that runs `az` has no cache of its own.
	cache := &Cache{fetch: func(ctx context.Context) (string, time.Time, error) {
		credential, err := load(ctx)
		if err != nil {
			return "", time.Time{}, err
		}
		token, err := credential.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{scope}})
		return token.Token, token.ExpiresOn.Add(-2 * time.Minute), err
	}}
	return cache.Get
}
