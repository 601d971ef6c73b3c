package systems

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"time"

	restate "github.com/restatedev/sdk-go"
	"github.com/restatedev/sdk-go/server"

	"github.com/piharness/pi-harness/test/fleet"
)

// RestateOptions are what the failover benchmark changes.
type RestateOptions struct {
	// Balanced puts two replicas of the application behind a TCP balancer.
	Balanced bool
	// Retry is the wait before an interrupted invocation is first tried again. Zero is Restate's default.
	Retry time.Duration
}

// StartRestate starts one Restate server and the application that it invokes.
func StartRestate(ctx context.Context, site *Site, options RestateOptions) (*System, error) {
	s := &System{Name: "Restate", site: site}
	return s.ready(s.startRestate(ctx, options))
}

func (s *System) startRestate(ctx context.Context, options RestateOptions) error {
	application, err := s.spawnAgent("restate", "")
	if err != nil {
		return err
	}
	deployment := application.Address
	if options.Balanced {
		if _, err := s.spawnAgent("restate", ""); err != nil {
			return err
		}
		deployment, err = s.balance(s.Processes)
		if err != nil {
			return err
		}
	}
	// Restate's server is the application's durable store.
	if s.site.RoundTrip > 0 {
		deployment, err = s.distant("tcp", deployment)
		if err != nil {
			return err
		}
	}
	ingress, admin, err := s.spawnRestateServer(options)
	if err != nil {
		return err
	}
	s.Submit = poster("http://" + ingress + "/Agent/run")
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for ; ; time.Sleep(50 * time.Millisecond) {
		err := post(ctx, "http://"+admin+"/deployments", "application/json", fmt.Sprintf(`{"uri":"http://%s"}`, deployment))
		if err == nil {
			err = post(ctx, "http://"+ingress+"/Agent/ready", "application/octet-stream", "?")
		}
		if err == nil || ctx.Err() != nil {
			return err
		}
	}
}

func (s *System) spawnRestateServer(options RestateOptions) (ingress, admin string, err error) {
	root, err := fleet.Root()
	if err != nil {
		return "", "", err
	}
	programs, _ := filepath.Glob(filepath.Join(root, ".tools/restate/node_modules/@restatedev/restate-server-*/bin/restate-server"))
	if len(programs) == 0 {
		return "", "", errors.New("its server is not installed: run `make bench-peers`")
	}
	dir, err := s.site.NewDir("restate")
	if err != nil {
		return "", "", err
	}
	ingress, admin = fleet.FreeAddress(), fleet.FreeAddress()
	text := fmt.Sprintf(`base-dir = %q
disable-telemetry = true
log-filter = "warn"
default-num-partitions = %d
listen-mode = "tcp"
bind-ip = "127.0.0.1"
advertised-host = "127.0.0.1"
bind-address = %q
ingress.bind-address = %q
admin.bind-address = %q
`, dir, s.site.RestatePartitions, fleet.FreeAddress(), ingress, admin)
	if options.Retry > 0 {
		text += fmt.Sprintf("default-retry-policy.initial-interval = %q\n", options.Retry)
	}
	path := filepath.Join(dir, "restate.toml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		return "", "", err
	}
	_, err = s.spawn("restate-server", admin, programs[0], "--no-logo", "--config-file", path)
	return ingress, admin, err
}

// balance sends each connection to the first of two replicas that takes it, with none of a real balancer's delay.
func (s *System) balance(replicas []*fleet.Process) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	s.stops = append(s.stops, func() { _ = listener.Close() })
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // Replicas are killed.
		_ = to.Close()
	}
	go func() {
		for front, err := listener.Accept(); err == nil; front, err = listener.Accept() {
			back, err := net.Dial("tcp", replicas[0].Address)
			if err != nil {
				back, err = net.Dial("tcp", replicas[1].Address)
			}
			if err != nil {
				_ = front.Close()
				continue
			}
			go pipe(back, front)
			go pipe(front, back)
		}
	}()
	return listener.Addr().String(), nil
}

// serveRestate serves a plain service, the cheapest kind, on a two-way stream, so that nothing is replayed.
func serveRestate(a *agent, address string) error {
	run := func(ctx restate.Context, goal []byte) ([]byte, error) {
		answer, err := a.run(string(goal), func(_ string, step func(context.Context) (string, error)) (string, error) {
			record, err := restate.Run(ctx, func(ctx restate.RunContext) ([]byte, error) {
				text, err := step(ctx)
				return []byte(text), err
			}, restate.WithBinary)
			if err != nil {
				return "", err
			}
			return string(record), nil
		})
		return []byte(answer), err
	}
	ready := func(_ restate.Context, question []byte) ([]byte, error) { return question, nil }
	service := restate.NewService("Agent").
		Handler("run", restate.NewServiceHandler(run, restate.WithBinary)).
		Handler("ready", restate.NewServiceHandler(ready, restate.WithBinary))
	log := slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})
	endpoint := server.NewRestate().WithLogger(log, true).Bind(service)
	// The SDK compiles its WebAssembly core at the first invocation, even a malformed one. That would otherwise count
	// towards a standby's failover.
	handler, err := endpoint.Handler()
	if err != nil {
		return err
	}
	first := httptest.NewRequest(http.MethodPost, "/invoke/Agent/ready", nil)
	first.ProtoMajor, first.Header = 2, http.Header{"Content-Type": {"text/plain"}}
	handler(httptest.NewRecorder(), first)
	return endpoint.Start(context.Background(), address)
}
