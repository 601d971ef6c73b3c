// Package chaos breaks real installations on purpose, and has package check judge what comes out.
//
// Every connection between the processes runs through a loopback proxy of the suite's own, and only the model is
// scripted. docs/guarantees.md says which test holds which promise.
package chaos

import (
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"log"
	mathrand "math/rand/v2"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/internal/platform/bus/bustest"
	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/test/fleet"
	"github.com/piharness/pi-harness/test/s3server"
)

const (
	// patience is how long anything may take before it counts as stuck.
	patience = 4 * time.Minute
	// natsRole, as its first argument, makes the test binary a NATS server, which can then really be killed.
	natsRole = "serve-nats"
	// replicaHeader tells the model which orchestrator is asking.
	replicaHeader = "X-Replica"
)

var withS3 = flag.Bool("s3", false, "keep large files in a SeaweedFS bucket")

var binaries = sync.OnceValues(func() (string, error) { return fleet.Build("chaos", "-tags", "crashpoints") })

func TestMain(m *testing.M) {
	if len(os.Args) == 4 && os.Args[1] == natsRole {
		if _, err := bustest.Listen(os.Args[2], os.Args[3]); err != nil {
			log.Fatal(err)
		}
		select {}
	}
	isolateMounts()
	// The scenarios mostly wait, so more of them run at once than there are cores.
	_ = flag.Set("test.parallel", "6")
	os.Exit(m.Run())
}

// world is an installation, with everything that it talks to.
type world struct {
	*testing.T
	*fleet.Fleet
	outside *outside
	// s3 is nil without -s3.
	s3       *s3server.Server
	nats     *fleet.Process
	natsURL  url.URL
	gateways []*piharness.Client
	// links holds the proxies that a process dials, and for an executor also the one that it is dialled at.
	links map[*fleet.Process][]*proxy
	// stores holds those of its links that lead to where its commits go.
	stores map[*fleet.Process][]*proxy
	// disks holds the disk of each process that has files of its own.
	disks map[*fleet.Process]*disk

	// jobs maps a job's name to the job.
	jobs sync.Map
	// meddle, if set, may spoil a reply of the model.
	meddle atomic.Pointer[func(scripted.Reply) scripted.Reply]
	// stray is a long sleep that no other process on the machine is running.
	stray string
}

type option func(*fleet.Options)

func replicas(service string, count int) option {
	return func(o *fleet.Options) { o.Replicas[service] = count }
}

func oneProcess(o *fleet.Options) { o.OneProcess = true }

// newWorld starts two replicas of each service, unless an option says otherwise.
func newWorld(t *testing.T, options ...option) *world {
	bin, err := binaries()
	require.NoError(t, err)
	w := &world{
		T: t, outside: newOutside(t), stray: fmt.Sprintf("sleep 3000.%09d", mathrand.IntN(1e9)),
		links: map[*fleet.Process][]*proxy{}, stores: map[*fleet.Process][]*proxy{}, disks: map[*fleet.Process]*disk{},
	}
	model, err := scripted.Start(w.answer)
	require.NoError(t, err)
	t.Cleanup(model.Close)

	settings := fleet.Options{
		Bin: bin, Dir: workFolder(t), Adjust: w.wire, Replicas: map[string]int{},
		Config: model.Config(scripted.Chat) + "    headers: {" + replicaHeader + `: "${CHAOS_REPLICA:-none}"}` + "\n" + w.outside.config(),
	}
	for _, service := range fleet.Services {
		settings.Replicas[service] = 2
	}
	for _, apply := range options {
		apply(&settings)
	}
	w.outside.writeContract(t, settings.Dir)
	if *withS3 {
		w.s3 = s3server.Start(t)
		settings.Env = append(settings.Env, "PI_HARNESS_BUCKET_URL="+w.s3.URL.String())
	}
	if !settings.OneProcess {
		w.startNATS(settings.Dir)
	}
	w.Fleet, err = fleet.Start(t.Context(), settings)
	require.NoError(t, err)
	t.Cleanup(w.Stop)
	if !w.OneProcess {
		w.NATS.Close() // Only the server that can be killed is to carry the work.
	}
	for _, gateway := range w.Of("gateway") {
		client, err := piharness.Dial(gateway.Address, w.Token)
		require.NoError(t, err)
		t.Cleanup(func() { _ = client.Close() })
		w.gateways = append(w.gateways, client)
	}
	return w
}

