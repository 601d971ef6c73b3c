package standin

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/stretchr/testify/require"
)

const (
	// AppID is that of the App, whose login is AppLogin.
	AppID    = 4242
	AppLogin = Bot + "[bot]"

	// HourlyLimit is GitHub's for a user or a small installation.
	HourlyLimit = 5000
)

// GitHub stands in for GitHub Enterprise Server. Any request or reply that breaks GitHub's OpenAPI description, or its
// GraphQL schema, fails the test.
type GitHub struct {
	*Server
	// AppKey is the App's private key, in PEM.
	AppKey string

	options GitHubOptions
	key     *rsa.PrivateKey
	// installationTokens has the repositories that each token is limited to, if it is.
	installationTokens map[string][]any
}

// GitHubOptions turn on limits that some accounts have.
type GitHubOptions struct {
	// NoDrafts is a plan without draft pull requests.
	NoDrafts bool
	// FineGrained is a token that cannot read check runs.
	FineGrained bool
}

// StartGitHub serves until the test ends.
func StartGitHub(t testing.TB, options GitHubOptions) *GitHub {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	g := &GitHub{options: options, key: key, installationTokens: map[string][]any{}}
	g.AppKey = string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
	var mux *http.ServeMux
	g.Server, mux = start(t, g)
	for route, handle := range g.routes() {
		described, err := describe(route)
		require.NoError(t, err)
		pattern := strings.Replace(strings.Replace(route, "REPO", "/repos/{owner}/{repo}", 1), " ", " /api/v3", 1)
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { g.serveREST(w, r, described, handle) })
	}
	mux.HandleFunc("POST /api/graphql", g.serveGraph)
	mux.HandleFunc("GET /storage/{job_id}", g.serveLog)
	return g
}

// ExpireTokens ends the App's installation tokens, as an hour does.
func (g *GitHub) ExpireTokens() {
	defer g.locked()()
	clear(g.installationTokens)
}

func refusal(status int, message string) (int, any) {
	return status, object{"message": message, "documentation_url": "https://docs.github.com/rest"}
}

func notFound() (int, any) { return refusal(http.StatusNotFound, "Not Found") }

func bearer(r *http.Request) string {
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}

func (g *GitHub) serveREST(w http.ResponseWriter, r *http.Request, described operation, handle handler) {
	sent, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	c := &call{Request: r, header: w.Header()}
	_ = json.Unmarshal(sent, &c.body) // The check below finds what is wrong with it.
	r.Body = io.NopCloser(bytes.NewReader(sent))
	if err := described.checkRequest(r, c.body); err != nil {
		g.t.Errorf("the request %s %s breaks GitHub's description: %.2000v", r.Method, r.URL, err)
	}

	g.mu.Lock()
	status, value := g.answer(c, handle)
	g.mu.Unlock()
	c.header.Set("Content-Type", "application/json; charset=utf-8")
	body, err := described.finishReply(r, status, c.header, value)
	if err != nil {
		g.t.Errorf("the reply to %s %s breaks GitHub's description: %.2000v", r.Method, r.URL, err)
	}
	if r.Method == http.MethodGet && status == http.StatusOK {
		// GitHub's ETags change with the token.
		tag := fmt.Sprintf(`W/"%x"`, sha256.Sum256(append([]byte(bearer(r)), body...)))
		c.header.Set("ETag", tag)
		if r.Header.Get("If-None-Match") == tag {
			status, body = http.StatusNotModified, nil
		}
	}
	g.count(status)
	w.WriteHeader(status)
	_, _ = w.Write(body)
}

func (g *GitHub) count(status int) {
	defer g.locked()()
	if status == http.StatusNotModified {
		g.traffic.Free++
	} else {
		g.traffic.Counted++
	}
}

