// Package fleet runs Pi-Harness as real processes on loopback, for the end-to-end and chaos suites and the benchmarks.
package fleet

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/internal/platform/bus/bustest"
	"github.com/piharness/pi-harness/internal/platform/postgres"
	"github.com/piharness/pi-harness/internal/platform/service"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// Services lists the four, in an order in which they can start.
var Services = []string{"checkpoint", "executor", "orchestrator", "gateway"}

// Options describe a fleet.
type Options struct {
	// Bin is a folder from Build, and Dir an empty one for everything that the fleet stores.
	Bin, Dir string
	// Config is the text of harness.yaml.
	Config string
	// OneProcess runs `pi-harness serve` instead of the four binaries.
	OneProcess bool
	// Replicas counts each service's processes. The default is one.
	Replicas map[string]int
	Env      []string
	// Adjust, if set, sees each process before its first start.
	Adjust func(*Fleet, *Process)
}

// Fleet is a running installation.
type Fleet struct {
	Options
	Token string
	// Client calls the first gateway as its admin.
	Client    *piharness.Client
	Processes []*Process
	// Postgres and NATS are nil in one-process mode, where the server has its own.
	Postgres *postgres.Server
	NATS     *bustest.Server
}

// Start returns once the fleet takes tasks.
func Start(ctx context.Context, options Options) (*Fleet, error) {
	f := &Fleet{Options: options, Token: rand.Text() + rand.Text()}
	if err := f.start(ctx); err != nil {
		f.Stop()
		return nil, err
	}
	return f, nil
}

func (f *Fleet) start(ctx context.Context) (err error) {
	if err := os.WriteFile(f.ConfigPath(), []byte(f.Config), 0o600); err != nil {
		return err
	}
	if f.OneProcess {
		p := f.add("serve", 0)
		p.Args = []string{filepath.Join(f.Bin, "pi-harness"), "serve", "--listen", p.Address, "--config", f.ConfigPath()}
		p.DataDir = filepath.Join(f.Dir, "home")
		p.Env, p.Metrics = append(p.Env, "PI_HARNESS_HOME="+p.DataDir, "PI_HARNESS_TOKEN="+f.Token), p.Address
	} else if err := f.layOut(ctx); err != nil {
		return err
	}
	for _, p := range f.Processes {
		if f.Adjust != nil {
			f.Adjust(f, p)
		}
		if err := p.Start(); err != nil {
			return err
		}
	}
	f.Client, err = piharness.Dial(f.Address(), f.Token)
	if err != nil {
		return err
	}
	return f.awaitExecutors(ctx, len(f.Of("executor")))
}

func (f *Fleet) layOut(ctx context.Context) (err error) {
	f.Postgres, err = postgres.Start(ctx, filepath.Join(f.Dir, "postgres"))
	if err != nil {
		return err
	}
	f.NATS, err = bustest.Listen(filepath.Join(f.Dir, "nats"), "")
	if err != nil {
		return err
	}
	credentials, err := service.NewCredentials()
	if err != nil {
		return err
	}
	var checkpoints []string
	for _, service := range Services {
		for i := range max(f.Replicas[service], 1) {
			p := f.add(service, i)
			p.Metrics = FreeAddress()
			p.Args = []string{filepath.Join(f.Bin, "pi-harness-"+service), "--name", p.Name, "--listen", p.Address, "--metrics-listen", p.Metrics, "--config", f.ConfigPath()}
			p.Env = append(p.Env, "PI_HARNESS_CREDENTIAL="+credentials[service], "PI_HARNESS_NATS="+f.NATS.URL, "PI_HARNESS_CHECKPOINT="+strings.Join(checkpoints, ","))
			switch service {
			case "checkpoint":
				checkpoints = append(checkpoints, p.Address)
				p.Env = append(p.Env, "PI_HARNESS_DATABASE_URL="+f.Postgres.URL)
			case "executor":
				p.DataDir = filepath.Join(f.Dir, p.Name)
				p.Args = append(p.Args, "--data-dir", p.DataDir)
			case "gateway":
				p.Args, p.Env = append(p.Args, "--local-sources"), append(p.Env, "PI_HARNESS_TOKEN="+f.Token)
			}
		}
	}
	return nil
}

func (f *Fleet) add(service string, index int) *Process {
	name := fmt.Sprintf("%s-%d", service, index)
	p := &Process{Service: service, Name: name, Address: FreeAddress(), LogPath: filepath.Join(f.Dir, name+".log"), Env: append(CleanEnv(), f.Env...)}
	f.Processes = append(f.Processes, p)
	return p
}

func (f *Fleet) awaitExecutors(ctx context.Context, want int) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for ; ; time.Sleep(10 * time.Millisecond) {
		server, err := f.Client.Access.GetServer(ctx, &harnessv1.GetServerRequest{})
		if len(server.GetExecutors()) >= want {
			return nil
		}
		if ctx.Err() != nil {
			return errors.Join(fmt.Errorf("the fleet did not become ready:\n%s", f.Logs()), err)
		}
	}
}

// ConfigPath is the fleet's harness.yaml.
func (f *Fleet) ConfigPath() string { return filepath.Join(f.Dir, "harness.yaml") }

// Address is the first gateway's.
func (f *Fleet) Address() string { return f.Of("gateway")[0].Address }

// Of returns the processes that run a service.
func (f *Fleet) Of(service string) []*Process {
	return slices.DeleteFunc(slices.Clone(f.Processes), func(p *Process) bool { return p.Service != service && p.Service != "serve" })
}

// CLIEnv is the environment of a `pi-harness` command that uses this fleet.
func (f *Fleet) CLIEnv() []string {
	return append(CleanEnv(), "PI_HARNESS_SERVER="+f.Address(), "PI_HARNESS_TOKEN="+f.Token, "PI_HARNESS_HOME="+filepath.Join(f.Dir, "cli-home"))
}

// Logs returns the end of every process's log.
func (f *Fleet) Logs() string {
	const tail = 6000
	var all strings.Builder
	for _, p := range f.Processes {
		log := p.Log()
		fmt.Fprintf(&all, "--- %s\n%s", p.Name, log[max(0, len(log)-tail):])
	}
	return all.String()
}

// Stop ends everything that the fleet started.
func (f *Fleet) Stop() {
	if f.Client != nil {
		_ = f.Client.Close()
	}
	for _, p := range slices.Backward(f.Processes) {
		if f.OneProcess {
			// It has a Postgres of its own to stop.
			p.Terminate()
		}
		p.Kill()
	}
	if f.NATS != nil {
		f.NATS.Close()
	}
	if f.Postgres != nil {
		_ = f.Postgres.Stop()
	}
}

// CleanEnv is this process's environment without what would steer the product: its own variables, keys and tracing.
func CleanEnv() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return strings.HasPrefix(name, "PI_HARNESS_") || strings.HasPrefix(name, "OTEL_") || strings.HasSuffix(name, "_API_KEY")
	})
}

// reserved holds a UDP socket for each address handed out, as a lock on its port that every test process respects.
var reserved sync.Map

// FreeAddress returns a loopback address that nothing listens on. Its port is below the range that the kernel hands to
// outgoing connections and is never handed out twice, so it is still free when a killed process comes back.
func FreeAddress() string {
	for {
		address := fmt.Sprintf("127.0.0.1:%d", 10000+mathrand.IntN(22000))
		lock, err := net.ListenPacket("udp", address)
		if err != nil {
			continue
		}
		reserved.Store(address, lock)
		if listener, err := net.Listen("tcp", address); err == nil {
			_ = listener.Close()
			return address
		}
	}
}
