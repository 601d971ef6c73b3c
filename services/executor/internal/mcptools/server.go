// Package mcptools offers the tools of the operator's MCP servers as external tools.
//
// A server is connected when it is first needed and again after it goes away. A call that it may have acted on
// is never sent again.
package mcptools

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/sync/semaphore"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/platform/version"
	"github.com/piharness/pi-harness/internal/tools/hostcmd"
	"github.com/piharness/pi-harness/internal/tools/mcpstdio"
	"github.com/piharness/pi-harness/internal/tools/tool"
	"github.com/piharness/pi-harness/services/executor/internal/tools"
)

const (
	// A package runner may have to fetch the server first.
	connectTimeout = time.Minute
	defaultTimeout = 10 * time.Minute
	maxTools       = 10_000
	maxAdvice      = 2 << 10
)

// Server is one configured MCP server.
type Server struct {
	// Name is its key in the configuration, and Prefix starts the name of each of its tools.
	Name, Prefix string

	config  config.MCPServer
	dir     string
	timeout time.Duration
	log     *slog.Logger
	mask    func(string) string

	// turn is a mutex that a caller can stop waiting for.
	turn       *semaphore.Weighted
	connection *connection
}

// Listing is what a server offered when it was connected.
type Listing struct {
	tools.Registry
	// Advice is the server's own instructions for models.
	Advice string
}

type connection struct {
	session *mcp.ClientSession
	tools   *Listing
	// stale ends when the server goes away or a call fails on the way.
	stale     context.Context
	markStale context.CancelFunc
}

// New returns the configured servers by name. It connects to none.
func New(cfg *config.Config, log *slog.Logger, masker tool.Masker) []*Server {
	var servers []*Server
	for _, name := range slices.Sorted(maps.Keys(cfg.MCP)) {
		servers = append(servers, &Server{
			Name: name, Prefix: "mcp__" + unsafeInName.ReplaceAllString(name, "_") + "__", config: cfg.MCP[name], dir: cmp.Or(cfg.MCP[name].Extension, cfg.Dir),
			timeout: cmp.Or(cfg.Sandbox.Timeout, defaultTimeout), log: log.With("mcp_server", name), mask: masker.Mask, turn: semaphore.NewWeighted(1),
		})
	}
	return servers
}

// Tools returns the tools that the server had when it was connected.
func (s *Server) Tools(ctx context.Context) (*Listing, error) {
	c, err := s.connected(ctx)
	if err != nil {
		return nil, err
	}
	return c.tools, nil
}

func (s *Server) connected(ctx context.Context) (*connection, error) {
	if err := s.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer s.turn.Release(1)
	if s.connection == nil || s.connection.stale.Err() != nil {
		if old := s.connection; old != nil {
			go func() { _ = old.session.Close() }() // it waits for calls in progress
		}
		var err error
		s.connection, err = s.connect(ctx)
		if err != nil {
			return nil, fmt.Errorf("the MCP server %s cannot be reached: %w", s.Name, withoutURL(err))
		}
	}
	return s.connection, nil
}

// Close disconnects, and ends the server's process if it has one.
func (s *Server) Close() {
	_ = s.turn.Acquire(context.Background(), 1) // fails only when its context ends
	defer s.turn.Release(1)
	if s.connection != nil {
		_ = s.connection.session.Close()
		s.connection = nil
	}
}

func (s *Server) connect(ctx context.Context) (*connection, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	session, err := s.openSession(ctx)
	if err != nil {
		return nil, err
	}
	c := &connection{session: session, tools: &Listing{Advice: tool.Clean(tool.Head(strings.TrimSpace(session.InitializeResult().Instructions), maxAdvice))}}
	c.stale, c.markStale = context.WithCancel(context.Background())
	go func() {
		_ = session.Wait() // why it ended reaches whoever was calling
		c.markStale()
	}()
	for remote, err := range session.Tools(ctx, nil) {
		if err == nil && len(c.tools.All()) == maxTools {
			err = fmt.Errorf("it has more than %d tools", maxTools)
		}
		if err != nil {
			_ = session.Close()
			return nil, err
		}
		if _, isObject := remote.InputSchema.(map[string]any); !isObject {
			remote.InputSchema = map[string]any{"type": "object"}
		}
		schema, err := json.Marshal(remote.InputSchema)
		if err == nil {
			err = c.tools.Add(tools.Tool{
				Name: s.localName(remote.Name), Description: tool.Clean(remote.Description), Parameters: string(schema),
				Effect: tool.External, ChecksItself: true, Run: s.caller(remote.Name),
			})
		}
		if err != nil {
			s.log.Warn("an MCP tool is left out", "error", err)
		}
	}
	return c, nil
}

func (s *Server) openSession(ctx context.Context) (*mcp.ClientSession, error) {
	client := mcp.NewClient(&mcp.Implementation{Name: "pi-harness", Version: version.String()}, nil)
	if command := s.config.Command; len(command) > 0 {
		var stderr tool.Tail
		process := hostcmd.New(context.Background(), s.dir, s.config.Env, command[0], command[1:]...)
		process.Stderr = &stderr
		session, err := client.Connect(ctx, mcpstdio.Transport(process), nil)
		// A server that cannot start says why only here.
		if said, _ := tool.End(tool.Clean(s.mask(stderr.Kept())), 1000, 10); err != nil && said != "" {
			s.log.Warn("an MCP server ended before it was ready", "stderr", said)
		}
		return session, err
	}
	web := newHTTPClient(s.config.URL, s.config.Headers)
	attempt, sent := withDelivery(ctx)
	session, err := client.Connect(attempt, &mcp.StreamableClientTransport{Endpoint: s.config.URL, DisableStandaloneSSE: true, HTTPClient: web}, nil)
	if err == nil || !sent.neverRan() {
		return session, err
	}
	// The specification has clients try the older transport when a POST is refused. Its stream ends with its context.
	stream, abort := context.WithCancel(context.Background())
	defer context.AfterFunc(ctx, abort)()
	if session, olderErr := client.Connect(stream, &mcp.SSEClientTransport{Endpoint: s.config.URL, HTTPClient: web}, nil); olderErr == nil {
		return session, nil
	}
	return nil, err
}

var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9_-]`)

// localName fits a name to what providers accept. A name that had to change ends in a hash, so that it stays unique.
func (s *Server) localName(remote string) string {
	const longest, hashDigits = 64, 6
	name := s.Prefix + unsafeInName.ReplaceAllString(remote, "_")
	if len(name) <= longest && strings.HasSuffix(name, remote) {
		return name
	}
	sum := sha256.Sum256([]byte(remote))
	return fmt.Sprintf("%s_%x", tool.Head(name, longest-hashDigits-1), sum[:hashDigits/2])
}
