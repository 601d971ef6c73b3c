package workspace

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/piharness/pi-harness/internal/tools/packages/registry"
	"github.com/piharness/pi-harness/internal/tools/sandbox"
	"github.com/piharness/pi-harness/internal/tools/sandbox/proxy"
)

// Command is a shell script to run in the workspace's folder.
type Command struct {
	Script string
	// Wrapped is the command as its author wrote it, if Script is a wrapper around that.
	Wrapped string
	Env     map[string]string
	Stdin   io.Reader
	// Output gets stdout, and stderr too unless Stderr is set.
	Output, Stderr io.Writer
	// ReadOnly keeps the script from changing the workspace.
	ReadOnly bool
	// Network lists the hosts that it may reach. See Manager.CheckNetwork for those that a model asks for.
	Network []string
	// Timeout can lower sandbox.timeout.
	Timeout time.Duration
	// ownProxy sets the general proxy variables even with no Network, so that any program reaches the registries.
	ownProxy bool
}

func (c Command) written() string { return cmp.Or(c.Wrapped, c.Script) }

var shell = sync.OnceValue(func() string {
	shells := []string{"/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash", "/bin/sh"}
	return shells[max(0, slices.IndexFunc(shells, exists))]
})

// runner runs commands in a started sandbox.
type runner struct {
	box      *sandbox.Box
	env      map[string]string
	diskUsed func() int64
	// registries and registryCall are nil if commands get no packages through the executor.
	registries   *registry.Server
	registryCall *proxy.Call
}

func (r runner) command(cmd Command) sandbox.Command {
	env := maps.Clone(r.env)
	maps.Copy(env, cmd.Env)
	environ := make([]string, 0, len(env))
	for _, name := range slices.Sorted(maps.Keys(env)) {
		environ = append(environ, name+"="+env[name])
	}
	return sandbox.Command{
		Args: []string{shell(), "-c", cmd.Script}, Env: environ, Stdin: cmd.Stdin, Output: cmd.Output, Stderr: cmd.Stderr,
		ReadOnly: cmd.ReadOnly, Timeout: cmd.Timeout, DiskUsed: r.diskUsed,
	}
}

// Run returns once the script and all its processes are gone. It first starts any declared service that is not
// running. The error is the context's, a *sandbox.UnavailableError, a *ServiceError, or a failure of the sandbox.
func (w *Workspace) Run(ctx context.Context, cmd Command) (sandbox.Result, error) {
	if w.installFailure != nil {
		return w.failedInstall(cmd), nil
	}
	if err := w.rebuild(ctx, cmd); err != nil {
		return sandbox.Result{ExitCode: -1}, err
	}
	result, err := w.run(ctx, cmd)
	if err == nil {
		err = w.checkMountedProducts()
	}
	if err == nil && !result.OK() {
		result.Note = strings.TrimSpace(result.Note + " " + w.withheldNote())
	}
	return result, err
}

func (w *Workspace) run(ctx context.Context, cmd Command) (sandbox.Result, error) {
	failed := sandbox.Result{ExitCode: -1}
	if w.m.refusal != nil {
		return failed, w.m.refusal
	}
	var r runner
	err := w.locked(func() error {
		if err := w.materialize(ctx); err != nil {
			return err
		}
		if w.box == nil {
			if err := w.startBox(ctx); err != nil {
				return err
			}
		}
		if err := w.linkHistory(); err != nil {
			return err
		}
		if err := w.servePackages(ctx); err != nil {
			return err
		}
		w.dirty = w.dirty || !cmd.ReadOnly || w.m.tier == sandbox.None
		env, err := w.writableCaches(ctx, cmd.written())
		dir, given := w.dir, w.given
		r = runner{w.box, env, func() int64 { return diskUsed(dir) + diskUsed(w.setupDir) - given }, w.packages.server, w.packages.call}
		return err
	})
	if err == nil {
		err = w.services.ensure(ctx, r, w.spec.Environment.GetServices())
	}
	if err != nil {
		return failed, err
	}
	if ceiling := w.m.options.Sandbox.Timeout; ceiling > 0 {
		cmd.Timeout = min(cmp.Or(max(cmd.Timeout, 0), ceiling), ceiling)
	}
	var result sandbox.Result
	if len(cmd.Network) > 0 || cmd.ownProxy && r.registries != nil {
		result, err = w.runWithProxy(ctx, r, cmd)
	} else {
		result, err = r.box.Run(ctx, r.command(cmd))
	}
	if result.MadeLinks || err != nil {
		w.mu.Lock()
		w.unwatchCopy()
		w.mu.Unlock()
	}
	w.explainPackages(ctx, r, &result)
	return result, err
}

func (w *Workspace) runWithProxy(ctx context.Context, r runner, cmd Command) (sandbox.Result, error) {
	call, env, err := w.serveProxy(r, cmd.Network)
	if err != nil {
		return sandbox.Result{ExitCode: -1}, err
	}
	maps.Copy(env, cmd.Env)
	cmd.Env = env
	result, err := r.box.Run(ctx, r.command(cmd))
	if refused := call.Close(); len(refused) > 0 {
		result.Note = strings.TrimSpace(fmt.Sprintf("%s The sandbox refused connections to %s; this call may reach %s.",
			result.Note, strings.Join(refused, ", "), cmp.Or(strings.Join(cmd.Network, ", "), "only package registries")))
	}
	result.Reached, result.Unanswered = call.Reached(), call.Unanswered()
	return result, err
}

func (w *Workspace) serveProxy(r runner, hosts []string) (*proxy.Call, map[string]string, error) {
	p, err := w.m.proxy()
	if err != nil {
		return nil, nil, err
	}
	trust := w.scratch("trust", "")
	err = w.locked(func() error {
		if file := filepath.Join(trust.Source, "ca.pem"); !exists(file) {
			return os.WriteFile(file, p.Bundle(), 0o644)
		}
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	listener, err := r.box.Listen()
	if err != nil {
		return nil, nil, err
	}
	bundle := filepath.Join(trust.Target, "ca.pem")
	if r.registries == nil {
		call := p.Serve(listener, hosts, nil)
		return call, call.Env(bundle), nil
	}
	call := p.Serve(listener, hosts, r.registries)
	env := call.Env(bundle)
	maps.Copy(env, w.packages.host.NetworkEnv(registry.Endpoint{Proxy: call.URL(), Direct: call.DirectURL(), CAFile: bundle}))
	return call, env, nil
}

// tailSize is how much of a setup's or a service's output is kept to explain its failure.
const tailSize = 4 << 10
