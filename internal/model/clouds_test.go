package model_test

import (
	"bytes"
	"crypto"
	"crypto/hmac"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/smithy-go/eventstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/core/failure"
	"github.com/piharness/pi-harness/internal/scripted"
)

// Each cloud here is a stand-in on loopback, in front of the scripted model. The tests give every SDK credentials
// that it finds first, so that none looks for a metadata service.

func listen(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// withoutAccounts hides whatever accounts this machine has.
func withoutAccounts(t *testing.T) {
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if regexp.MustCompile(`^(AWS|GOOGLE|AZURE|IDENTITY|MSI)_`).MatchString(name) {
			t.Setenv(name, "")
			require.NoError(t, os.Unsetenv(name))
		}
	}
	t.Setenv("HOME", t.TempDir())
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
}

// claudeInACloud checks the form that Bedrock and Vertex want, and returns the scripted model's answer.
func claudeInACloud(t *testing.T, body []byte, version string) *httptest.ResponseRecorder {
	var request map[string]any
	assert.NoError(t, json.Unmarshal(body, &request))
	assert.Equal(t, version, request["anthropic_version"])
	assert.NotContains(t, request, "model")
	assert.NotContains(t, request, "cache_control")
	assert.Equal(t, strings.HasPrefix(version, "vertex"), request["stream"] != nil)
	assert.Equal(t, 2, bytes.Count(body, []byte("cache_control")), "the system prompt and the newest block")
	assert.True(t, bytes.HasSuffix(body, []byte(`"cache_control":{"type":"ephemeral"}}]}]}`)))
	request["stream"], request["model"] = true, "scripted"
	body, _ = json.Marshal(request)
	answer := httptest.NewRecorder()
	plain := httptest.NewRequest(http.MethodPost, "/messages", bytes.NewReader(body))
	plain.Header.Set("Anthropic-Version", "2023-06-01")
	scripted.Handler(thoughtfulCall).ServeHTTP(answer, plain)
	assert.Equal(t, http.StatusOK, answer.Code, answer.Body.String())
	return answer
}

// signedByAWS works out a Signature Version 4 without the SDK's help.
func signedByAWS(r *http.Request, body []byte, scope, secret string) bool {
	match := regexp.MustCompile(`^AWS4-HMAC-SHA256 Credential=AKID/(\d{8}/` + scope + `/aws4_request), SignedHeaders=(\S*host\S*), Signature=(\w+)$`).
		FindStringSubmatch(r.Header.Get("Authorization"))
	if match == nil {
		return false
	}
	r.Header.Set("Host", r.Host)
	headers := ""
	for name := range strings.SplitSeq(match[2], ";") {
		headers += name + ":" + r.Header.Get(name) + "\n"
	}
	path := strings.NewReplacer("%", "%25", ":", "%3A").Replace(r.URL.EscapedPath())
	canonical := fmt.Sprintf("POST\n%s\n\n%s\n%s\n%x", path, headers, match[2], sha256.Sum256(body))
	toSign := fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", r.Header.Get("X-Amz-Date"), match[1], sha256.Sum256([]byte(canonical)))
	key := []byte("AWS4" + secret)
	for _, part := range append(strings.Split(match[1], "/"), toSign) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(part))
		key = mac.Sum(nil)
	}
	return fmt.Sprintf("%x", key) == match[3]
}

func writeAWSEvent(t *testing.T, w io.Writer, kind, name string, payload any) {
	message := eventstream.Message{}
	message.Headers.Set(":message-type", eventstream.StringValue(kind))
	message.Headers.Set(":"+kind+"-type", eventstream.StringValue(name))
	message.Payload, _ = json.Marshal(payload)
	assert.NoError(t, eventstream.NewEncoder().Encode(w, message))
}

func TestBedrockGetsSignedRequests(t *testing.T) {
	withoutAccounts(t)
	const arn = "arn:aws:bedrock:eu-west-1:1:application-inference-profile/abc"
	var throttled atomic.Bool
	address := listen(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		assert.Equal(t, "/model/"+strings.ReplaceAll(arn, "/", "%2F")+"/invoke-with-response-stream", r.URL.EscapedPath())
		switch {
		case !signedByAWS(r, body, "eu-west-1/bedrock", "right"):
			http.Error(w, `{"message":"The signature does not match: `+r.Header.Get("X-Amz-Security-Token")+`"}`, http.StatusForbidden)
		case throttled.Load():
			writeAWSEvent(t, w, "exception", "throttlingException", map[string]string{"message": "Too many tokens, please wait."})
		default:
			for line := range strings.Lines(claudeInACloud(t, body, "bedrock-2023-05-31").Body.String()) {
				if data, found := strings.CutPrefix(line, "data: "); found {
					writeAWSEvent(t, w, "event", "chunk", map[string][]byte{"bytes": []byte(data)})
				}
			}
		}
	})
	text := fmt.Sprintf("models: {default: {provider: bedrock, base_url: %q, model: %q}}", address, arn)
	profiles := filepath.Join(t.TempDir(), "credentials")
	require.NoError(t, os.WriteFile(profiles, []byte("[work]\naws_access_key_id=AKID\naws_secret_access_key=right\n"+
		"[stale]\naws_access_key_id=AKID\naws_secret_access_key=wrong\naws_session_token=session-secret\n"), 0o600))
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", profiles)
	t.Setenv("AWS_CONFIG_FILE", os.DevNull)

	_, err := registry(t, text).Settings("default")
	assert.ErrorContains(t, err, "AWS_REGION")
	t.Setenv("AWS_REGION", "eu-west-1")

	t.Setenv("AWS_PROFILE", "stale")
	refused := failureOf(t, converse(t, registry(t, text), user("go")))
	assert.Equal(t, failure.ModelAuth, refused.Reason)
	assert.Contains(t, refused.Message, "aws sso login")
	assert.NotContains(t, refused.Message, "session-secret")

	t.Setenv("AWS_PROFILE", "work")
	c := converse(t, registry(t, text), user(strings.Repeat("go ", 20_000)))
	assert.Len(t, work(t, c, 3), 9)
	assert.Equal(t, "aws.bedrock", c.Provider())
	throttled.Store(true)
	assert.Equal(t, failure.ModelRateLimited, failureOf(t, c).Reason)
}

