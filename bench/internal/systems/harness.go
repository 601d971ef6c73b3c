package systems

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/test/fleet"
)

// Harness is Pi-Harness with its default settings. Its tasks run the built-in coder, sandboxed, on an uploaded tree.
type Harness struct {
	*System
	Fleet *fleet.Fleet
	// Tree is the snapshot that tasks start from: at first, the corpus.
	Tree string
}

// StartHarness starts the four services or, if options say so, the one-process server.
func StartHarness(ctx context.Context, site *Site, options fleet.Options) (_ *Harness, err error) {
	h := &Harness{System: &System{Name: "Pi-Harness, four processes", site: site}}
	if options.OneProcess {
		h.Name = "Pi-Harness, one process"
	}
	h.Submit = h.submit
	_, err = h.ready(h.start(ctx, options))
	return h, err
}

// StartTracedHarness starts the four services with every task traced, to a collector that only receives.
func StartTracedHarness(ctx context.Context, site *Site) (*System, error) {
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // An exporter that is stopped breaks off.
	}))
	h, err := StartHarness(ctx, site, fleet.Options{Adjust: func(_ *fleet.Fleet, p *fleet.Process) {
		p.Env = append(p.Env, "OTEL_EXPORTER_OTLP_ENDPOINT="+collector.URL)
	}})
	if err != nil {
		collector.Close()
		return nil, err
	}
	h.Name, h.stops = h.Name+", traced", append([]func(){collector.Close}, h.stops...)
	return h.System, nil
}

func (h *Harness) start(ctx context.Context, options fleet.Options) (err error) {
	options.Dir, err = h.site.NewDir("harness")
	if err != nil {
		return err
	}
	options.Bin, options.Config = h.site.Bin, h.site.Config()+options.Config
	adjust := options.Adjust
	var errDistant error
	options.Adjust = func(f *fleet.Fleet, p *fleet.Process) {
		p.Env = append(p.Env, replicaVariable+"="+p.Name)
		if p.Service == "checkpoint" {
			databaseURL, err := h.distantDatabase(f.Postgres.URL)
			p.Env, errDistant = append(p.Env, "PI_HARNESS_DATABASE_URL="+databaseURL), cmp.Or(errDistant, err)
		}
		if adjust != nil {
			adjust(f, p)
		}
	}
	h.Fleet, err = fleet.Start(ctx, options)
	if err != nil {
		return cmp.Or(errDistant, err)
	}
	h.Processes, h.stops = h.Fleet.Processes, append(h.stops, h.Fleet.Stop)
	if options.OneProcess {
		url, err := os.ReadFile(filepath.Join(options.Dir, "home", "postgres", "url"))
		if err != nil {
			return err
		}
		h.DatabaseURL = strings.TrimSpace(string(url))
	} else {
		h.DatabaseURL, h.postgresPid = h.Fleet.Postgres.URL, h.Fleet.Postgres.Pid()
	}
	return h.Upload(ctx, h.site.Files)
}

// Upload makes a folder the tree that tasks start from.
func (h *Harness) Upload(ctx context.Context, dir string) (err error) {
	h.Tree, err = snapshot.Capture(ctx, h.Fleet.Client.BlobStore(), dir, snapshot.Options{Exclude: []string{".git"}})
	return err
}

// Spec is that of a task for one coder.
func (h *Harness) Spec(goal string) *harnessv1.TaskSpec {
	return &harnessv1.TaskSpec{Goal: goal, Pipeline: "solo", Source: &harnessv1.Source{Snapshot: h.Tree}}
}

func (h *Harness) submit(ctx context.Context, goal string) error {
	_, err := Succeed(ctx, h.Fleet.Client, h.Spec(goal))
	return err
}

// Succeed submits a task and returns it once it has succeeded.
func Succeed(ctx context.Context, client *piharness.Client, spec *harnessv1.TaskSpec) (*harnessv1.Task, error) {
	task, err := client.Submit(ctx, spec)
	if err == nil {
		task, err = client.Wait(ctx, task.GetId())
	}
	if err == nil && task.GetState() != harnessv1.TaskState_TASK_STATE_SUCCEEDED {
		err = fmt.Errorf("the task ended as %s: %s", task.GetState(), task.GetFailure().GetMessage())
	}
	return task, err
}
