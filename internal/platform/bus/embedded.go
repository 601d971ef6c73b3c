package bus

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// Embedded is a NATS server with JetStream, inside this process.
type Embedded struct {
	// URL reaches a server made by Listen, and holds its token. It is empty for one made by Embed.
	URL string

	server *server.Server
}

// Embed starts a server that keeps its data in dir and listens on no port.
func Embed(dir string) (*Embedded, error) {
	return start(&server.Options{StoreDir: dir, DontListen: true})
}

// Listen starts a server that other processes reach on a loopback port, with a token. An empty address picks
// both. The URL of an earlier server brings one back in its place.
func Listen(dir, address string) (*Embedded, error) {
	options := &server.Options{StoreDir: dir, Host: "127.0.0.1", Port: server.RANDOM_PORT, Authorization: rand.Text()}
	if address != "" {
		earlier, err := url.Parse(address)
		if err != nil || earlier.User.Username() == "" {
			return nil, errors.New("start NATS: the address is not the URL of an earlier server")
		}
		if options.Port, err = net.LookupPort("tcp", earlier.Port()); err != nil {
			return nil, fmt.Errorf("start NATS: %w", err)
		}
		options.Authorization = earlier.User.Username()
	}
	embedded, err := start(options)
	if err != nil {
		return nil, err
	}
	embedded.URL = fmt.Sprintf("nats://%s@%s", options.Authorization, embedded.server.Addr())
	return embedded, nil
}

func start(options *server.Options) (*Embedded, error) {
	if err := os.MkdirAll(options.StoreDir, 0o700); err != nil {
		return nil, fmt.Errorf("start NATS: %w", err)
	}
	options.JetStream, options.NoSigs, options.NoLog = true, true, true
	s, err := server.NewServer(options)
	if err != nil {
		return nil, fmt.Errorf("start NATS: %w", err)
	}
	s.Start()
	if !s.JetStreamEnabled() || !s.ReadyForConnections(10*time.Second) {
		s.Shutdown()
		return nil, fmt.Errorf("NATS did not start: check that %s is writable; it is safe to delete", options.StoreDir)
	}
	return &Embedded{server: s}, nil
}

// Connect returns a connection that uses no socket.
func (e *Embedded) Connect() (*nats.Conn, error) {
	return Connect(e.URL, nats.InProcessServer(e.server))
}

// Close returns once the server has stopped.
func (e *Embedded) Close() {
	e.server.Shutdown()
	e.server.WaitForShutdown()
}