func TestVertexGetsATokenForAServiceAccount(t *testing.T) {
	withoutAccounts(t)
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	var issued atomic.Int32
	tokens := listen(t, func(w http.ResponseWriter, r *http.Request) {
		assertion := r.FormValue("assertion")
		dot := strings.LastIndex(assertion, ".")
		signature, _ := base64.RawURLEncoding.DecodeString(assertion[dot+1:])
		digest := sha256.Sum256([]byte(assertion[:dot]))
		assert.NoError(t, rsa.VerifyPKCS1v15(&key.PublicKey, crypto.SHA256, digest[:], signature))
		// The first token is about to expire, and the second lasts.
		n := issued.Add(1)
		_, _ = fmt.Fprintf(w, `{"access_token":"token-%d","token_type":"Bearer","expires_in":%d}`, n, 1+3600*(n-1))
	})
	account, _ := json.Marshal(map[string]string{
		"type": "service_account", "client_email": "test@example.invalid", "token_uri": tokens,
		"private_key": string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})),
	})
	file := filepath.Join(t.TempDir(), "account.json")
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", file)
	address := listen(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, fmt.Sprint("Bearer token-", issued.Load()), r.Header.Get("Authorization"))
		body, _ := io.ReadAll(r.Body)
		switch strings.TrimPrefix(r.URL.Path, "/v1/projects/acme/locations/global") {
		case "/publishers/anthropic/models/claude-sonnet-5-5:streamRawPredict":
			_, _ = claudeInACloud(t, body, "vertex-2023-10-16").Body.WriteTo(w)
		case "/endpoints/openapi/chat/completions":
			assert.Contains(t, string(body), `"model":"google/gemini-4-carbon"`)
			_, _ = io.WriteString(w, events(chatStop))
		default:
			http.NotFound(w, r)
		}
	})
	text := "models: {default: {provider: vertex, project: acme, base_url: '" + address + "', model: %s}}"
	c := converse(t, registry(t, fmt.Sprintf(text, "claude-sonnet-5-5")), user("go"))
	assert.Contains(t, failureOf(t, c).Message, "gcloud auth")

	require.NoError(t, os.WriteFile(file, account, 0o600))
	work(t, c, 3)
	assert.EqualValues(t, 2, issued.Load())
	work(t, converse(t, registry(t, fmt.Sprintf(text, "gemini-4-carbon")), user("go")), 1)
}

func TestAzureGetsAnEntraTokenOrItsKey(t *testing.T) {
	withoutAccounts(t)
	t.Setenv("AZURE_TOKEN_CREDENTIALS", "ManagedIdentityCredential")
	t.Setenv("IDENTITY_HEADER", "proof")
	t.Setenv("IDENTITY_ENDPOINT", listen(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, []string{"proof", "https://cognitiveservices.azure.com"}, []string{r.Header.Get("X-Identity-Header"), r.FormValue("resource")})
		_, _ = fmt.Fprintf(w, `{"access_token":"entra","token_type":"Bearer","expires_on":"%d"}`, time.Now().Add(time.Hour).Unix())
	}))
	seen := make(chan string, 1)
	t.Setenv("AZURE_OPENAI_ENDPOINT", listen(t, func(w http.ResponseWriter, r *http.Request) {
		seen <- strings.Join([]string{r.URL.Path, r.Header.Get("Authorization"), r.Header.Get("Api-Key"), r.Header.Get("X-Api-Key")}, "|")
		scripted.Handler(thoughtfulCall).ServeHTTP(w, r)
	})+"/")
	for _, c := range []struct{ key, model, want string }{
		{"", "gpt-6.2-sol", "/openai/v1/responses|Bearer entra||"},
		{"", "claude-sonnet-5-5", "/anthropic/v1/messages|Bearer entra||"},
		{"key", "gpt-6.2-sol", "/openai/v1/responses||key|"},
		{"key", "claude-sonnet-5-5", "/anthropic/v1/messages|||key"},
	} {
		t.Setenv("AZURE_OPENAI_API_KEY", c.key)
		work(t, converse(t, registry(t, "models: {default: {provider: azure, model: "+c.model+"}}"), user("go")), 1)
		assert.Equal(t, c.want, <-seen)
	}
}
