// Package standin has stand-ins for GitHub and GitLab, written from their API documentation.
//
// Both keep issues, pull requests and checks in one model, and serve real git repositories. Tests act as people through
// a Server's methods, and the product acts as the account Bot through the forge's API.
package standin

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"
)

const (
	// Bot is the product's account, and Token its token.
	Bot   = "bot"
	Token = "made-up-forge-token"

	// maxPage is far below a real forge's, so that short tests meet paging.
	maxPage = 10
)

type object = map[string]any

// Server is a stand-in for one forge.
type Server struct {
	URL string

	t       testing.TB
	dialect dialect
	dir     string
	sending sync.WaitGroup

	mu       sync.Mutex
	repos    map[string]*repo
	people   []string
	lastID   int64
	traffic  Traffic
	limitEnd time.Time
}

// dialect is what differs between the forges outside their API routes. The server's lock is held for each call.
type dialect interface {
	// mayUseGit reports whether a password gives access to a repository.
	mayUseGit(r *repo, password string) bool
	// number returns that of a new issue or pull request.
	number(r *repo, pull bool) int64
	// commented records a comment in its item's update time.
	commented(on *item)
	// delivery describes an event to a webhook.
	delivery(r *repo, e event, secret string) (http.Header, []byte)
}

// Traffic counts API requests.
type Traffic struct {
	// Counted are those that count against the rate limit, and Free those answered with 304.
	Counted, Free int
	// Limited are those refused for the rate limit.
	Limited int
}

func start(t testing.TB, d dialect) (*Server, *http.ServeMux) {
	s := &Server{t: t, dialect: d, dir: t.TempDir(), repos: map[string]*repo{}, people: []string{Bot}}
	// Past 32 bits, as real ids are.
	s.lastID = 1 << 32
	mux := http.NewServeMux()
	mux.HandleFunc("/", s.serveGit)
	server := httptest.NewServer(mux)
	s.URL = server.URL
	t.Cleanup(func() { server.Close(); s.sending.Wait() })
	return s, mux
}

func (s *Server) locked() (unlock func()) {
	s.mu.Lock()
	return s.mu.Unlock
}

func (s *Server) newID() int64 {
	s.lastID++
	return s.lastID
}

// Traffic returns the counts so far.
func (s *Server) Traffic() Traffic {
	defer s.locked()()
	return s.traffic
}

// RateLimit refuses every API request for a time.
func (s *Server) RateLimit(duration time.Duration) {
	defer s.locked()()
	s.limitEnd = time.Now().Add(duration).Truncate(time.Second).Add(time.Second)
}

// event is something that a webhook hears of: a change to an item, a comment on it, a check or a push.
type event struct {
	item   *item
	note   *note
	check  *check
	branch string
}

// notify sends an event once, as the real forges do, whatever the answer.
func (s *Server) notify(r *repo, e event) {
	if r.hookURL == "" {
		return
	}
	header, body := s.dialect.delivery(r, e, r.hookSecret)
	address := r.hookURL
	s.sending.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
		if err != nil {
			s.t.Errorf("send a webhook: %v", err)
			return
		}
		request.Header = header
		if response, err := http.DefaultClient.Do(request); err == nil {
			_ = response.Body.Close()
		}
	})
}

// call is one API request.
type call struct {
	*http.Request
	// header is the reply's.
	header http.Header
	body   object
	repo   *repo
	// item is the issue or pull request in the path, if there is one.
	item *item
	// self is the caller's login.
	self string
}

func (c *call) query(name string) string { return c.URL.Query().Get(name) }

func (c *call) text(field string) string {
	text, _ := c.body[field].(string)
	return text
}

func (c *call) id(name string) int64 {
	id, _ := strconv.ParseInt(c.PathValue(name), 10, 64)
	return id
}

// handler returns a status and the reply's JSON. It runs with the server's lock held.
type handler func(*call) (int, any)

// page returns the part of a list that was asked for, each as JSON, and links to the next part.
func page[T any](c *call, all []T, show func(T) object) []any {
	size, _ := strconv.Atoi(c.query("per_page"))
	if size <= 0 || size > maxPage {
		size = maxPage
	}
	number, _ := strconv.Atoi(c.query("page"))
	number = max(number, 1)
	if number*size < len(all) {
		query := c.URL.Query()
		query.Set("page", strconv.Itoa(number+1))
		next := url.URL{Scheme: "http", Host: c.Host, Path: c.URL.Path, RawPath: c.URL.RawPath, RawQuery: query.Encode()}
		c.header.Set("Link", fmt.Sprintf(`<%s>; rel="next"`, &next))
	}
	shown := []any{}
	for _, one := range all[min((number-1)*size, len(all)):min(number*size, len(all))] {
		shown = append(shown, show(one))
	}
	return shown
}

func where[T any](all []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(one T) bool { return !keep(one) })
}

// find returns nil if there is no match.
func find[T any](all []*T, matches func(*T) bool) *T {
	if i := slices.IndexFunc(all, matches); i >= 0 {
		return all[i]
	}
	return nil
}

func encode(value any) []byte {
	data, _ := json.Marshal(value) // It holds only maps, lists, strings and numbers.
	return data
}