// answer checks the token and the rate limit, finds what the path names, and calls the handler.
func (g *GitHub) answer(c *call, handle handler) (int, any) {
	c.self = g.caller(c.Request)
	if c.self == "" {
		return refusal(http.StatusUnauthorized, "Bad credentials")
	}
	if time.Now().Before(g.limitEnd) {
		g.traffic.Limited++
		c.header.Set("X-RateLimit-Limit", strconv.Itoa(HourlyLimit))
		c.header.Set("X-RateLimit-Remaining", "0")
		c.header.Set("X-RateLimit-Reset", fmt.Sprint(g.limitEnd.Unix()))
		return refusal(http.StatusForbidden, "API rate limit exceeded")
	}
	if owner := c.PathValue("owner"); owner != "" {
		c.repo = g.repos[owner+"/"+c.PathValue("repo")]
		if c.repo == nil {
			return notFound()
		}
	}
	if number := c.id("issue_number") + c.id("pull_number"); number != 0 {
		c.item = find(c.repo.items, func(i *item) bool { return i.number == number && (i.pull || c.id("pull_number") == 0) })
		if c.item == nil {
			return notFound()
		}
	}
	return handle(c)
}

// caller returns the login that a request acts as, or nothing if its token is not good for that path.
func (g *GitHub) caller(r *http.Request) string {
	token := bearer(r)
	if strings.HasPrefix(r.URL.Path, "/api/v3/app") || strings.HasSuffix(r.URL.Path, "/installation") {
		claims := new(jwt.RegisteredClaims)
		_, err := jwt.ParseWithClaims(token, claims, func(*jwt.Token) (any, error) { return &g.key.PublicKey, nil },
			jwt.WithValidMethods([]string{"RS256"}), jwt.WithIssuer(strconv.Itoa(AppID)), jwt.WithIssuedAt(), jwt.WithExpirationRequired())
		if err != nil || time.Until(claims.ExpiresAt.Time) > 10*time.Minute {
			return ""
		}
		return AppLogin
	}
	if _, ok := g.installationTokens[token]; ok {
		return AppLogin
	}
	if token == Token {
		return Bot
	}
	return ""
}

func (g *GitHub) mayUseGit(r *repo, password string) bool {
	only, ok := g.installationTokens[password]
	_, name, _ := strings.Cut(r.name, "/")
	return password == Token || ok && (len(only) == 0 || slices.Contains(only, any(name)))
}

func (g *GitHub) number(r *repo, _ bool) int64 { return int64(len(r.items)) + 1 }

func (g *GitHub) commented(on *item) { on.updated = time.Now() }

func (g *GitHub) delivery(r *repo, e event, secret string) (http.Header, []byte) {
	payload := object{"repository": g.showRepo(r)}
	var kind string
	switch {
	case e.branch != "":
		kind, payload["ref"] = "push", "refs/heads/"+e.branch
	case e.check != nil && e.check.log != "":
		kind, payload["check_run"] = "check_run", g.showCheckRun(e.check)
	case e.check != nil:
		kind, payload["sha"] = "status", e.check.commit
	case e.note != nil && e.note.kind == plain:
		kind, payload["issue"] = "issue_comment", g.showIssue(r, e.item)
	case e.note != nil:
		kind, payload["pull_request"] = "pull_request_review", g.showPullBriefly(r, e.item)
	case e.item.pull:
		kind, payload["pull_request"] = "pull_request", g.showPullBriefly(r, e.item)
	default:
		kind, payload["issue"] = "issues", g.showIssue(r, e.item)
	}
	body, mac := encode(payload), hmac.New(sha256.New, []byte(secret))
	mac.Write(body)
	return http.Header{"Content-Type": {"application/json"}, "X-Github-Event": {kind}, "X-Hub-Signature-256": {fmt.Sprintf("sha256=%x", mac.Sum(nil))}}, body
}

// serveLog stands for the storage service that a log's download is redirected to.
func (g *GitHub) serveLog(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") != "" {
		g.t.Error("the token was sent to the storage service")
	}
	defer g.locked()()
	for _, repo := range g.repos {
		if job := repo.job((&call{Request: r}).id("job_id")); job != nil {
			for line := range strings.Lines(job.log + "\n##[error]Process completed with exit code 1.\nPost job cleanup.\n") {
				_, _ = io.WriteString(w, "2020-01-01T00:00:00.0000000Z "+line)
			}
		}
	}
}
