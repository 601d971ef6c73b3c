// Package bustest runs a NATS server that other processes can reach, for tests and benchmarks.
package bustest

import (
	"crypto/rand"
	"fmt"
	"net/url"
	"strconv"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// Server is a NATS server with JetStream on a loopback port.
type Server struct {
	// URL holds its token.
	URL string

	server *server.Server
}

// Listen starts a server that keeps its data in dir. An empty address picks a port and a token. The URL of an earlier
// server brings one back in its place.
func Listen(dir, address string) (*Server, error) {
	options := &server.Options{
		StoreDir: dir, Host: "127.0.0.1", Port: server.RANDOM_PORT, Authorization: rand.Text(), JetStream: true, NoSigs: true, NoLog: true,
	}
	if address != "" {
		earlier, err := url.Parse(address)
		if err == nil {
			options.Authorization = earlier.User.Username()
			options.Port, err = strconv.Atoi(earlier.Port())
		}
		if err != nil {
			return nil, fmt.Errorf("start NATS: %w", err)
		}
	}
	s, err := server.NewServer(options)
	if err != nil {
		return nil, fmt.Errorf("start NATS: %w", err)
	}
	s.Start()
	if !s.JetStreamEnabled() || !s.ReadyForConnections(10*time.Second) {
		s.Shutdown()
		return nil, fmt.Errorf("NATS did not start in %s", dir)
	}
	return &Server{URL: fmt.Sprintf("nats://%s@%s", options.Authorization, s.Addr()), server: s}, nil
}

// Close returns once the server has stopped.
func (s *Server) Close() {
	s.server.Shutdown()
	s.server.WaitForShutdown()
}
