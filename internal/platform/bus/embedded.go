package bus

import (
	"fmt"
	"os"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// Embedded is a NATS server with JetStream, inside this process.
type Embedded struct {
	server *server.Server
}

// Embed starts a server that keeps its data in dir and listens on no port.
func Embed(dir string) (*Embedded, error) {
	options := &server.Options{StoreDir: dir, DontListen: true, JetStream: true, NoSigs: true, NoLog: true}
	if err := os.MkdirAll(options.StoreDir, 0o700); err != nil {
		return nil, fmt.Errorf("start NATS: %w", err)
	}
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
	return Connect("", nats.InProcessServer(e.server))
}

// Close returns once the server has stopped.
func (e *Embedded) Close() {
	e.server.Shutdown()
	e.server.WaitForShutdown()
}
