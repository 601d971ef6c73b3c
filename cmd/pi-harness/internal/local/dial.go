package local

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	piharness "github.com/piharness/pi-harness/clients/go"
)

// Dial returns a client of whichever server has the folder, across restarts and changes of port.
// With restartLast, a call that finds no server starts one.
func (h Home) Dial(restartLast bool, options ...piharness.Option) (*piharness.Client, error) {
	link := &link{home: h, restartLast: restartLast, made: time.Now()}
	return piharness.Dial("http://localhost", "", append(options,
		piharness.WithDialOptions(grpc.WithContextDialer(link.dial), grpc.WithPerRPCCredentials(link)))...)
}

// link finds the server for each new connection, and presents that server's token.
type link struct {
	home        Home
	restartLast bool
	made        time.Time
	token       atomic.Value
}

func (l *link) dial(ctx context.Context, _ string) (net.Conn, error) {
	if l.restartLast {
		if err := l.home.restartLast(ctx, l.made); err != nil {
			return nil, err
		}
	}
	record, file, err := l.home.openRecord()
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	if err := stillServing(file); err != nil {
		return nil, err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", record.Address)
	if err != nil {
		return nil, err
	}
	// The server binds its port before it locks its record and unlocks before it lets go. If the lock is held
	// after the connection is made, then the connection is to that server.
	if err := stillServing(file); err != nil {
		_ = conn.Close()
		return nil, err
	}
	l.token.Store(record.Token)
	return conn, nil
}

func (l *link) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": fmt.Sprint("Bearer ", l.token.Load())}, nil
}

func (l *link) RequireTransportSecurity() bool { return false }

// MissingVariables lists what the last server had in its environment and one started from here would lack.
// It is empty while a server runs.
func (h Home) MissingVariables() []string {
	if _, err := h.Running(); !errors.Is(err, ErrNotRunning) {
		return nil
	}
	return h.last().Settings.missing()
}

// restartLast starts a server like the last one. Without that one's keys its tasks would only fail, so it refuses.
// It also does if a person has stopped the server since the given time.
func (h Home) restartLast(ctx context.Context, since time.Time) error {
	if _, err := h.Running(); !errors.Is(err, ErrNotRunning) {
		return err
	}
	if stop, err := os.Stat(h.Path(stoppedMarker)); err == nil && stop.ModTime().After(since) {
		return errors.New("the local server was stopped: `pi-harness serve` starts it again")
	}
	if missing := h.MissingVariables(); len(missing) > 0 {
		return fmt.Errorf("the local server has stopped and this shell lacks its %s: start it with `pi-harness serve` from one that has", strings.Join(missing, ", "))
	}
	configPath, err := h.LastConfig()
	if err == nil {
		_, err = h.Ensure(ctx, configPath)
	}
	return err
}