// workFolder is kept if the test fails, since the logs and the journals are the evidence.
func workFolder(t *testing.T) string {
	dir, err := os.MkdirTemp("", "chaos")
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the logs and the journals are in %s", dir)
		} else {
			_ = os.RemoveAll(dir)
		}
	})
	return dir
}

func (w *world) startNATS(dir string) {
	self, err := os.Executable()
	require.NoError(w, err)
	w.natsURL = url.URL{Scheme: "nats", User: url.User(rand.Text()), Host: fleet.FreeAddress()}
	data := filepath.Join(dir, "killable-nats")
	w.nats = &fleet.Process{
		Service: "nats", Name: "nats", Address: w.natsURL.Host, DataDir: data, LogPath: filepath.Join(dir, "nats.log"),
		Args: []string{self, natsRole, data, w.natsURL.String()},
	}
	require.NoError(w, w.nats.Start())
	w.Cleanup(w.nats.Kill)
}

// wire puts proxies of its own between a process and all that it reaches, and gives it a disk that can be filled.
func (w *world) wire(f *fleet.Fleet, p *fleet.Process) {
	if p.DataDir != "" {
		w.disks[p] = newDisk(w.T, p.DataDir)
	}
	if f.OneProcess {
		return
	}
	link := func(network, address string) *proxy {
		through := newProxy(w.T, network, address)
		w.links[p] = append(w.links[p], through)
		return through
	}
	p.Env = append(p.Env, "CHAOS_REPLICA="+p.Name)
	if p.Service != "executor" {
		natsURL := w.natsURL
		natsURL.Host = link("tcp", natsURL.Host).address
		p.Env = append(p.Env, "PI_HARNESS_NATS="+natsURL.String())
	}

	if p.Service == "checkpoint" {
		database, err := pgconn.ParseConfig(f.Postgres.URL)
		require.NoError(w, err)
		w.stores[p] = []*proxy{link(pgconn.NetworkAddress(database.Host, database.Port))}
		proxied := url.URL{
			Scheme: "postgres", User: url.UserPassword(database.User, database.Password),
			Host: w.stores[p][0].address, Path: database.Database, RawQuery: "sslmode=disable",
		}
		p.Env = append(p.Env, "PI_HARNESS_DATABASE_URL="+proxied.String())
		if w.s3 != nil {
			bucket := w.s3.URL
			bucket.Host = link("tcp", bucket.Host).address
			p.Env = append(p.Env, "PI_HARNESS_BUCKET_URL="+bucket.String())
		}
		return
	}
	var addresses []string
	for _, checkpoint := range f.Of("checkpoint") {
		through := link("tcp", checkpoint.Address)
		w.stores[p], addresses = append(w.stores[p], through), append(addresses, through.address)
	}
	p.Env = append(p.Env, "PI_HARNESS_CHECKPOINT="+strings.Join(addresses, ","))
	if p.Service == "executor" {
		p.Args = append(p.Args, "--advertise", link("tcp", p.Address).address)
	}
}

func (w *world) process(name string) *fleet.Process {
	i := slices.IndexFunc(w.Processes, func(p *fleet.Process) bool { return p.Name == name })
	require.GreaterOrEqual(w, i, 0, "no process is named %q", name)
	return w.Processes[i]
}

// until waits for something to become true.
func (w *world) until(what string, happened func() bool) {
	w.Helper()
	for began := time.Now(); !happened(); time.Sleep(min(10*time.Millisecond+time.Since(began)/10, time.Second/2)) {
		require.Less(w, time.Since(began), patience, "waited in vain until %s", what)
	}
}

// receive waits for a value.
func receive[T any](w *world, values <-chan T) (value T) {
	w.Helper()
	select {
	case value = <-values:
	case <-time.After(patience):
		w.Fatal("waited in vain")
	}
	return value
}

func (w *world) awaitExecutors(count int) {
	w.Helper()
	w.until("the executors are listed", func() bool {
		server, _ := w.Client.Access.GetServer(w.Context(), &harnessv1.GetServerRequest{})
		return len(server.GetExecutors()) == count
	})
}

func (w *world) commandLines() []string {
	listing, err := exec.Command("ps", "-A", "-ww", "-o", "args=").Output()
	require.NoError(w, err)
	return strings.Split(string(listing), "\n")
}

// running counts the processes whose command line is exactly this.
func (w *world) running(commandLine string) int {
	return len(slices.DeleteFunc(w.commandLines(), func(line string) bool { return strings.TrimSpace(line) != commandLine }))
}

// pause sleeps, and reports whether ctx outlasted it.
func pause(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}
